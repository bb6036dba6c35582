// SPDX-License-Identifier: GPL-2.0
/*
 * Follows the lists of fastbins and tcaches, whose chunks look as if they were in use.
 *
 * Since 2.32, and in some builds of older releases, a link is mangled with its own address. So each
 * list is tried both ways.
 */
#include "glibc_malloc.h"

#define MANGLING_SHIFT 12
/* The wrong way of reading the links fails long before so many chunks. */
#define TRIAL_LENGTH 8

struct list_cursor {
	const struct free_list *list;
	bool is_mangled;
	uint64_t address; /* This is 0 at the end of the list. */
	struct extent extent;
};

/* Moves to the next chunk, unless the one at the cursor cannot be on this list. */
static bool advance(struct glibc_malloc *glibc, struct list_cursor *cursor)
{
	struct malloc_chunk chunk = glibc_chunk_in(glibc, &cursor->extent, cursor->address);
	uint64_t link = chunk.forward;

	if (cursor->address % CHUNK_ALIGNMENT || chunk_size(chunk) < cursor->list->min_size ||
	    chunk_size(chunk) > cursor->list->max_size ||
	    chunk_set_has(&glibc->cached, cursor->address))
		return false;
	if (cursor->is_mangled)
		link ^= (cursor->address + CHUNK_HEADER) >> MANGLING_SHIFT;
	cursor->address = link ? link - cursor->list->link_offset : 0;
	return true;
}

/* A list that ends well scores more than any that does not. */
static int score_reading(struct glibc_malloc *glibc, const struct free_list *list, bool is_mangled)
{
	struct list_cursor cursor = { list, is_mangled, list->first };
	int length = 0;

	while (cursor.address && length < TRIAL_LENGTH && advance(glibc, &cursor))
		length++;
	return cursor.address ? length : TRIAL_LENGTH + 1;
}

static struct list_cursor start_of(struct glibc_malloc *glibc, const struct free_list *list)
{
	int mangled = score_reading(glibc, list, true);
	int plain = score_reading(glibc, list, false);

	return (struct list_cursor){ list, mangled >= plain, list->first };
}

int64_t glibc_list_length(struct glibc_malloc *glibc, const struct free_list *list, int64_t limit)
{
	struct list_cursor cursor = start_of(glibc, list);
	int64_t length = 0;

	for (; cursor.address; length++) {
		if (length == limit || !glibc_take_step(glibc) || !advance(glibc, &cursor))
			return -1;
	}
	return length;
}

/* A cycle ends this too, since it comes back to a chunk that is cached by then. */
int64_t glibc_cache_list(struct glibc_malloc *glibc, const struct free_list *list)
{
	struct list_cursor cursor = start_of(glibc, list);
	int64_t length = 0;

	for (uint64_t address; (address = cursor.address); length++) {
		if (!advance(glibc, &cursor))
			return -1;
		if (chunk_set_add(&glibc->cached, address)) {
			glibc->failure = -ENOMEM;
			return -1;
		}
	}
	return length;
}

void glibc_cache_fastbins(struct glibc_malloc *glibc)
{
	for (struct malloc_arena *arena = glibc->arenas; arena < glibc->arenas + glibc->arena_count;
	     arena++) {
		for (size_t i = 0; i < FASTBIN_COUNT; i++) {
			uint64_t size = MIN_CHUNK + i * CHUNK_ALIGNMENT;
			struct free_list list = { arena->fastbins[i], 0, size, size };
			uint64_t before = glibc->cached.count;

			if (glibc_cache_list(glibc, &list) < 0)
				heap_map_doubt(glibc->map,
					       "a fastbin of glibc is damaged, or is changing");
			arena->fastbin_bytes += (glibc->cached.count - before) * size;
		}
	}
}
