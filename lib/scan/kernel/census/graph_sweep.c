/* Streams the kernel's memory once, and reads each part of it as a node, as a root, or not at all.
 */
#include <string.h>

#include "node_pointers.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)
/* A run is small enough to be searched while it is in the processor's cache. */
#define RUN_PAGES 32

/* This is a slab, a block or a page, as it is now. */
struct window_piece {
	size_t first, pages;
	/* This is the node of its first object, or NO_NUMBER if it is not as the map has it. */
	uint32_t node;
	const struct ram_page *entry;
	bool is_read;
};

struct graph_sweep {
	struct ram_graph *graph;
	const struct ram_map *map;
	struct kernel_search *search;
	const struct kernel_layout *layout;
	struct ram_window *window;
	bool is_first;
	/* The nodes before this one have their lists of edges. */
	size_t listed;
	uint32_t last_group;
	int failure;
	struct word_source source;
	struct slub_slab slab;
};

static void begin_root(struct graph_sweep *sweep, size_t root)
{
	sweep->source =
		(struct word_source){ sweep->graph, NO_NUMBER, (uint16_t)MIN(root, UINT16_MAX) };
}

static void list_nodes_up_to(struct graph_sweep *sweep, size_t node)
{
	while (sweep->listed <= node)
		sweep->graph->graph.nodes[sweep->listed++] = (uint32_t)sweep->graph->edge_count;
}

/* After the first pass, a node's edges are known. A suspect is then read only for its checksum. */
static bool is_judged(const struct graph_sweep *sweep, uint32_t node)
{
	return node != NO_NUMBER && (sweep->is_first || sweep->graph->nodes[node].is_suspect);
}

static void begin_node(struct graph_sweep *sweep, uint32_t node)
{
	sweep->source = (struct word_source){ sweep->graph, node, .is_ignored = !sweep->is_first };
	if (sweep->is_first)
		list_nodes_up_to(sweep, node);
}

static bool is_group(const struct ram_group *a, const struct ram_group *b)
{
	return a->shape == b->shape && a->symbols[0] == b->symbols[0] &&
	       a->symbols[1] == b->symbols[1];
}

static uint32_t find_group(struct graph_sweep *sweep, struct ram_group group)
{
	struct ram_graph *graph = sweep->graph;
	uintptr_t number;
	uint64_t key;
	int err;

	if (graph->group_count && is_group(&graph->groups[sweep->last_group], &group))
		return sweep->last_group;
	key = hash_mix(hash_mix((uintptr_t)group.shape, (uintptr_t)group.symbols[0]),
		       (uintptr_t)group.symbols[1]);
	number = (uintptr_t)hashmap_get(&graph->group_numbers, key);
	if (!number) {
		number = graph->group_count + 1;
		err = SEARCH_RESERVE(sweep->search, graph->groups, graph->group_capacity, number);
		if (!err)
			err = hashmap_put(&graph->group_numbers, key, (void *)number);
		if (err) {
			sweep->failure = err;
			return 0;
		}
		graph->groups[graph->group_count++] = group;
	}
	sweep->last_group = (uint32_t)number - 1;
	return sweep->last_group;
}

/* Returns false if the node has changed, and must be read again as a root. */
static bool end_node(struct graph_sweep *sweep, const struct ram_shape *shape)
{
	const struct word_source *source = &sweep->source;
	struct ram_node *node = &sweep->graph->nodes[source->node];
	uint32_t checksum = (uint32_t)(source->checksum >> 32);

	if (sweep->is_first) {
		struct ram_group group = { shape, { source->symbols[0], source->symbols[1] } };

		node->checksum = checksum;
		node->points_to_module = source->points_to_module;
		sweep->graph->blocks[source->node].group = find_group(sweep, group);
	} else if (node->checksum != checksum) {
		return false;
	}
	node->sighted = (uint8_t)sweep->graph->passes;
	return true;
}

/* What a block or an area points to tells little of its type, since it has many objects or none. */
static void forget_symbols(struct word_source *source)
{
	source->symbols[0] = source->symbols[1] = NULL;
	source->points_to_module = false;
}

