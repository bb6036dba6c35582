/* Every word of the kernel passes through here, so a pointer is looked up with no search. */
#include "node_pointers.h"

#include "util/base.h"

#define WORD sizeof(uint64_t)
/* The bits of a page table entry from here up are flags. */
#define ENTRY_FLAGS_SHIFT 52
#define CHECKSUM_FACTOR UINT64_C(0x9e3779b97f4a7c15)

static inline uint32_t node_in_page(const struct ram_map *map, const struct ram_page *page,
				    uint64_t offset)
{
	const struct ram_shape *shape;
	uint64_t index;

	if (!page || page->kind < KIND_SLAB || page->number == NO_NUMBER)
		return NO_NUMBER;
	shape = &map->shapes[page->shape];
	index = (page->offset * RAM_PAGE_SIZE + offset) * shape->reciprocal >> RECIPROCAL_SHIFT;
	return index < shape->objects ? page->number + (uint32_t)index : NO_NUMBER;
}

static inline uint32_t block_of_page(const struct ram_map *map, uint64_t pfn)
{
	const struct ram_page *page = ram_map_page(map, pfn);

	return page && page->kind >= KIND_LOOSE ? page->number : NO_NUMBER;
}

static uint32_t node_outside_direct_map(const struct ram_map *map, uint64_t pointer)
{
	const struct kernel_memory *kernel = &map->search->kernel;
	uint64_t descriptor_size = kernel->layout->page.whole.size;
	const struct ram_area *area;

	if (pointer - kernel->vmemmap < map->page_count * descriptor_size)
		return block_of_page(map, (pointer - kernel->vmemmap) / descriptor_size);
	if (pointer - kernel->kcore.vmalloc.address >= kernel->kcore.vmalloc.size)
		return NO_NUMBER;
	area = RANGE_FIND(map->areas, map->area_count, pointer);
	return area ? area->node : NO_NUMBER;
}

uint32_t ram_graph_node_at(const struct ram_graph *graph, uint64_t pointer)
{
	const struct ram_map *map = graph->map;
	uint64_t pfn = ram_map_pfn(map, pointer);

	if (pfn < map->page_count)
		return node_in_page(map, ram_map_page(map, pfn), pointer % RAM_PAGE_SIZE);
	return node_outside_direct_map(map, pointer);
}

static inline void hold(struct word_source *source, uint32_t target)
{
	struct ram_graph *graph = source->graph;
	struct ram_node *node;

	if (target == NO_NUMBER || target == source->node || target + 1 == source->last_held)
		return;
	source->last_held = target + 1;
	if (source->node != NO_NUMBER) {
		if (graph->edge_count < graph->edge_capacity)
			graph->graph.edges[graph->edge_count++] = target;
		else
			graph->failure = -E2BIG;
		return;
	}
	node = &graph->nodes[target];
	if (source->visit)
		source->visit(source->context, target);
	else if (!node->root && (graph->passes == 1 || node->is_suspect))
		node->root = source->root;
}

/*
 * alloc_pages_exact() leaves single pages, of which only the first is pointed to. So the address of
 * a single page holds those after it, as far as a block with its alignment could reach.
 */
static void hold_split_block(struct word_source *source, uint64_t pfn)
{
	uint64_t end = ram_split_block_end(pfn);

	while (++pfn < end) {
		const struct ram_page *page = ram_map_page(source->graph->map, pfn);

		if (!page || !page->may_continue)
			return;
		hold(source, page->number);
	}
}

/* A group is named by the first constants that its objects point to, and by a module's if any. */
static void note_symbol(struct word_source *source, uint64_t word)
{
	const struct symbol_start *symbol, **symbols = source->symbols;
	const struct kernel_layout *layout = source->graph->map->search->kernel.layout;
	bool is_in_image = word < layout->symbol.bss_end;

	if (source->node == NO_NUMBER ||
	    (is_in_image && (symbols[1] || word >= layout->symbol.ro_after_init)))
		return;
	symbol = symbol_starting_at(source->graph->symbols, word);
	if (!symbol)
		return;
	source->points_to_module |= symbol->module != NULL;
	if (!symbol->is_constant || symbol == symbols[0])
		return;
	if (!symbols[0])
		symbols[0] = symbol;
	else if (!symbols[1] || (symbol->module && !symbols[0]->module && !symbols[1]->module))
		symbols[1] = symbol;
}

static bool is_physical(const struct word_source *source, uint64_t word)
{
	bool has_high_flags = word >> ENTRY_FLAGS_SHIFT;

	if (word & 1)
		return has_high_flags || source->may_be_table;
	return !has_high_flags && !(word % RAM_PAGE_SIZE);
}

/* A list of pages is held by pointers. A number that hit one by chance would hide them all. */
static void hold_by_number(struct word_source *source, uint64_t pfn)
{
	const struct ram_page *page = ram_map_page(source->graph->map, pfn);

	if (page && page->kind >= KIND_LOOSE && !page->is_listed && !source->is_strict)
		hold(source, page->number);
}

/* These are the figures that each word is compared with. Kept apart, they stay in registers. */
struct word_bounds {
	const struct ram_map *map;
	uint64_t base, page_count, text;
};

static struct word_bounds bounds_of(const struct ram_graph *graph)
{
	const struct ram_map *map = graph->map;

	return (struct word_bounds){ map, map->base, map->page_count,
				     map->search->kernel.layout->symbol.text };
}

