// SPDX-License-Identifier: GPL-2.0
/* Streams the kernel's memory once, and reads each part of it as a node, as a root, or not at all.
 */
#include <string.h>

#include "node_pointers.h"
#include "util/base.h"

#define WORD sizeof(uint64_t)
/* A run is small enough to be searched while it is in the processor's cache. */
#define RUN_PAGES 32
/* An address_space has its operations among so many words. */
#define MAPPING_WORDS 32
#define CALL_OPCODE 0xe8

/* This is a slab, a block or a page, as it is now. */
struct window_piece {
	size_t first, pages;
	const struct ram_page *entry;
	/* This is the node of its first object, or NO_NUMBER if it is not as the map has it. */
	uint32_t node;
	bool is_read;
};

struct graph_sweep {
	struct ram_graph *graph;
	const struct ram_map *map;
	struct kernel_search *search;
	const struct kernel_layout *layout;
	struct ram_window *window;
	/* These are the operations of NFS directories, or 0; and the mapping that was tried last.
	 */
	uint64_t directory_operations, last_mapping;
	bool is_of_directory;
	struct word_source source;
	struct slub_slab slab;
};

static uint64_t address_of(const struct graph_sweep *sweep, size_t index)
{
	return sweep->window->pages.start + index * RAM_PAGE_SIZE;
}

/* Users' pages are on lists of each other, such as the LRU and that of huge pages to be split. */
static void erase_links(const struct graph_sweep *sweep, uint64_t *words, size_t count)
{
	struct address_range descriptors = sweep->search->kernel.descriptors;

	for (size_t i = 0; i < count; i++) {
		if (range_holds(descriptors, words[i]))
			words[i] = 0;
	}
}

static void search_descriptors(struct graph_sweep *sweep, const struct window_piece *piece)
{
	const struct ram_window *window = sweep->window;
	enum page_use use = window->pages.uses[piece->first];
	bool is_reserved = window->flags[piece->first] & PAGE_FLAG(RESERVED);
	unsigned char *first = ram_window_descriptor(window, piece->first);
	size_t size = piece->pages * window->descriptor_size;

	if (use == PAGE_USER)
		erase_links(sweep, (void *)first, size / WORD);
	for (size_t i = 0; i < piece->pages && !is_reserved; i++)
		page_erase_stale_word(sweep->layout, address_of(sweep, piece->first + i),
				      i && use != PAGE_USER ? PAGE_KERNEL_TAIL : use,
				      first + i * window->descriptor_size);
	word_source_read(&sweep->source, first, size);
}

static void search_objects(struct graph_sweep *sweep, const struct window_piece *piece)
{
	const struct slub_slab *slab = &sweep->slab;
	const struct slub_cache *cache = slab->cache;
	const struct ram_shape *shape = NULL;
	size_t root = ROOT_OTHER;
	uint32_t first = NO_NUMBER;

	if (piece->entry && piece->entry->kind == KIND_SLAB)
		shape = &sweep->map->shapes[piece->entry->shape];
	if (shape && sweep->map->families[shape->family].cache == cache->address &&
	    shape->objects == slab->count) {
		root = ROOT_FAMILY + shape->family;
		first = piece->node;
	}
	word_source_read_slab(&sweep->source, slab, shape, first, root);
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
	if (sweep->graph->passes == 1 && piece->node != NO_NUMBER) {
		sweep->graph->slabs++;
		sweep->graph->unknown_slabs += !is_known;
	}
	word_source_begin_root(&sweep->source, ROOT_DESCRIPTOR);
	word_source_read(&sweep->source, ram_window_descriptor(sweep->window, piece->first),
			 sweep->window->descriptor_size);
	if (!is_known) {
		word_source_begin_root(&sweep->source, ROOT_OTHER);
		word_source_read(&sweep->source, bytes, slab->size);
		return;
	}
	search_free_queued(search, slab);
	removed_files_erase(&search->kernel, slab);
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
	ram_graph_hold(sweep->graph, piece->node, is_mapped ? ROOT_MAPPING : ROOT_OTHER);
}

