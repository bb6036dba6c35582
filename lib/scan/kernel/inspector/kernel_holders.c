// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the search for holders the kernel's roots: variables first, then stacks. Memory that was
 * not traced is followed by slab object, under its cache's name, and otherwise by page.
 */
#include "kernel_holders.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/arena.h"
#include "util/clock.h"

#define MAX_CACHE_NAME 48
/* A piece costs a slot of a table that is a quarter full, and an entry of the queue. */
#define BYTES_PER_PIECE 160
#define PIECES_PER_CLOCK_READ 64

/* This describes a page, or the slab that it is part of. */
struct page_layout {
	uint64_t first, end, stride; /* of its objects */
	const char *label; /* NULL if it is not to be followed */
};

struct kernel_holder_search {
	struct kernel_holders *result;
	struct kernel_search *search;
	struct holders *holders;
	struct hashmap windows, pages, labels, claimed;
	const char *global; /* the one that is being added */
	bool exhausted;
};

static const char *cache_label(struct kernel_holder_search *state, uint64_t cache)
{
	struct kernel_memory *kernel = &state->search->kernel;
	char name[MAX_CACHE_NAME + 1] = "", *label = hashmap_get(&state->labels, cache);

	if (label)
		return label;
	kcore_read(&kernel->kcore, KERNEL_MEMBER(kernel, cache, cache.name), name, MAX_CACHE_NAME);
	label = arena_string(state->result->arena, name);
	return label && !hashmap_put(&state->labels, cache, label) ? label : NULL;
}

static const struct page_window *window_at(struct kernel_holder_search *state, uint64_t page)
{
	struct kernel_memory *kernel = &state->search->kernel;
	uint64_t key = (kernel_pfn(kernel, page) << kernel->kcore.page_shift) / WINDOW_BYTES;
	struct page_window *window = hashmap_get(&state->windows, key);

	if (!window) {
		window = arena_alloc(state->result->arena, 1, sizeof(*window));
		if (!window || !page_window_read(window, kernel, page) ||
		    hashmap_put(&state->windows, key, window))
			return NULL;
	}
	return window->start <= page && page < window->end ? window : NULL;
}

static struct page_layout describe_page(struct kernel_holder_search *state, uint64_t page)
{
	struct kernel_memory *kernel = &state->search->kernel;
	const struct page_window *window = window_at(state, page);
	uint64_t page_size = kernel->kcore.page_size, start, size, address;
	size_t index = window ? (page - window->start) / page_size : 0;
	const struct slub_cache *cache;

	if (!window || window->uses[index] < PAGE_KERNEL)
		return (struct page_layout){ 0 };
	size = page_window_compound(window, &index) * page_size;
	start = window->start + index * page_size;
	if (window->uses[index] != PAGE_SLAB)
		return (struct page_layout){ start, start + size, size, "pages" };
	address = KERNEL_MEMBER(kernel, kernel_descriptor(kernel, start), slab.cache);
	cache = slub_cache_at(&state->search->caches, address);
	if (!cache)
		return (struct page_layout){ 0 };
	return (struct page_layout){ start, start + size / cache->size * cache->size, cache->size,
				     cache_label(state, address) };
}

static bool find_piece(struct kernel_holder_search *state, uint64_t address,
		       struct untraced_piece *piece)
{
	const struct kcore *kcore = &state->search->kernel.kcore;
	uint64_t page = address & -kcore->page_size;
	struct page_layout *layout;

	if (address - kcore->vmalloc.address < kcore->vmalloc.size) {
		*piece = (struct untraced_piece){ page, page + kcore->page_size, "vmalloc" };
		return true;
	}
	layout = hashmap_get(&state->pages, page);
	if (!layout) {
		if (!kcore_ram_at(kcore, page))
			return false;
		layout = arena_alloc(state->result->arena, 1, sizeof(*layout));
		if (!layout || hashmap_put(&state->pages, page, layout))
			return false;
		*layout = describe_page(state, page);
	}
	if (!layout->label || address >= layout->end)
		return false;
	address -= (address - layout->first) % layout->stride;
	*piece = (struct untraced_piece){ address, address + layout->stride, layout->label };
	return true;
}

static bool claim(void *context, uint64_t address, struct untraced_piece *piece)
{
	struct kernel_holder_search *state = context;

	if (state->exhausted || !find_piece(state, address, piece) ||
	    hashmap_get(&state->claimed, piece->start))
		return false;
	state->exhausted = search_spend(state->search, BYTES_PER_PIECE) ||
			   hashmap_put(&state->claimed, piece->start, state) ||
			   (state->claimed.count % PIECES_PER_CLOCK_READ == 0 &&
			    clock_now() > state->result->deadline);
	return !state->exhausted;
}

/* Pieces that were queued before the deadline are not read after it. */
static bool find_memory(void *context, uint64_t address, struct extent *extent)
{
	struct kernel_holder_search *state = context;
	struct memory memory = search_memory(state->search);

	if (hashmap_get(&state->claimed, address) &&
	    (state->exhausted = state->exhausted || clock_now() > state->result->deadline))
		return false;
	return memory.find(memory.context, address, extent);
}

/* Only a global that holds something is asked for its name, and so takes room in the search. */
static const char *name_global(void *context, uint64_t address, uint64_t *end)
{
	*end = address + 1;
	return ((const struct kernel_holder_search *)context)->global;
}

static void add_everywhere(struct kernel_holder_search *state, uint64_t pointer, uint64_t size,
			   const char *name)
{
	const struct kernel_memory *kernel = &state->search->kernel;

	for (size_t i = 0; i < kernel->cpu_count; i++)
		holders_add_root(state->holders, pointer + kernel->cpus[i].offset,
				 pointer + kernel->cpus[i].offset + size, name);
}