static inline void follow_word(struct word_source *source, struct word_bounds bounds, uint64_t word)
{
	uint64_t pfn = (word - bounds.base) >> RAM_PAGE_SHIFT;

	if (pfn < bounds.page_count) {
		const struct ram_page *page = ram_map_page(bounds.map, pfn);

		hold(source, node_in_page(bounds.map, page, word % RAM_PAGE_SIZE));
		if (word % RAM_PAGE_SIZE < WORD && page && page->kind == KIND_LOOSE &&
		    bounds.map->shapes[page->shape].pages == 1 && !source->is_strict)
			hold_split_block(source, pfn);
	} else if (word >= bounds.text) {
		note_symbol(source, word);
	} else if (word >= bounds.base) {
		hold(source, node_outside_direct_map(bounds.map, word));
	} else if (is_physical(source, word)) {
		hold_by_number(source, word % (UINT64_C(1) << ENTRY_FLAGS_SHIFT) >> RAM_PAGE_SHIFT);
	}
}

/* Most words are 0, so they are first tried four at a time. */
static inline void read_words(struct word_source *source, struct word_bounds bounds,
			      const uint64_t *words, size_t count)
{
	const uint64_t *end = words + count;
	const bool is_ignored = source->is_ignored;
	uint64_t checksum = source->checksum;

	while (words < end) {
		const uint64_t *stop = MIN(words + 4, end);

		if (words + 4 <= end && !(words[0] | words[1] | words[2] | words[3]))
			words = stop;
		for (; words < stop; words++) {
			uint64_t word = *words;

			if (!word)
				continue;
			checksum = (checksum + word) * CHECKSUM_FACTOR;
			if (!is_ignored)
				follow_word(source, bounds, word);
		}
	}
	source->checksum = checksum;
}

__attribute__((flatten)) void word_source_read(struct word_source *source, const void *bytes,
					       size_t size)
{
	read_words(source, bounds_of(source->graph), bytes, size / WORD);
}

static inline void begin(struct word_source *source, uint32_t node, size_t root)
{
	source->node = node;
	source->root = (uint16_t)MIN(root, UINT16_MAX);
	source->is_ignored = node != NO_NUMBER && source->graph->passes > 1;
	source->may_be_table = source->points_to_module = false;
	source->checksum = source->last_held = 0;
	source->symbols[0] = source->symbols[1] = NULL;
}

void word_source_begin_root(struct word_source *source, size_t root)
{
	begin(source, NO_NUMBER, root);
}

void word_source_begin_node(struct word_source *source, uint32_t node)
{
	begin(source, node, ROOT_NONE);
	if (!source->is_ignored)
		ram_graph_list_up_to(source->graph, node);
}

static __attribute__((noinline)) void find_group(struct ram_graph *graph, struct ram_group group)
{
	uint64_t key = hash_mix(hash_mix((uintptr_t)group.shape, (uintptr_t)group.symbols[0]),
				(uintptr_t)group.symbols[1]);
	uintptr_t number = (uintptr_t)hashmap_get(&graph->group_numbers, key);
	int err;

	if (!number) {
		number = graph->group_count + 1;
		err = SEARCH_RESERVE(graph->map->search, graph->groups, graph->group_capacity,
				     number);
		if (!err)
			err = hashmap_put(&graph->group_numbers, key, (void *)number);
		if (err) {
			graph->failure = err;
			return;
		}
		graph->groups[graph->group_count++] = group;
	}
	graph->last_group = (uint32_t)number - 1;
}

static inline bool is_of_last_group(const struct word_source *source, const struct ram_shape *shape)
{
	const struct ram_graph *graph = source->graph;
	const struct ram_group *last =
		graph->group_count ? &graph->groups[graph->last_group] : NULL;

	return last && last->shape == shape && last->symbols[0] == source->symbols[0] &&
	       last->symbols[1] == source->symbols[1];
}

bool word_source_end_node(struct word_source *source, const struct ram_shape *shape)
{
	struct ram_graph *graph = source->graph;
	struct ram_node *node = &graph->nodes[source->node];
	uint32_t checksum = (uint32_t)(source->checksum >> 32);

	if (!source->is_ignored) {
		node->checksum = checksum;
		node->points_to_module = source->points_to_module;
		if (!is_of_last_group(source, shape))
			find_group(graph,
				   (struct ram_group){
					   shape, { source->symbols[0], source->symbols[1] } });
		graph->blocks[source->node].group = graph->last_group;
	} else if (node->checksum != checksum) {
		return false;
	}
	node->sighted = (uint8_t)graph->passes;
	return true;
}

__attribute__((flatten)) void word_source_read_slab(struct word_source *source,
						    const struct slub_slab *slab,
						    const struct ram_shape *shape, uint32_t first,
						    size_t root)
{
	const struct word_bounds bounds = bounds_of(source->graph);
	const unsigned char *bytes = slab->bytes + slab->cache->left_pad;
	size_t words = howmany(slab->cache->object_size, WORD), stride = slab->cache->size;
	/* Nothing else can refer to a copy, so its fields need not be read again after each store.
	 */
	struct word_source own = *source;

	for (uint32_t i = 0; i < slab->count; i++, bytes += stride) {
		if (slub_is_free(slab, i))
			continue;
		if (first != NO_NUMBER && ram_graph_judges(own.graph, first + i)) {
			word_source_begin_node(&own, first + i);
			read_words(&own, bounds, (const void *)bytes, words);
			if (word_source_end_node(&own, shape))
				continue;
		}
		word_source_begin_root(&own, root);
		read_words(&own, bounds, (const void *)bytes, words);
	}
}
