// SPDX-License-Identifier: GPL-2.0
/*
 * Asks the slab allocator about each suspect. One that was freed with no event is on a freelist or
 * in a queue, or its page has been put to another use.
 */
#include "kernel_search.h"
#include "util/base.h"

enum slab_answer {
	SLAB_UNKNOWN,
	SLAB_FREED,
	SLAB_ALLOCATED,
	SLAB_GUARDED, /* KFENCE has the object, which is not where SLUB would put it. */
};

/* The cursor has the window and the slab that were read last. */
struct slab_cursor {
	struct kernel_search *search;
	struct page_window window;
	struct slub_slab slab;
	bool decoded;
};

static void read_slab(struct slab_cursor *cursor, uint64_t address, uint64_t size)
{
	struct kernel_search *search = cursor->search;
	struct kernel_memory *kernel = &search->kernel;
	struct slub_slab *slab = &cursor->slab;

	if (slab->address == address)
		return;
	slab->address = address;
	slab->size = size;
	slab->bytes = search->buffer;
	cursor->decoded = kcore_read(&kernel->kcore, kernel_descriptor(kernel, address),
				     search->descriptors, kernel->layout->page.whole.size) &&
			  kcore_read(&kernel->kcore, address, slab->bytes, size) &&
			  slub_slab_decode(slab, &search->caches, search->descriptors);
}

static enum slab_answer ask_slab(const struct slub_slab *slab, struct candidate *suspect)
{
	const struct slub_cache *cache = slab->cache;
	uint64_t index = (suspect->address - slab->first) / cache->size;

	if (slab->count == 1 && 2 * cache->size <= slab->size)
		return SLAB_GUARDED;
	if (index >= slab->count || suspect->address != slab->first + index * cache->size ||
	    suspect->traced_size < cache->object_size || suspect->traced_size > cache->size)
		return SLAB_FREED;
	/*
	 * With red zones, the traced size of a slab's last object would reach into the next page.
	 */
	suspect->size = cache->object_size;
	return slub_is_free(slab, index) ? SLAB_FREED : SLAB_ALLOCATED;
}

static enum slab_answer ask(struct slab_cursor *cursor, struct candidate *suspect)
{
	struct kernel_search *search = cursor->search;
	struct page_window *window = &cursor->window;
	uint64_t page_size = search->kernel.kcore.page_size, start, size;
	size_t index = search_queued_from(search, suspect->address);

	if (index < search->queued_count &&
	    search->queued[index] - suspect->address < suspect->size)
		return SLAB_FREED;
	if ((suspect->address < window->start || suspect->address >= window->end) &&
	    !page_window_read(window, &search->kernel, suspect->address))
		return SLAB_UNKNOWN;
	index = (suspect->address - window->start) / page_size;
	size = page_window_compound(window, &index) * page_size;
	start = window->start + index * page_size;

	/* A large kmalloc() is a compound page of its own. */
	if (window->uses[index] == PAGE_KERNEL_HEAD && start == suspect->address &&
	    size == MIN(suspect->size, WINDOW_BYTES))
		return SLAB_ALLOCATED;
	if (window->uses[index] != PAGE_SLAB)
		return SLAB_FREED;
	read_slab(cursor, start, size);
	return cursor->decoded ? ask_slab(&cursor->slab, suspect) : SLAB_UNKNOWN;
}

/* Of two objects that overlap, the older was freed. */
static void drop_overlapped(struct candidate_list *list)
{
	struct candidate *last = NULL;

	SUSPECT_FOREACH(suspect, list) {
		if (last && suspect->address - last->address < last->size)
			(last->time < suspect->time ? last : suspect)->state = CANDIDATE_FREED;
		if (suspect->state == CANDIDATE_SUSPECT)
			last = suspect;
	}
}

/* A pointer to the start of a module's vm_struct is stale, so that word is no part of the block. */
static int add_object(const struct slab_cursor *cursor, struct candidate *suspect)
{
	const struct slub_slab *slab = &cursor->slab;
	uint64_t skipped = suspect->of_module ? sizeof(uint64_t) : 0;
	int err = search_add_block(cursor->search, suspect, suspect->address + skipped,
				   suspect->size - skipped);

	/* A large kmalloc() is sighted too, and lies in no slab. */
	if (err || !suspect->sighted || suspect->address - slab->address >= slab->size ||
	    !cursor->decoded)
		return err;
	return removed_file_exclude(cursor->search, slab, suspect->address);
}

int slab_objects_confirm(struct kernel_search *search)
{
	struct slab_cursor cursor = { search };
	int err = 0;

	drop_overlapped(&search->spaces[IN_SLAB]);
	SUSPECT_FOREACH(suspect, &search->spaces[IN_SLAB]) {
		enum slab_answer answer = ask(&cursor, suspect);

		/* The slab may have been given back since its window was read. */
		if (answer == SLAB_UNKNOWN) {
			cursor.window.end = cursor.slab.address = 0;
			answer = ask(&cursor, suspect);
		}
		suspect->sighted = answer == SLAB_ALLOCATED;
		if (answer == SLAB_FREED)
			suspect->state = CANDIDATE_FREED;
		else if (answer == SLAB_GUARDED)
			search_clear(search, suspect, CANDIDATE_REACHED);
		else if (!err)
			err = add_object(&cursor, suspect);
	}
	return err;
}
