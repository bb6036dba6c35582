/* Every word of the kernel's memory passes through here, so a pointer is looked up with no search.
 */
#include "node_pointers.h"

#define WORD sizeof(uint64_t)
/* The bits of a page table entry from here up are flags. */
#define ENTRY_FLAGS_SHIFT 52
/* The contiguous allocator aligns no block more than this, however large it is. */
#define MAX_ALIGNED_PAGES 256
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
			graph->is_full = true;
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
	uint64_t alignment = pfn & -pfn;
	uint64_t end =
		alignment < MAX_ALIGNED_PAGES ? pfn + alignment : source->graph->map->page_count;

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

void word_source_read(struct word_source *source, const void *bytes, size_t size)
{
	const struct ram_map *map = source->graph->map;
	const uint64_t base = map->base, page_count = map->page_count;
	const uint64_t text = source->graph->map->search->kernel.layout->symbol.text;
	const uint64_t frame_mask = (UINT64_C(1) << ENTRY_FLAGS_SHIFT) - 1;
	const uint64_t *words = bytes, *end = words + size / WORD;
	const bool is_ignored = source->is_ignored;
	uint64_t checksum = source->checksum;

	for (; words < end; words++) {
		uint64_t word = *words, pfn;

		if (!word)
			continue;
		checksum = (checksum + word) * CHECKSUM_FACTOR;
		if (is_ignored)
			continue;
		pfn = (word - base) >> RAM_PAGE_SHIFT;
		if (pfn < page_count) {
			const struct ram_page *page = ram_map_page(map, pfn);

			hold(source, node_in_page(map, page, word % RAM_PAGE_SIZE));
			if (word % RAM_PAGE_SIZE < WORD && page && page->kind == KIND_LOOSE &&
			    map->shapes[page->shape].pages == 1 && !source->is_strict)
				hold_split_block(source, pfn);
		} else if (word >= text) {
			note_symbol(source, word);
		} else if (word >= base) {
			hold(source, node_outside_direct_map(map, word));
		} else if (is_physical(source, word)) {
			hold_by_number(source, (word & frame_mask) >> RAM_PAGE_SHIFT);
		}
	}
	source->checksum = checksum;
}
