// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the tcaches. Each is a chunk itself, and a block of the program may look just like one. So
 * a chunk is a tcache only if glibc's thread-local variable points to it, or if the chunks on its
 * lists have the key that free() has put there.
 */
#include <stdlib.h>

#include "glibc_malloc.h"
#include "util/array.h"

#define SMALL_BINS 64
#define MAX_BINS 76
/* The variables `tcache` and `thread_arena` are this close to each other, until 2.42. */
#define MAX_ARENA_DISTANCE (4 * WORD)
/* In a process that runs, so many bins may change while a tcache is being read. */
#define MAX_CHANGING_BINS 8

struct tcache_layout {
	uint64_t chunk_size;
	size_t bin_count, count_size;
	/* A count tells how many more chunks its bin would take. */
	bool counts_room;
};

static const struct tcache_layout layouts[] = {
	{ 0x300, MAX_BINS, sizeof(uint16_t), true }, /* since 2.42 */
	{ 0x290, SMALL_BINS, sizeof(uint16_t) }, /* since 2.30 */
	{ 0x250, SMALL_BINS, sizeof(uint8_t) },
};

struct tcache {
	const struct tcache_layout *layout;
	struct address_range block;
	/* These are the first block on each list, and the length that the list should have. */
	uint64_t entries[MAX_BINS];
	int64_t lengths[MAX_BINS];
};

struct known_thread {
	uint64_t pointer;
	bool is_alive;
};

struct thread_list {
	struct glibc_malloc *glibc;
	struct known_thread *threads;
	size_t count, capacity;
};

enum tcache_evidence {
	NO_EVIDENCE,
	HAS_SIZE, /* It may be a tcache that is damaged. */
	HAS_COUNTS,
	HAS_KEYS,
};

/* A thread-local word that may be the variable `tcache`. */
struct tcache_variable {
	const struct tcache_layout *layout;
	/* These are the offsets of it and of `thread_arena` from the thread pointer. */
	uint64_t offset, arena_offset;
	uint64_t distance;
	enum tcache_evidence evidence;
};

/*
 * malloc() leaves a chunk a little too large if the rest would be too small for another, and 2.43
 * may add the header to the size twice.
 */
static bool has_size_of(const struct tcache_layout *layout, struct malloc_chunk chunk)
{
	if (chunk.size_and_flags & IS_MMAPPED)
		return chunk_size(chunk) >= layout->chunk_size &&
		       chunk_size(chunk) <= 16 * MIN_PAGE;
	return chunk_size(chunk) - layout->chunk_size <= 2 * CHUNK_ALIGNMENT;
}

/* Fails unless the block has the size of a tcache, and nearly all its counts suit their lists. */
static bool read_tcache(struct glibc_malloc *glibc, uint64_t block,
			const struct tcache_layout *layout, struct tcache *tcache)
{
	int64_t full = (int64_t)glibc->parameters.tcache_count;
	size_t counts_size = layout->bin_count * layout->count_size, odd = 0;
	struct malloc_chunk chunk = glibc_chunk(glibc, block - CHUNK_HEADER);
	unsigned char counts[MAX_BINS * sizeof(uint16_t)];

	if (block % CHUNK_ALIGNMENT || !has_size_of(layout, chunk) ||
	    (layout->counts_room && !full) ||
	    !memory_image_read(glibc->image, block, counts, counts_size) ||
	    !memory_image_read(glibc->image, block + counts_size, tcache->entries,
			       layout->bin_count * WORD))
		return false;
	tcache->layout = layout;
	tcache->block = (struct address_range){ block, block + layout->chunk_size - CHUNK_HEADER };
	if (!(chunk.size_and_flags & IS_MMAPPED))
		tcache->block.end = block + chunk_size(chunk) - WORD;
	for (size_t i = 0; i < layout->bin_count; i++) {
		int64_t count = counts[i * layout->count_size];

		if (layout->count_size > 1)
			count |= counts[i * layout->count_size + 1] << 8;
		tcache->lengths[i] = layout->counts_room ? full - count : count;
		odd += count > full || !tcache->entries[i] != !tcache->lengths[i];
	}
	return odd <= MAX_CHANGING_BINS;
}

static struct free_list list_of(const struct tcache *tcache, size_t bin)
{
	uint64_t entry = tcache->entries[bin], size = MIN_CHUNK + bin * CHUNK_ALIGNMENT;
	struct free_list list = { entry ? entry - CHUNK_HEADER : 0, CHUNK_HEADER, size, size };