static uint64_t address_of(const struct graph_sweep *sweep, size_t index)
{
	return sweep->window->pages.start + index * RAM_PAGE_SIZE;
}

/* A tail keeps words from the page's earlier uses, and every user's page is on an LRU list. */
static void search_descriptors(struct graph_sweep *sweep, const struct window_piece *piece)
{
	const struct ram_window *window = sweep->window;
	const struct kernel_layout *layout = sweep->layout;
	enum page_use use = window->pages.uses[piece->first];
	size_t count = piece->pages;

	for (size_t i = 0; i < count; i++) {
		unsigned char *descriptor = ram_window_descriptor(window, piece->first + i);

		if (use == PAGE_USER)
			memset(descriptor + layout->page.list.offset, 0, LIST_HEAD_SIZE);
		if (i && use != PAGE_USER)
			memset(descriptor + layout->slab.freelist.offset, 0,
			       layout->slab.freelist.size);
	}
	word_source_read(&sweep->source, ram_window_descriptor(window, piece->first),
			 count * window->descriptor_size);
}

static void search_objects(struct graph_sweep *sweep, const struct window_piece *piece)
{
	const struct slub_slab *slab = &sweep->slab;
	const struct slub_cache *cache = slab->cache;
	const struct ram_shape *shape = NULL;
	size_t size = roundup(cache->object_size, WORD), root = ROOT_OTHER;
	uint32_t first = NO_NUMBER;

	if (piece->entry && piece->entry->kind == KIND_SLAB)
		shape = &sweep->map->shapes[piece->entry->shape];
	if (shape && sweep->map->families[shape->family].cache == cache->address &&
	    shape->objects == slab->count) {
		root = ROOT_FAMILY + shape->family;
		first = piece->node;
	}
	for (uint32_t i = 0; i < slab->count; i++) {
		const unsigned char *bytes = slab->bytes + cache->left_pad + i * cache->size;

		if (slub_is_free(slab, i))
			continue;
		if (first != NO_NUMBER && is_judged(sweep, first + i)) {
			begin_node(sweep, first + i);
			word_source_read(&sweep->source, bytes, size);
			if (end_node(sweep, shape))
				continue;
		}
		if (sweep->source.root != root)
			begin_root(sweep, root);
		word_source_read(&sweep->source, bytes, size);
	}
}

/* A slab that cannot be decoded is a root as a whole. Its nodes are then not sighted. */
static void search_slab(struct graph_sweep *sweep, const struct window_piece *piece,
			unsigned char *bytes)
{
	struct kernel_search *search = sweep->search;
	struct slub_slab *slab = &sweep->slab;
	bool is_known;

	slab->address = address_of(sweep, piece->first);
	slab->size = piece->pages * RAM_PAGE_SIZE;
	slab->bytes = bytes;
	is_known = slub_slab_decode(slab, &search->caches,
				    ram_window_descriptor(sweep->window, piece->first)) &&
		   slab->count == slab->size / slab->cache->size;
	ranges_erase(&search->dead, slab->address, bytes, slab->size);
	if (sweep->is_first && piece->node != NO_NUMBER) {
		sweep->graph->slabs++;
		sweep->graph->unknown_slabs += !is_known;
	}
	begin_root(sweep, ROOT_DESCRIPTOR);
	word_source_read(&sweep->source, ram_window_descriptor(sweep->window, piece->first),
			 sweep->window->descriptor_size);
	if (!is_known) {
		begin_root(sweep, ROOT_OTHER);
		word_source_read(&sweep->source, bytes, slab->size);
		return;
	}
	for (size_t i = search_queued_from(search, slab->address);
	     i < search->queued_count &&
	     search->queued[i] < slab->address + slab->count * slab->cache->size;
	     i++)
		slub_set_free(slab, (search->queued[i] - slab->address) / slab->cache->size);
	search_objects(sweep, piece);
}