/* `bytes` is NULL if only the descriptors count. */
static void search_block(struct graph_sweep *sweep, const struct window_piece *piece,
			 unsigned char *bytes)
{
	size_t size = bytes ? piece->pages * RAM_PAGE_SIZE : 0, root;

	if (bytes)
		ranges_erase(&sweep->search->dead, address_of(sweep, piece->first), bytes, size);
	if (ram_graph_judges(sweep->graph, piece->node)) {
		hold_if_in_use(sweep, piece);
		word_source_begin_node(&sweep->source, piece->node);
		split_blocks_reserve_link(sweep->graph, sweep->window->first_pfn + piece->first);
		if (piece->entry->kind == KIND_LOOSE)
			search_descriptors(sweep, piece);
		sweep->source.may_be_table = true;
		word_source_read(&sweep->source, bytes, size);
		if (word_source_end_node(&sweep->source,
					 &sweep->map->shapes[piece->entry->shape]) &&
		    piece->entry->kind == KIND_LOOSE)
			return;
	}
	word_source_begin_root(&sweep->source, ROOT_DESCRIPTOR);
	search_descriptors(sweep, piece);
	if (!bytes)
		return;
	root = root_of(sweep, piece);
	word_source_begin_root(&sweep->source, root);
	sweep->source.may_be_table = root == ROOT_FAMILY + FAMILY_OF_PAGES || root == ROOT_OTHER;
	word_source_read(&sweep->source, bytes, size);
}

static bool is_area_judged(const struct graph_sweep *sweep, const struct ram_area *area)
{
	return area->is_present && ram_graph_judges(sweep->graph, area->node);
}

/* A percpu chunk, or an area that is judged, is read later by its own addresses. */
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
	if (entry && entry->kind == KIND_PERCPU && entry->number != NO_NUMBER &&
	    sweep->map->percpu.chunks[entry->number].is_present)
		return false;
	dead = range_list_find(&sweep->search->dead, start);
	return !dead || dead->end < start + piece->pages * RAM_PAGE_SIZE;
}

static bool is_as_mapped(const struct graph_sweep *sweep, const struct window_piece *piece)
{
	const struct ram_page *entry = piece->entry;
	enum page_use use = sweep->window->pages.uses[piece->first];

	if (entry->kind < KIND_SLAB || entry->offset ||
	    sweep->map->shapes[entry->shape].pages != piece->pages)
		return false;
	if (entry->kind == KIND_OWNERLESS)
		return ram_window_is_ownerless(sweep->map, sweep->window, piece->first);
	return entry->kind == KIND_SLAB ? use == PAGE_SLAB :
					  use == PAGE_KERNEL || use == PAGE_KERNEL_HEAD;
}

/* Most pages are users' or reserved, and are no nodes. Neighbours of one such sort make one piece.
 */
static size_t count_plain_pages(const struct graph_sweep *sweep, size_t first,
				const struct ram_page *entry)
{
	const struct ram_window *window = sweep->window;
	enum page_use use = window->pages.uses[first];
	uint64_t wanted = use == PAGE_USER ? 0 : PAGE_FLAG(RESERVED);
	size_t count = 0, limit = window->pages.count - first;

	if (use != PAGE_USER && use != PAGE_KERNEL)
		return 0;
	if (use == PAGE_KERNEL)
		limit = MIN(limit, RUN_PAGES);
	while (count < limit && window->pages.uses[first + count] == use &&
	       (window->flags[first + count] & wanted) == wanted &&
	       (!entry || entry[count].kind == KIND_OTHER))
		count++;
	return count;
}

static struct window_piece piece_at(const struct graph_sweep *sweep, size_t index)
{
	struct window_piece piece = {
		.first = index,
		.entry = ram_map_page(sweep->map, sweep->window->first_pfn + index),
	};