	/* Each of the large bins has chunks of many sizes. */
	if (bin >= SMALL_BINS) {
		list.min_size = SMALL_BINS * CHUNK_ALIGNMENT;
		list.max_size = list.min_size << (bin - SMALL_BINS + 1);
	}
	return list;
}

static bool is_among_globals(struct glibc_malloc *glibc, uint64_t word)
{
	uint64_t start = glibc->globals.start & -WORD;
	struct extent extent;

	while (memory_next(&glibc->memory, &start, glibc->globals.end, &extent)) {
		for (uint64_t at = extent.start; at < extent.end; at += WORD) {
			if (!glibc_take_step(glibc))
				return false;
			if (!memcmp(extent.bytes + (at - extent.start), &word, WORD))
				return true;
		}
	}
	return false;
}

/* The key is the tcache's address from 2.29 on, and a random global from 2.34. 2.28 has none. */
static bool has_key(struct glibc_malloc *glibc, const struct tcache *tcache, uint64_t entry)
{
	uint64_t key = glibc_word(glibc, entry + WORD);

	if (!glibc->tcache_key && key > UINT32_MAX && ~key > UINT32_MAX &&
	    !memory_image_region(glibc->image, key) && is_among_globals(glibc, key))
		glibc->tcache_key = key;
	return key == tcache->block.start || (key && key == glibc->tcache_key);
}

/* Returns how many lists have chunks; or -1 if one of them is not sound, or lacks the key. */
static int count_keyed_lists(struct glibc_malloc *glibc, const struct tcache *tcache)
{
	int count = 0;

	for (size_t i = 0; i < tcache->layout->bin_count; i++) {
		struct free_list list = list_of(tcache, i);

		if (!list.first && !tcache->lengths[i])
			continue;
		if (!list.first || tcache->lengths[i] <= 0 ||
		    glibc_list_length(glibc, &list, tcache->lengths[i]) != tcache->lengths[i] ||
		    !has_key(glibc, tcache, tcache->entries[i]))
			return -1;
		count++;
	}
	return count;
}

static void cache_tcache(struct glibc_malloc *glibc, const struct tcache *tcache)
{
	if (chunk_set_has(&glibc->cached, tcache->block.start - CHUNK_HEADER))
		return;
	if (chunk_set_add(&glibc->cached, tcache->block.start - CHUNK_HEADER))
		glibc->failure = -ENOMEM;
	glibc_add_range(glibc, &glibc->map->records, tcache->block.start, tcache->block.end);
	for (size_t i = 0; i < tcache->layout->bin_count; i++) {
		struct free_list list = list_of(tcache, i);
		int64_t length = glibc_cache_list(glibc, &list);

		if (length < 0 || length != tcache->lengths[i])
			heap_map_doubt(glibc->map, "a tcache of glibc is damaged, or is changing");
	}
}

static bool is_arena_address(const struct glibc_malloc *glibc, uint64_t word)
{
	/* All but the main arena have the same place in their pages. */
	if (word != glibc->arenas[0].record.start &&
	    (word - glibc->arenas[glibc->arena_count - 1].record.start) % MIN_PAGE)
		return false;
	for (size_t i = 0; i < glibc->arena_count; i++) {
		if (word == glibc->arenas[i].record.start)
			return true;
	}
	return false;
}

/* Returns the address of the variable `thread_arena`; or 0 if the thread has not used malloc(). */
static uint64_t find_arena_variable(struct glibc_malloc *glibc, struct address_range storage)
{
	for (uint64_t at = storage.start; at < storage.end && glibc_take_step(glibc); at += WORD) {
		if (is_arena_address(glibc, glibc_word(glibc, at)))
			return at;
	}
	return 0;
}

static enum tcache_evidence weigh(struct glibc_malloc *glibc, uint64_t block,
				  const struct tcache_variable *variable)
{
	struct malloc_chunk chunk = glibc_chunk(glibc, block - CHUNK_HEADER);
	bool is_close = variable->distance <= MAX_ARENA_DISTANCE;
	struct tcache tcache;

	if (!has_size_of(variable->layout, chunk) || !(is_close || variable->layout->counts_room))
		return NO_EVIDENCE;
	if (read_tcache(glibc, block, variable->layout, &tcache))
		return count_keyed_lists(glibc, &tcache) > 0 ? HAS_KEYS : HAS_COUNTS;
	return is_close && !(chunk.size_and_flags & IS_MMAPPED) ? HAS_SIZE : NO_EVIDENCE;
}