static size_t root_of(const struct graph_sweep *sweep, const struct window_piece *piece)
{
	enum ram_page_kind kind = piece->entry ? piece->entry->kind : KIND_OTHER;

	if (kind == KIND_PERCPU)
		return ROOT_PERCPU;
	if (sweep->window->flags[piece->first] & PAGE_FLAG(RESERVED))
		return ROOT_RESERVED;
	if (kind == KIND_VMALLOC)
		return ROOT_FAMILY + FAMILY_OF_AREAS;
	return kind == KIND_LOOSE ? ROOT_FAMILY + FAMILY_OF_PAGES : ROOT_OTHER;
}

/* A page that is dead as a whole is one that we know the use of, such as a spare of kfree_rcu(). */
static void hold_if_in_use(struct graph_sweep *sweep, const struct window_piece *piece)
{
	bool is_mapped = false;

	for (size_t i = 0; i < piece->pages; i++)
		is_mapped |= piece->entry[i].is_mapped;
	if (!is_mapped && !range_list_find(&sweep->search->dead, address_of(sweep, piece->first)))
		return;
	sweep->graph->nodes[piece->node].root = is_mapped ? ROOT_MAPPING : ROOT_OTHER;
}

/* `bytes` is NULL if only the descriptors count. */
static void search_block(struct graph_sweep *sweep, const struct window_piece *piece,
			 unsigned char *bytes)
{
	size_t size = bytes ? piece->pages * RAM_PAGE_SIZE : 0, root;

	if (bytes)
		ranges_erase(&sweep->search->dead, address_of(sweep, piece->first), bytes, size);
	if (is_judged(sweep, piece->node)) {
		hold_if_in_use(sweep, piece);
		begin_node(sweep, piece->node);
		if (piece->entry->kind == KIND_LOOSE)
			search_descriptors(sweep, piece);
		sweep->source.may_be_table = true;
		word_source_read(&sweep->source, bytes, size);
		forget_symbols(&sweep->source);
		if (end_node(sweep, &sweep->map->shapes[piece->entry->shape]) &&
		    piece->entry->kind == KIND_LOOSE)
			return;
	}
	begin_root(sweep, ROOT_DESCRIPTOR);
	search_descriptors(sweep, piece);
	if (!bytes)
		return;
	root = root_of(sweep, piece);
	begin_root(sweep, root);
	sweep->source.may_be_table = root == ROOT_FAMILY + FAMILY_OF_PAGES || root == ROOT_OTHER;
	word_source_read(&sweep->source, bytes, size);
}

static bool is_area_judged(const struct graph_sweep *sweep, const struct ram_area *area)
{
	return area->is_present && is_judged(sweep, area->node);
}

/* An area that is judged is read later, by its own addresses. */
static bool has_contents(const struct graph_sweep *sweep, const struct window_piece *piece)
{
	const struct ram_page *entry = piece->entry;
	enum page_use use = sweep->window->pages.uses[piece->first];
	uint64_t start = address_of(sweep, piece->first);
	const struct address_range *dead;

	if (use == PAGE_USER || use == PAGE_SLAB)
		return use == PAGE_SLAB;
	if (entry && entry->kind == KIND_TABLE &&
	    hashmap_get(&sweep->map->tables, sweep->window->first_pfn + piece->first))
		return false;
	if (entry && entry->kind == KIND_VMALLOC && entry->number != NO_NUMBER &&
	    is_area_judged(sweep, &sweep->map->areas[entry->number]))
		return false;
	dead = range_list_find(&sweep->search->dead, start);
	return !dead || dead->end < start + piece->pages * RAM_PAGE_SIZE;
}

static bool is_as_mapped(const struct graph_sweep *sweep, const struct window_piece *piece)
{
	const struct ram_page *entry = piece->entry;
	enum page_use use = sweep->window->pages.uses[piece->first];

	if (!entry || entry->kind < KIND_SLAB || entry->offset ||
	    sweep->map->shapes[entry->shape].pages != piece->pages)
		return false;
	if (entry->kind == KIND_OWNERLESS)
		return ram_window_is_ownerless(sweep->map, sweep->window, piece->first);
	return entry->kind == KIND_SLAB ? use == PAGE_SLAB :
					  use == PAGE_KERNEL || use == PAGE_KERNEL_HEAD;
}