	piece.pages = count_plain_pages(sweep, index, piece.entry);
	if (!piece.pages)
		piece.pages = ram_window_block(sweep->map, sweep->window, index);
	piece.node = piece.entry && is_as_mapped(sweep, &piece) ? piece.entry->number : NO_NUMBER;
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

static bool is_of_nfs_directory(struct graph_sweep *sweep, size_t index)
{
	uint64_t mapping = layout_value(&sweep->layout->page.mapping,
					ram_window_descriptor(sweep->window, index));
	uint64_t words[MAPPING_WORDS] = { 0 };

	if (!mapping || mapping % WORD)
		return false;
	if (mapping != sweep->last_mapping) {
		kcore_read(&sweep->search->kernel.kcore, mapping, words, sizeof(words));
		sweep->last_mapping = mapping;
		sweep->is_of_directory = false;
		for (size_t i = 0; i < MAPPING_WORDS; i++)
			sweep->is_of_directory |= words[i] == sweep->directory_operations;
	}
	return sweep->is_of_directory;
}

/* NFS keeps the only pointer to each name of a directory in that directory's page cache. */
static void search_nfs_directories(struct graph_sweep *sweep)
{
	struct kernel_search *search = sweep->search;

	word_source_begin_root(&sweep->source, ROOT_PAGE_CACHE);
	for (size_t i = 0; i < sweep->window->pages.count; i++) {
		if (sweep->window->pages.uses[i] == PAGE_USER && is_of_nfs_directory(sweep, i) &&
		    kcore_read(&search->kernel.kcore, address_of(sweep, i), search->buffer,
			       RAM_PAGE_SIZE))
			word_source_read(&sweep->source, search->buffer, RAM_PAGE_SIZE);
	}
}

static int search_window(void *context, struct ram_window *window)
{
	struct graph_sweep *sweep = context;
	struct window_piece run[RUN_PAGES];
	size_t count = 0;

	sweep->window = window;
	for (size_t i = 0; i < window->pages.count;) {
		struct window_piece piece;

		if (window->pages.uses[i] == PAGE_FREE) {
			i++;
			continue;
		}
		piece = piece_at(sweep, i);
		if (count && (!piece.is_read || i - run->first >= RUN_PAGES ||
			      i != run[count - 1].first + run[count - 1].pages)) {
			search_run(sweep, run, count);
			count = 0;
		}
		if (piece.is_read)
			run[count++] = piece;
		else
			search_block(sweep, &piece, NULL);
		i += piece.pages;
	}
	search_run(sweep, run, count);
	if (sweep->directory_operations)
		search_nfs_directories(sweep);
	return sweep->graph->failure;
}

static void search_area_words(struct graph_sweep *sweep, const struct ram_area *area)
{
	struct kernel_search *search = sweep->search;

	word_source_read(&sweep->source, &area->vm, WORD);
	for (uint64_t done = 0; done < area->borrowed_size; done += RAM_PAGE_SIZE) {
		uint64_t linear, descriptor;

		kcore_translate(&search->kernel.kcore, area->start + done, &linear);
		descriptor = linear ? kernel_descriptor(&search->kernel, linear) : 0;
		word_source_read(&sweep->source, &descriptor, WORD);
	}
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

/* Where a module's __init code was, another module may be now. That has no call at the place. */
static const struct symbol_start *caller_in_module(struct graph_sweep *sweep, uint64_t caller)
{
	struct symbol_starts *symbols = sweep->graph->symbols;
	struct {
		uint8_t opcode;
		int32_t distance;
	} __attribute__((packed)) call;

	if (!kcore_read(&sweep->search->kernel.kcore, caller - sizeof(call), &call, sizeof(call)) ||
	    call.opcode != CALL_OPCODE ||
	    !symbol_starting_at(symbols, caller + (uint64_t)(int64_t)call.distance))
		return NULL;
	return symbol_of_caller(symbols, caller);
}

static void search_area(struct graph_sweep *sweep, const struct ram_area *area)
{
	bool is_of_module = layout_is_module_code(sweep->layout, area->caller);

	word_source_begin_node(&sweep->source, area->node);
	search_area_words(sweep, area);
	sweep->source.points_to_module = is_of_module;
	if (is_of_module)
		sweep->source.symbols[0] = caller_in_module(sweep, area->caller);
	else
		sweep->source.symbols[0] = symbol_of_caller(sweep->graph->symbols, area->caller);
	if (word_source_end_node(&sweep->source, NULL))
		return;
	word_source_begin_root(&sweep->source, ROOT_FAMILY + FAMILY_OF_AREAS);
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
		.source = { graph },
	};
	int err;

	/* This costs a read for each file in the page cache, so it waits until there are suspects.
	 */
	if (graph->passes > 1)
		sweep.directory_operations = symbol_starts_find(graph->symbols, "nfs_dir_aops");
	err = ram_map_visit(map, search_window, &sweep);
	kcore_flush(&map->search->kernel.kcore);
	if (!err)
		err = percpu_sweep(graph);
	for (size_t i = 0; i < map->area_count && !err; i++) {
		if (is_area_judged(&sweep, &map->areas[i]))
			search_area(&sweep, &map->areas[i]);
		err = graph->failure;
	}
	if (graph->passes == 1)
		ram_graph_list_up_to(graph, graph->count);
	return err ? err : map->search->kernel.kcore.failure;
}
