// SPDX-License-Identifier: GPL-2.0
/*
 * Every word of the kernel passes through here. So a pointer is looked up with no search, and each
 * loop over words is compiled on its own, with its state in a cursor that can stay in registers.
 */
#include "node_pointers.h"

#include "util/base.h"

#define WORD sizeof(uint64_t)
/* The bits of a page table entry from here up are flags. */
#define ENTRY_FLAGS_SHIFT 52
#define CHECKSUM_FACTOR UINT64_C(0x9e3779b97f4a7c15)
/* The room for edges is checked once for so many words. */
#define WORDS_AT_ONCE 512
#define LINE_WORDS 8

enum word_role {
	AS_EDGES,
	AS_ROOTS,
	AS_CHECKSUM,
};

struct word_cursor {
	/* The last pointer into a slab led to these objects. The next one often does too. */
	uint64_t slab_start, slab_size, reciprocal;
	uint32_t first;

	/* No edge leads to the node that is being read, or to the last target again. */
	uint32_t node, last_held;
	uint32_t *next_edge;
	uint64_t checksum;
};

static inline uint32_t node_in_slab(const struct word_cursor *cursor, uint64_t offset)
{
	return cursor->first + (uint32_t)(offset * cursor->reciprocal >> RECIPROCAL_SHIFT);
}

static uint32_t block_at_address(const struct word_source *source, struct ram_page *page,
				 uint64_t address)
{
	if (page->number == source->node && page->number != NO_NUMBER)
		return NO_NUMBER;
	if (ram_page_is_deep(source->graph->map, page) &&
	    !large_block_has_link_at(source->graph, page, address))
		return NO_NUMBER;
	if (address % RAM_PAGE_SIZE < WORD)
		page->is_addressed = page->is_referred_to = true;
	return page->number;
}

static inline uint32_t node_in_direct_map(const struct word_source *source,
					  struct word_cursor *cursor, uint64_t word, uint64_t pfn)
{
	const struct ram_map *map = source->graph->map;
	struct ram_page *page = ram_map_page(map, pfn);
	const struct ram_shape *shape;
	uint64_t offset = word % RAM_PAGE_SIZE;

	if (!page || page->kind < KIND_SLAB)
		return NO_NUMBER;
	if (page->kind != KIND_SLAB)
		return block_at_address(source, page, word);
	if (page->number == NO_NUMBER)
		return NO_NUMBER;
	shape = &map->shapes[page->shape];
	offset += page->offset * RAM_PAGE_SIZE;
	cursor->slab_start = word - offset;
	cursor->slab_size = (uint64_t)shape->objects * shape->stride;
	cursor->reciprocal = shape->reciprocal;
	cursor->first = page->number;
	return offset < cursor->slab_size ? node_in_slab(cursor, offset) : NO_NUMBER;
}

static uint32_t block_of_descriptor(const struct word_source *source, uint64_t pfn)
{
	struct ram_page *page = ram_map_page(source->graph->map, pfn);

	if (!page || page->kind < KIND_LOOSE || page->number == source->node)
		return NO_NUMBER;
	if (ram_page_is_deep(source->graph->map, page) &&
	    !large_block_is_shared(source->graph, page, pfn))
		return NO_NUMBER;
	page->is_referred_to = true;
	return page->number;
}

static uint32_t node_outside_direct_map(const struct word_source *source, uint64_t pointer)
{
	const struct ram_map *map = source->graph->map;
	const struct kernel_memory *kernel = &map->search->kernel;
	uint64_t descriptor_size = kernel->layout->page.whole.size;
	const struct ram_area *area;

	if (range_holds(kernel->descriptors, pointer))
		return block_of_descriptor(source,
					   (pointer - kernel->descriptors.start) / descriptor_size);
	if (pointer - kernel->kcore.vmalloc.address >= kernel->kcore.vmalloc.size)
		return NO_NUMBER;
	area = RANGE_FIND(map->areas, map->area_count, pointer);
	return area ? area->node : ram_percpu_node_at(&map->percpu, pointer);
}