static struct window_piece piece_at(const struct graph_sweep *sweep, size_t index)
{
	struct window_piece piece = {
		.first = index,
		.pages = ram_window_block(sweep->map, sweep->window, index),
		.entry = ram_map_page(sweep->map, sweep->window->first_pfn + index),
	};

	piece.node = is_as_mapped(sweep, &piece) ? piece.entry->number : NO_NUMBER;
	piece.is_read = has_contents(sweep, &piece);
	return piece;
}

/* Reads neighbouring pieces in one call. */
static void search_run(struct graph_sweep *sweep, const struct window_piece *run, size_t count)
{
	unsigned char *bytes = sweep->search->buffer;
	size_t pages = count ? run[count - 1].first + run[count - 1].pages - run->first : 0;

	if (!pages || !kcore_read(&sweep->search->kernel.kcore, address_of(sweep, run->first),
				  bytes, pages * RAM_PAGE_SIZE))
		return;
	for (size_t i = 0; i < count; bytes += run[i++].pages * RAM_PAGE_SIZE) {
		if (sweep->window->pages.uses[run[i].first] == PAGE_SLAB)
			search_slab(sweep, &run[i], bytes);
		else
			search_block(sweep, &run[i], bytes);
	}
}

static int search_window(void *context, struct ram_window *window)
{
	struct graph_sweep *sweep = context;
	struct window_piece run[RUN_PAGES];
	size_t count = 0;

	sweep->window = window;
	for (size_t i = 0; i < window->pages.count;) {
		struct window_piece piece = { i, 1 };
		bool is_free = window->pages.uses[i] == PAGE_FREE;

		if (!is_free)
			piece = piece_at(sweep, i);
		if (count && (!piece.is_read || i - run->first >= RUN_PAGES)) {
			search_run(sweep, run, count);
			count = 0;
		}
		if (piece.is_read)
			run[count++] = piece;
		else if (!is_free)
			search_block(sweep, &piece, NULL);
		i += piece.pages;
	}
	search_run(sweep, run, count);
	return sweep->graph->is_full ? -E2BIG : sweep->failure;
}

static void search_area_words(struct graph_sweep *sweep, const struct ram_area *area)
{
	struct kernel_search *search = sweep->search;

	word_source_read(&sweep->source, &area->vm, WORD);
	for (uint64_t done = 0, length; done < area->size; done += length) {
		uint64_t linear;

		length = kcore_translate(&search->kernel.kcore, area->start + done, &linear);
		length = MIN(MIN(length, area->size - done), RUN_PAGES * RAM_PAGE_SIZE);
		if (!linear || !kcore_read(&search->kernel.kcore, linear, search->buffer, length))
			continue;
		ranges_erase(&search->dead, linear, search->buffer, length);
		word_source_read(&sweep->source, search->buffer, length);
	}
}

static void search_area(struct graph_sweep *sweep, const struct ram_area *area)
{
	const struct symbol_start *caller = symbol_of_caller(sweep->graph->symbols, area->caller);

	begin_node(sweep, area->node);
	search_area_words(sweep, area);
	forget_symbols(&sweep->source);
	sweep->source.symbols[0] = caller;
	sweep->source.points_to_module = caller && caller->module;
	if (end_node(sweep, NULL))
		return;
	begin_root(sweep, ROOT_FAMILY + FAMILY_OF_AREAS);
	search_area_words(sweep, area);
}

int ram_graph_sweep(struct ram_graph *graph)
{
	struct ram_map *map = graph->map;
	struct graph_sweep sweep = {
		.graph = graph,
		.map = map,
		.search = map->search,
		.layout = map->search->kernel.layout,
		.is_first = graph->passes == 1,
	};
	int err = ram_map_visit(map, search_window, &sweep);

	kcore_flush(&map->search->kernel.kcore);
	for (size_t i = 0; i < map->area_count && !err; i++) {
		if (is_area_judged(&sweep, &map->areas[i]))
			search_area(&sweep, &map->areas[i]);
		err = graph->is_full ? -E2BIG : sweep.failure;
	}
	if (sweep.is_first)
		list_nodes_up_to(&sweep, graph->count);
	return err ? err : map->search->kernel.kcore.failure;
}