static void add_globals(struct kernel_holder_search *state, const struct kernel_globals *globals)
{
	for (size_t i = 0; i < globals->count; i++) {
		const struct kernel_global *global = &globals->items[i];

		if (global->size < sizeof(uint64_t))
			continue;
		state->global = global->name;
		if (global->percpu)
			add_everywhere(state, global->address, global->size, NULL);
		else
			holders_add_root(state->holders, global->address,
					 global->address + global->size, NULL);
	}
}

/* The dead part of the stack reads as zeros. */
static int add_stack(void *context, uint64_t task)
{
	struct kernel_holder_search *state = context;
	struct kernel_memory *kernel = &state->search->kernel;
	uint64_t area = KERNEL_MEMBER(kernel, task, task.stack_area);
	uint64_t start = KERNEL_MEMBER(kernel, area, vmap.address);
	uint64_t size = KERNEL_MEMBER(kernel, area, vmap.size);
	char name[sizeof("the stack of thread 4294967295")], *text;

	snprintf(name, sizeof(name), "the stack of thread %u",
		 (unsigned int)KERNEL_MEMBER(kernel, task, task.pid));
	text = arena_string(state->result->arena, name);
	if (text && size <= MAX_STACK_BYTES)
		holders_add_root(state->holders, start, start + size, text);
	return text ? 0 : -ENOMEM;
}

static void add_percpu_areas(struct kernel_holder_search *state)
{
	const struct candidate_list *list = &state->search->spaces[IN_PERCPU];

	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i].state == CANDIDATE_REACHED)
			add_everywhere(state, list->items[i].address, list->items[i].size,
				       "a percpu area");
	}
}

/* The search is over, so its blocks can be grouped by their stacks. */
static int make_blocks(struct kernel_search *search, struct block_groups *groups)
{
	int err = 0;

	search->block_count = 0;
	for (size_t space = 0; space < CANDIDATE_SPACES; space++) {
		const struct candidate_list *list = &search->spaces[space];

		for (size_t i = 0; i < list->count && !err; i++) {
			struct candidate *held = &list->items[i];

			if (!held->sightings ||
			    (held->state != CANDIDATE_REACHED && held->state != CANDIDATE_CHANGED))
				continue;
			err = search_spend(search, HOLDERS_BYTES_PER_BLOCK) ?:
				      search_add_handle(search, held, candidate_start(search, held),
							space == IN_PERCPU ? held->size :
									     held->traced_size);
		}
	}
	search_sort_blocks(search);
	for (size_t i = 0; i < search->block_count && !err; i++) {
		struct block *block = &search->blocks[i];
		struct block_group group = { search_owner(search, block)->stack };

		block->reachability = REACHABLE;
		err = block_groups_number(groups, group, &block->group);
	}
	return err;
}

static int follow_roots(struct kernel_holder_search *state)
{
	struct kernel_memory *kernel = &state->search->kernel;
	const struct kcore *kcore = &kernel->kcore;
	int err = kernel_globals_add_modules(&state->result->modules, kernel);

	for (size_t i = 0; i < kcore->ram_count; i++)
		holders_add_untraced(state->holders, kcore->ram[i].address,
				     kcore->ram[i].address + kcore->ram[i].size);
	holders_add_untraced(state->holders, kcore->vmalloc.address,
			     kcore->vmalloc.address + kcore->vmalloc.size);
	add_globals(state, &state->result->modules);
	add_globals(state, state->result->globals);
	holders_follow_lists(state->holders);
	if (!err && holders_search(state->holders)) {
		add_percpu_areas(state);
		err = kernel_tasks_visit(kernel, add_stack, state);
		holders_search(state->holders);
	}
	return err;
}

/* The search has counted one CPU's part of a percpu object, and reports count all of it. */
static void count_every_cpu(const struct candidate_list *list, struct holder_path *path)
{
	uint64_t traced = 0, counted = 0;

	for (size_t i = 0; i < list->count; i++) {
		if (list->items[i].stack == path->stack && list->items[i].sightings) {
			traced += list->items[i].traced_size;
			counted += list->items[i].size;
		}
	}
	if (counted)
		path->held.bytes =
			llround((double)path->held.bytes * (double)traced / (double)counted);
}

int kernel_holders_find(struct kernel_holders *result)
{
	struct kernel_search *search = result->search;
	struct kernel_holder_search state = { result, search };
	struct holder_target target = {
		{ find_memory, &state }, &result->groups, claim, name_global, NULL, &state
	};
	int err = make_blocks(search, &result->groups);

	if (err || !search->block_count)
		return err;
	result->arena = arena_new();
	state.holders = holders_new(search->blocks, search->block_count, &target);
	err = result->arena && state.holders ? follow_roots(&state) : -ENOMEM;
	if (!err)
		err = holders_finish(state.holders, &result->paths, &result->count);
	for (size_t i = 0; !err && i < result->count; i++) {
		if (result->paths[i].stack->space == SPACE_PERCPU)
			count_every_cpu(&search->spaces[IN_PERCPU], &result->paths[i]);
	}
	holders_free(state.holders);
	hashmap_clear(&state.windows, NULL);
	hashmap_clear(&state.pages, NULL);
	hashmap_clear(&state.labels, NULL);
	hashmap_clear(&state.claimed, NULL);
	return err;
}

void kernel_holders_release(struct kernel_holders *holders)
{
	free(holders->paths);
	block_groups_release(&holders->groups);
	kernel_globals_release(&holders->modules);
	arena_free(holders->arena);
}