/* A group is named by the first constants that its objects point to, and by a module's if any. */
static void note_symbol(struct word_source *source, uint64_t word)
{
	const struct symbol_start *symbol, **symbols = source->symbols;
	const struct kernel_layout *layout = source->graph->map->search->kernel.layout;
	bool is_in_image = word < layout->symbol.bss_end;

	if (is_in_image && (symbols[1] || word >= layout->symbol.ro_after_init))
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

static inline bool is_physical(const struct word_source *source, uint64_t word)
{
	bool has_high_flags = word >> ENTRY_FLAGS_SHIFT;

	if (word & 1)
		return has_high_flags || source->may_be_table;
	return !has_high_flags && !(word % RAM_PAGE_SIZE);
}

/* A list of pages is held by pointers. A number that hit one by chance would hide them all. */
static inline uint32_t block_of_number(const struct word_source *source, uint64_t word)
{
	uint64_t pfn = word % (UINT64_C(1) << ENTRY_FLAGS_SHIFT) >> RAM_PAGE_SHIFT;
	struct ram_page *page = ram_map_page(source->graph->map, pfn);

	if (!page || page->kind < KIND_LOOSE || page->is_listed || source->is_strict ||
	    page->number == source->node)
		return NO_NUMBER;
	/* An IOMMU's table may be all that holds a part of a user's huge page. */
	if (ram_page_is_deep(source->graph->map, page) &&
	    !(word & 1 && source->may_be_table && page->kind == KIND_OWNERLESS))
		return NO_NUMBER;
	page->is_referred_to = true;
	return page->number;
}

static inline uint32_t node_of_word(struct word_source *source, const struct ram_map *map,
				    struct word_cursor *cursor, uint64_t word, enum word_role role)
{
	if (__builtin_expect(word - cursor->slab_start < cursor->slab_size, 1))
		return node_in_slab(cursor, word - cursor->slab_start);
	if (word < map->base) {
		if (range_holds(map->percpu.pointers, word))
			return ram_percpu_node_of(&map->percpu, word);
		return is_physical(source, word) ? block_of_number(source, word) : NO_NUMBER;
	}
	if (ram_map_pfn(map, word) < map->page_count)
		return node_in_direct_map(source, cursor, word, ram_map_pfn(map, word));
	if (word < map->search->kernel.layout->symbol.text)
		return node_outside_direct_map(source, word);
	if (role == AS_EDGES && source->is_typed)
		note_symbol(source, word);
	return NO_NUMBER;
}

static inline void hold_from_root(const struct word_source *source, uint32_t target)
{
	if (source->visit)
		source->visit(source->context, target);
	else
		ram_graph_hold(source->graph, target, source->root);
}

/* Returns a bit for each of these words that is not 0. */
static inline unsigned int find_used(const uint64_t *words, size_t count)
{
	unsigned int used = 0;

#pragma GCC unroll 8
	for (size_t i = count; i--;)
		used = used * 2 + (words[i] != 0);
	return used;
}

static inline void read_word(struct word_source *source, const struct ram_map *map,
			     struct word_cursor *cursor, uint64_t word, enum word_role role)
{
	uint32_t target;

	if (role != AS_ROOTS)
		cursor->checksum = (cursor->checksum + word) * CHECKSUM_FACTOR;
	if (role == AS_CHECKSUM)
		return;
	target = node_of_word(source, map, cursor, word, role);
	if (target == NO_NUMBER)
		return;
	if (role != AS_ROOTS) {
		*cursor->next_edge = target;
		cursor->next_edge += (target != cursor->last_held) & (target != cursor->node);
	} else if (target != cursor->last_held) {
		hold_from_root(source, target);
	}
	cursor->last_held = target;
}

/* Most words are 0. A whole line of words has those sifted out with no branch. */
static inline void read_words(struct word_source *source, const struct ram_map *map,
			      struct word_cursor *cursor, const uint64_t *words, size_t count,
			      enum word_role role)
{
	for (const uint64_t *end = words + count; words < end; words += LINE_WORDS) {
		size_t left = (size_t)(end - words);
		unsigned int used =
			left < LINE_WORDS ? find_used(words, left) : find_used(words, LINE_WORDS);

		for (; used; used &= used - 1)
			read_word(source, map, cursor, words[__builtin_ctz(used)], role);
	}
}

/* A packed struct has such pointers, and so has an element of a BPF map, right after its key. */
static void read_unaligned_roots(struct word_source *source, const uint64_t *words, size_t count)
{
	const struct ram_map *map = source->graph->map;
	const uint64_t base = map->base, size = map->page_count * RAM_PAGE_SIZE;
	const struct address_range percpu = map->percpu.pointers;
	struct word_cursor cursor = { 0 };

	for (size_t i = 1; i < count; i++) {
		uint64_t low = words[i - 1], high = words[i];

		/* The last byte of a pointer is 0 or 0xff, and its sixth is neither. */
		if (!high && !(low >> 48))
			continue;
#pragma GCC unroll 7
		for (unsigned int shift = 8; shift < 64; shift += 8) {
			uint64_t word = low >> shift | high << (64 - shift);
			uint32_t target;

			if (word - base < size)
				target = node_in_direct_map(source, &cursor, word,
							    ram_map_pfn(map, word));
			else if (word - percpu.start < percpu.end - percpu.start)
				target = ram_percpu_node_of(&map->percpu, word);
			else
				continue;
			if (target != NO_NUMBER)
				hold_from_root(source, target);
		}
	}
}

static __attribute__((flatten, noinline)) void read_roots(struct word_source *source,
							  const uint64_t *words, size_t count)
{
	struct word_cursor cursor = { .last_held = NO_NUMBER };

	read_words(source, source->graph->map, &cursor, words, count, AS_ROOTS);
	if (source->graph->passes > 1 && !source->visit)
		read_unaligned_roots(source, words, count);
}

static bool has_room_for_edges(struct ram_graph *graph, size_t count)
{
	if (graph->edge_count + count > graph->edge_capacity)
		graph->failure = -E2BIG;
	return !graph->failure;
}

static __attribute__((flatten, noinline)) void read_edges(struct word_source *source,
							  const uint64_t *words, size_t count)
{
	struct ram_graph *graph = source->graph;
	struct word_cursor cursor = {
		.node = source->node,
		.last_held = NO_NUMBER,
		.next_edge = graph->graph.edges + graph->edge_count,
		.checksum = source->checksum,
	};

	for (size_t some; count; words += some, count -= some) {
		some = MIN(count, WORDS_AT_ONCE);
		if (!has_room_for_edges(graph, some))
			return;
		read_words(source, source->graph->map, &cursor, words, some, AS_EDGES);
		graph->edge_count = (size_t)(cursor.next_edge - graph->graph.edges);
	}
	source->checksum = cursor.checksum;
}

static __attribute__((flatten, noinline)) void read_checksum(struct word_source *source,
							     const uint64_t *words, size_t count)
{
	struct word_cursor cursor = { .checksum = source->checksum };

	read_words(source, source->graph->map, &cursor, words, count, AS_CHECKSUM);
	source->checksum = cursor.checksum;
}

void word_source_read(struct word_source *source, const void *bytes, size_t size)
{
	if (source->node == NO_NUMBER)
		read_roots(source, bytes, size / WORD);
	else if (source->graph->passes == 1)
		read_edges(source, bytes, size / WORD);
	else
		read_checksum(source, bytes, size / WORD);
}

static inline void begin(struct word_source *source, uint32_t node, size_t root)
{
	source->node = node;
	source->root = (uint16_t)MIN(root, UINT16_MAX);
	source->may_be_table = source->is_typed = source->points_to_module = false;
	source->checksum = 0;
	source->symbols[0] = source->symbols[1] = NULL;
}

void word_source_begin_root(struct word_source *source, size_t root)
{
	begin(source, NO_NUMBER, root);
}

void word_source_begin_node(struct word_source *source, uint32_t node)
{
	begin(source, node, ROOT_NONE);
	if (source->graph->passes == 1)
		ram_graph_list_up_to(source->graph, node);
}

/* Keeps the symbols of the node that has just been read, and returns the number of its group. */
static __attribute__((noinline)) uint32_t take_symbols(struct word_source *source,
						       const struct ram_shape *shape)
{
	struct ram_group group = { shape, { source->symbols[0], source->symbols[1] } };

	source->graph->nodes[source->node].points_to_module = source->points_to_module;
	source->symbols[0] = source->symbols[1] = NULL;
	source->points_to_module = false;
	return ram_graph_number_group(source->graph, &group);
}

bool word_source_end_node(struct word_source *source, const struct ram_shape *shape)
{
	struct ram_graph *graph = source->graph;
	struct ram_node *node = &graph->nodes[source->node];
	uint32_t checksum = (uint32_t)(source->checksum >> 32);

	if (graph->passes == 1) {
		node->checksum = checksum;
		graph->blocks[source->node].group = take_symbols(source, shape);
	} else if (node->checksum != checksum) {
		return false;
	}
	node->sighted = (uint8_t)graph->passes;
	return true;
}

/* This is the first pass over a slab of nodes. It does what begin, read and end would do. */
static __attribute__((flatten, noinline)) void list_slab(struct word_source *source,
							 const struct slub_slab *slab,
							 const struct ram_shape *shape,
							 uint32_t first, size_t words)
{
	struct ram_graph *graph = source->graph;
	const struct ram_map *map = graph->map;
	const unsigned char *bytes = slab->bytes + slab->cache->left_pad;
	const size_t count = slab->count, stride = slab->cache->size;
	uint32_t *const edges = graph->graph.edges, *const lists = graph->graph.nodes + first;
	struct ram_node *const nodes = graph->nodes + first;
	struct block *const blocks = graph->blocks + first;
	struct word_cursor cursor = { .next_edge = edges + graph->edge_count };
	const uint32_t plain_group = ram_graph_number_group(graph, &(struct ram_group){ shape });

	word_source_begin_node(source, first);
	source->is_typed = true;
	for (size_t i = 0; i < count; i++)
		blocks[i].group = plain_group;
	for (size_t i = 0; i < count; i++, bytes += stride) {
		lists[i] = (uint32_t)(cursor.next_edge - edges);
		if (slub_is_free(slab, i))
			continue;
		cursor.node = cursor.last_held = first + (uint32_t)i;
		cursor.checksum = 0;
		read_words(source, map, &cursor, (const void *)bytes, words, AS_EDGES);
		nodes[i].checksum = (uint32_t)(cursor.checksum >> 32);
		nodes[i].sighted = 1;
		if (__builtin_expect((uintptr_t)source->symbols[0] | source->points_to_module, 0)) {
			source->node = cursor.node;
			blocks[i].group = take_symbols(source, shape);
		}
	}
	graph->listed = first + count;
	graph->edge_count = (size_t)(cursor.next_edge - edges);
}

static bool read_suspect(struct word_source *source, const struct ram_shape *shape, uint32_t node,
			 const uint64_t *words, size_t count)
{
	word_source_begin_node(source, node);
	read_checksum(source, words, count);
	return word_source_end_node(source, shape);
}

/* Neighbours that are all roots are read in one go, if there is no padding between them. */
void word_source_read_slab(struct word_source *source, const struct slub_slab *slab,
			   const struct ram_shape *shape, uint32_t first, size_t root)
{
	const uint64_t *object = (const void *)(slab->bytes + slab->cache->left_pad);
	const size_t words = howmany(slab->cache->object_size, WORD);
	const size_t stride = slab->cache->size / WORD;
	struct ram_graph *graph = source->graph;

	if (first != NO_NUMBER && graph->passes == 1) {
		if (has_room_for_edges(graph, slab->count * words))
			list_slab(source, slab, shape, first, words);
		return;
	}
	for (uint32_t i = 0, run; i < slab->count; i += run, object += run * stride) {
		run = 1;
		if (slub_is_free(slab, i))
			continue;
		if (first != NO_NUMBER && graph->nodes[first + i].is_suspect &&
		    read_suspect(source, shape, first + i, object, words))
			continue;
		while (words == stride && i + run < slab->count && !slub_is_free(slab, i + run) &&
		       (first == NO_NUMBER || !graph->nodes[first + i + run].is_suspect))
			run++;
		word_source_begin_root(source, root);
		read_roots(source, object, run * words);
	}
}