static void consider(struct glibc_malloc *glibc, uint64_t block, struct tcache_variable variable,
		     struct tcache_variable *best)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		variable.layout = &layouts[i];
		variable.evidence = weigh(glibc, block, &variable);
		if (variable.evidence > best->evidence ||
		    (variable.evidence == best->evidence && variable.distance < best->distance))
			*best = variable;
	}
}

/* Of the words with the best evidence, takes the nearest to `thread_arena`. */
static void sample_thread(struct glibc_malloc *glibc, uint64_t thread, struct tcache_variable *best)
{
	struct address_range storage = process_files_thread_locals(&glibc->image->files, thread);
	uint64_t arena = thread % WORD ? 0 : find_arena_variable(glibc, storage);

	for (uint64_t at = storage.start; arena && at < storage.end && glibc_take_step(glibc);
	     at += WORD) {
		struct tcache_variable variable = { .offset = at - thread,
						    .arena_offset = arena - thread,
						    .distance = MAX(at, arena) - MIN(at, arena) };
		uint64_t block = glibc_word(glibc, at);

		if (block && block % CHUNK_ALIGNMENT == 0)
			consider(glibc, block, variable, best);
	}
}

/* The variable is at the same place in every thread, so the first good evidence is enough. */
static struct tcache_variable find_variable(struct glibc_malloc *glibc,
					    const struct thread_list *list)
{
	struct tcache_variable best = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		sample_thread(glibc, list->threads[i].pointer, &best);
		if (best.evidence == HAS_KEYS ||
		    (best.evidence == HAS_COUNTS && best.distance <= MAX_ARENA_DISTANCE))
			break;
	}
	return best;
}

static void add_thread(void *context, uint64_t pointer, bool is_alive)
{
	struct thread_list *list = context;

	if (ARRAY_PUSH(list->threads, list->count, list->capacity,
		       (struct known_thread){ pointer, is_alive }))
		list->glibc->failure = -ENOMEM;
}

static void cache_thread(struct glibc_malloc *glibc, const struct known_thread *thread,
			 const struct tcache_variable *variable)
{
	uint64_t block = glibc_word(glibc, thread->pointer + variable->offset);
	uint64_t arena = glibc_word(glibc, thread->pointer + variable->arena_offset);
	struct tcache tcache;

	/* A thread that has no tcache points to nothing, or from 2.43 on to a constant. */
	if (!block || process_files_at(&glibc->image->files, block) ==
			      process_files_at(&glibc->image->files, glibc->globals.start))
		return;
	if (read_tcache(glibc, block, variable->layout, &tcache))
		cache_tcache(glibc, &tcache);
	else if (thread->is_alive && is_arena_address(glibc, arena))
		heap_map_doubt(glibc->map, "a tcache of glibc is damaged, or is changing");
}

void glibc_cache_tcaches(struct glibc_malloc *glibc)
{
	struct tcache_variable variable;
	struct thread_list list = { glibc };

	glibc_visit_thread_pointers(glibc, add_thread, &list);
	variable = find_variable(glibc, &list);
	glibc->tcache_layout = variable.layout;
	for (size_t i = 0; variable.layout && i < list.count; i++)
		cache_thread(glibc, &list.threads[i], &variable);
	if (!list.count)
		heap_map_doubt(glibc->map, "no thread is known, so the tcaches of glibc are not");
	free(list.threads);
}

/* A forked child inherits the tcaches of other threads, and may then reuse their storage. */
void glibc_cache_if_orphan(struct glibc_malloc *glibc, uint64_t address, struct malloc_chunk chunk)
{
	struct tcache tcache;

	for (const struct tcache_layout *layout = layouts; layout < layouts + ARRAY_SIZE(layouts);
	     layout++) {
		uint64_t first_count = chunk.forward & ((1U << 8 * layout->count_size) - 1);

		if ((!glibc->tcache_layout || layout == glibc->tcache_layout) &&
		    has_size_of(layout, chunk) && first_count <= glibc->parameters.tcache_count &&
		    read_tcache(glibc, address + CHUNK_HEADER, layout, &tcache) &&
		    count_keyed_lists(glibc, &tcache) > 0)
			cache_tcache(glibc, &tcache);
	}
}
