/*
 * jemalloc 5.1 to 5.3 leave pointers to blocks in four places: the records of extents, the keys by
 * which a thread looks those up, the stacks of thread caches, which still name what they have
 * handed out, and extents that are free.
 *
 * Nothing is believed unless jemalloc is loaded. Each base block then tells the layout of its
 * records, a cache is what a thread's own bins point to, and no block may lie in a free extent.
 */
#include <stdlib.h>
#include <string.h>

#include "allocator_records.h"
#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define MIN_PAGE (4 * KIB)
#define BASE_BLOCK_ALIGNMENT (2 * MIB)
#define RECORD_ALIGNMENT 64
#define MAX_EXTENT_SIZE (UINT64_C(1) << 40)
/* A leaf of the tree that leads from an address to its record covers at least this much. */
#define MIN_LEAF_SPAN (128 * MIB)

/* The bits of a record that no release has moved. */
#define ARENA_BITS 0xfff
#define SLAB_BIT (1 << 12)
#define CLASS_MASK 0xff
/* There are between 128 and 255 size classes, and their number stands for "no class". */
#define MIN_CLASS_COUNT 0x80

#define MIN_BINS 8
#define MAX_CACHE_SIZE (1 * MIB)
/* From 5.3 on, this word comes before the stacks of a cache. */
#define CACHE_START UINT64_C(0x7a7a7a7a7a7a7a7a)
/* Before 5.3, the stack of a bin has this many slots. */
#define MIN_OLD_SLOTS 20
#define MAX_OLD_SLOTS 200

#define UNKNOWN_LAYOUT                                                                     \
	"its jemalloc has a layout that we cannot confirm, whose records may hide leaks\n" \
	"  use jemalloc 5.1 to 5.3, or glibc's allocator"

enum extent_state {
	EXTENT_ACTIVE,
	EXTENT_DIRTY,
	EXTENT_MUZZY,
	EXTENT_RETAINED,
};

/* How the record of a slab, of a large block or of free memory begins. */
struct extent_record {
	uint64_t bits, address;
	uint64_t size; /* with a serial number below the size of a page */
};

/* Metadata is cut from base blocks. Each begins with this, whose record is of what is left. */
struct base_block {
	uint64_t size, next;
	struct extent_record unused;
};

/* Where a record has its state and, right above that, its size class. */
static const struct record_layout {
	unsigned int state_shift, class_shift;
	uint64_t base_flags; /* that a base block's own record has, between arena and class */
	unsigned int bit_count; /* the rest are 0 */
} layouts[] = {
	{ 16, 18, 0xe000, 64 }, /* 5.1 and 5.2 */
	{ 17, 20, 0xa000, 45 }, /* 5.3 */
};

/* The bin of one size class in a thread's cache, before 5.3. Its stack ends at `top`. */
struct old_cache_bin {
	int32_t low_water, count;
	uint64_t requests, top;
};

/* From 5.3 on, the two ends of the stack are given by the low bits of their addresses. */
struct new_cache_bin {
	uint64_t head, requests;
	uint16_t low_water, full, empty;
};

#define BIN_SIZE sizeof(struct old_cache_bin)
_Static_assert(BIN_SIZE == sizeof(struct new_cache_bin), "the search steps by one size");

struct jemalloc_survey {
	struct process_heap *heap;
	const struct marker *marker;
	struct memory memory;
	struct range_list active, unused, bases;
	struct range_list untraced; /* active extents that may be a cache, from their addresses */
	bool retains; /* it never unmaps an extent, so no record is of another's memory */
	bool has_unknown_base, has_caches;
};

static bool is_base_block(const struct base_block *block, uint64_t start)
{
	return block->size && (block->size | block->next) % BASE_BLOCK_ALIGNMENT == 0 &&
	       block->unused.size < block->size &&
	       block->unused.address + block->unused.size == start + block->size;
}

static const struct record_layout *layout_of(const struct base_block *block)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		uint64_t below_class = (UINT64_C(1) << layouts[i].class_shift) - 1;

		if ((block->unused.bits & below_class) == (layouts[i].base_flags | ARENA_BITS) &&
		    block->unused.bits >> layouts[i].class_shift & MIN_CLASS_COUNT)
			return &layouts[i];
	}
	return NULL;
}

static bool is_in_unreserved_region(const struct memory_image *image, struct address_range range)
{
	const struct region *region = memory_image_region(image, range.start);

	return region && region->traits & REGION_UNRESERVED && range.end <= region->end;
}

/*
 * Other metadata lies between the records, and a record that has been given back keeps its words.
 * So much may pass for an active extent, which only saves memory from being zeroed, and little
 * for a free one.
 */
static int note_record(struct jemalloc_survey *survey, const struct record_layout *layout,
		       uint64_t no_class, const struct extent_record *record)
{
	const struct memory_image *image = &survey->heap->image;
	uint64_t start = record->address & -MIN_PAGE, end = start + (record->size & -MIN_PAGE);
	uint64_t state =
		(record->bits & ((UINT64_C(1) << layout->class_shift) - 1)) >> layout->state_shift;
	/* Either of these tells a record from a pointer. In 5.3 a free extent may keep its class.
	 */
	bool has_bits = layout->bit_count < 64 ?
				!(record->bits >> layout->bit_count) :
				(record->bits >> layout->class_shift & CLASS_MASK) == no_class;

	if (record->size >= MAX_EXTENT_SIZE || !memory_image_region(image, start) ||
	    !memory_image_region(image, end - 1))
		return 0;
	if (state == EXTENT_ACTIVE) {
		if (!(record->bits & SLAB_BIT) && end - start <= MAX_CACHE_SIZE &&
		    !marker_has_block_in(survey->marker, start, end) &&
		    range_list_add(&survey->untraced, record->address, end))
			return -ENOMEM;
		return range_list_add(&survey->active, start, end);
	}
	if (state > EXTENT_RETAINED || !has_bits || start != record->address ||
	    !is_in_unreserved_region(image, (struct address_range){ start, end }))
		return 0;
	survey->retains |= state == EXTENT_RETAINED;
	return range_list_add(&survey->unused, start, end);
}

/*
 * An arena remembers the lowest free extent of each size, even after that has been handed out. The
 * only pointer to the program's memory, that to an arena's hooks, is in a base block's first page.
 */
static void blank_extent_addresses(struct jemalloc_survey *survey, uint64_t start, uint64_t end)
{
	struct extent extent;

	for (start += MIN_PAGE; memory_next(&survey->memory, &start, end, &extent);) {
		const uint64_t *word = (const void *)extent.bytes;

		for (uint64_t at = extent.start; at < extent.end; at += WORD, word++) {
			if (*word && *word % MIN_PAGE == 0 &&
			    marker_has_block_in(survey->marker, *word, *word + 1))
				memory_image_blank(&survey->heap->image, at, at + WORD);
		}
	}
}

/* A record points to a large block, or to a slab's first. An arena's hooks have no size after. */
static int take_base_block(struct jemalloc_survey *survey, const struct base_block *block,
			   uint64_t start)
{
	const struct record_layout *layout = layout_of(block);
	uint64_t no_class, from = start + RECORD_ALIGNMENT, end = block->unused.address;
	struct extent extent;
	int err;

	survey->has_unknown_base |= !layout;
	if (!layout)
		return 0;
	no_class = block->unused.bits >> layout->class_shift & CLASS_MASK;
	err = range_list_add(&survey->bases, start, end);
	while (!err && memory_next(&survey->memory, &from, end, &extent)) {
		for (uint64_t at = extent.start; !err && at + RECORD_ALIGNMENT <= extent.end;
		     at += RECORD_ALIGNMENT) {
			const struct extent_record *record =
				(const void *)(extent.bytes + (at - extent.start));

			if (!record->address || record->size < MIN_PAGE)
				continue;
			err = note_record(survey, layout, no_class, record);
			memory_image_blank(&survey->heap->image, at + WORD, at + 2 * WORD);
		}
	}
	blank_extent_addresses(survey, start, end);
	return err;
}

static int find_base_blocks(struct jemalloc_survey *survey)
{
	const struct memory_image *image = &survey->heap->image;
	int err = 0;

	for (const struct page_run *run = image->runs; run < image->runs + image->run_count;
	     run++) {
		for (uint64_t at = roundup(run->start, BASE_BLOCK_ALIGNMENT); !err && at < run->end;
		     at += BASE_BLOCK_ALIGNMENT) {
			const struct base_block *block =
				(const void *)(image->buffer + run->offset + (at - run->start));

			if (is_base_block(block, at) &&
			    !marker_has_block_in(survey->marker, at, at + block->size) &&
			    allocator_is_loaded(&survey->heap->image.files, "jemalloc"))
				err = take_base_block(survey, block, at);
		}
	}
	return err;
}

/* Each of these two gives the stack of a bin, or an empty range if the bytes are no bin. */
static struct address_range new_bin_stack(const unsigned char *bytes)
{
	struct new_cache_bin bin;

	memcpy(&bin, bytes, sizeof(bin));
	if (!bin.head || (bin.head | bin.full | bin.empty | bin.low_water) % WORD)
		return (struct address_range){ 0 };
	return (struct address_range){ bin.head - (uint16_t)(bin.head - bin.full),
				       bin.head + (uint16_t)(bin.empty - bin.head) };
}

/* It tells only where its stack ends, so this takes the next bin's stack, which starts there. */
static struct address_range old_bin_stack(const unsigned char *bytes)
{
	struct old_cache_bin bins[2];
	uint64_t slots;

	memcpy(bins, bytes, sizeof(bins));
	slots = (bins[1].top - bins[0].top) / WORD;
	if ((bins[0].top | bins[1].top) % WORD || slots < MIN_OLD_SLOTS || slots > MAX_OLD_SLOTS ||
	    (uint32_t)bins[1].count > slots || bins[1].low_water < -1)
		return (struct address_range){ 0 };
	return (struct address_range){ bins[0].top, bins[1].top };
}

/* Returns the stacks of the bins at the start of the bytes, if enough of them adjoin. */
static struct address_range
adjoining_stacks(const unsigned char *bytes, size_t size,
		 struct address_range (*stack_of)(const unsigned char *), size_t *count)
{
	struct address_range all = { 0 };

	for (*count = 0; (*count + 2) * BIN_SIZE <= size; ++*count) {
		struct address_range stack = stack_of(bytes + *count * BIN_SIZE);

		if (stack.start >= stack.end || (*count && stack.start != all.end))
			break;
		all = (struct address_range){ *count ? all.start : stack.start, stack.end };
	}
	return *count >= MIN_BINS ? all : (struct address_range){ 0 };
}

/* Finds the next bins in an extent of the image, and moves its start past them. */
static bool next_cache(struct extent *extent, struct address_range *stacks)
{
	while (extent->start + MIN_BINS * BIN_SIZE <= extent->end) {
		size_t size = extent->end - extent->start, count, step;

		*stacks = adjoining_stacks(extent->bytes, size, new_bin_stack, &count);
		if (!stacks->end)
			*stacks = adjoining_stacks(extent->bytes, size, old_bin_stack, &count);
		step = stacks->end ? count * BIN_SIZE : WORD;
		extent->start += step;
		extent->bytes += step;
		if (stacks->end)
			return true;
	}
	return false;
}

static const struct address_range *find_around(const struct range_list *list,
					       struct address_range inner)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->ranges[i].start <= inner.start && inner.end <= list->ranges[i].end)
			return &list->ranges[i];
	}
	return NULL;
}

/* The stacks have an extent to themselves, unless they are small or are kept with the metadata. */
static void blank_thread_caches(struct jemalloc_survey *survey, struct address_range storage)
{
	struct address_range stacks;
	struct extent extent;

	while (memory_next(&survey->memory, &storage.start, storage.end, &extent)) {
		while (next_cache(&extent, &stacks)) {
			const struct address_range *own = find_around(&survey->untraced, stacks);

			if (marker_has_block_in(survey->marker, stacks.start, stacks.end) ||
			    !(own || find_around(&survey->active, stacks) ||
			      find_around(&survey->bases, stacks)))
				continue;
			if (own)
				stacks = *own;
			memory_image_blank(&survey->heap->image, stacks.start, stacks.end);
			survey->has_caches = true;
		}
	}
}

/*
 * A thread remembers the leaves that it has used, each after the first address that it covers. One
 * arena in some hundreds has its first block there.
 */
static void blank_leaf_keys(struct jemalloc_survey *survey, struct address_range storage)
{
	struct extent extent;

	while (memory_next(&survey->memory, &storage.start, storage.end, &extent)) {
		const uint64_t *word = (const void *)extent.bytes;

		for (uint64_t at = extent.start; at + 2 * WORD <= extent.end; at += WORD, word++) {
			struct address_range leaf = { word[1], word[1] + WORD };

			if (word[0] && word[0] % MIN_LEAF_SPAN == 0 && leaf.start < leaf.end &&
			    find_around(&survey->bases, leaf))
				memory_image_blank(&survey->heap->image, at, at + WORD);
		}
	}
}

/*
 * A cache from "tcache.create" has its bins in the extent of its stacks: before them until 5.2,
 * and after them since. Returns whether the extent starts as a cache does and has no such bins.
 */
static bool blank_explicit_cache(struct jemalloc_survey *survey, struct address_range range)
{
	struct address_range stacks;
	struct extent extent;
	uint64_t first = 0, at = range.start, end;

	memory_word(&survey->memory, range.start, &first);
	end = first == CACHE_START ? range.end : MIN(range.end, at + 2 * MIN_BINS * BIN_SIZE);
	while (memory_next(&survey->memory, &at, end, &extent)) {
		if (next_cache(&extent, &stacks) && range_holds(range, stacks.start) &&
		    stacks.end <= range.end) {
			memory_image_blank(&survey->heap->image, range.start, range.end);
			return false;
		}
	}
	return first == CACHE_START;
}

/* Returns whether a cache seems to be left whose bins we have not understood. */
static bool blank_caches(struct jemalloc_survey *survey)
{
	const struct memory_image *image = &survey->heap->image;
	bool is_any_left = false;

	for (size_t i = 0; i < image->thread_count; i++) {
		struct address_range storage = process_files_thread_locals(
			&survey->heap->image.files, image->threads[i].regs.thread_pointer);

		blank_thread_caches(survey, storage);
		blank_leaf_keys(survey, storage);
	}
	for (size_t i = 0; i < survey->untraced.count; i++)
		is_any_left |= blank_explicit_cache(survey, survey->untraced.ranges[i]);
	return is_any_left && !survey->has_caches;
}

/* Both lists are in order, and have no overlaps. */
static int subtract(struct range_list *result, const struct range_list *from,
		    const struct range_list *parts)
{
	size_t next = 0;

	for (size_t i = 0; i < from->count; i++) {
		for (struct address_range rest = from->ranges[i]; rest.start < rest.end;) {
			struct address_range part = { rest.end, rest.end };

			while (next < parts->count && parts->ranges[next].end <= rest.start)
				next++;
			if (next < parts->count && parts->ranges[next].start < rest.end)
				part = parts->ranges[next];
			if (rest.start < part.start &&
			    range_list_add(result, rest.start, part.start))
				return -ENOMEM;
			rest.start = part.end;
		}
	}
	return 0;
}

/* An uncertain block, which starts out reachable, may well have been freed. */
static size_t count_certain_blocks(const struct jemalloc_survey *survey,
				   const struct range_list *list)
{
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++) {
		const struct block *block =
			marker_block_before(survey->marker, list->ranges[i].end - 1);

		for (; block && block->address + block->size > list->ranges[i].start;
		     block = block > survey->heap->map.blocks ? block - 1 : NULL)
			count += block->reachability != REACHABLE;
	}
	return count;
}

/* The cache of a thread that has ended is among them. */
static int blank_free_extents(struct jemalloc_survey *survey)
{
	struct range_list extents = { 0 };
	int err = subtract(&extents, &survey->unused, &survey->active);
	size_t misplaced = err ? 0 : count_certain_blocks(survey, &extents);

	/* Each thread may be in a realloc() that has freed its block, and has not told us yet. */
	if (misplaced > survey->heap->image.thread_count)
		survey->heap->doubt = UNKNOWN_LAYOUT;
	for (size_t i = 0; !err && !misplaced && survey->retains && i < extents.count; i++)
		memory_image_blank(&survey->heap->image, extents.ranges[i].start,
				   extents.ranges[i].end);
	free(extents.ranges);
	return err;
}

int jemalloc_records_blank(struct process_heap *heap, const struct marker *marker,
			   bool has_foreign_blocks, bool *retains)
{
	struct jemalloc_survey survey = { heap, marker, memory_image_memory(&heap->image) };
	int err = find_base_blocks(&survey);

	if (!err && survey.bases.count) {
		range_list_merge(&survey.active);
		range_list_merge(&survey.unused);
		if (blank_caches(&survey) && count_certain_blocks(&survey, &survey.active))
			heap->doubt = UNKNOWN_LAYOUT;
		survey.retains &= !survey.has_unknown_base;
		err = blank_free_extents(&survey);
	}
	if (has_foreign_blocks && (!survey.bases.count || survey.has_unknown_base) &&
	    allocator_is_loaded(&heap->image.files, "jemalloc"))
		heap->doubt = UNKNOWN_LAYOUT;
	*retains = survey.retains;
	free(survey.active.ranges);
	free(survey.unused.ranges);
	free(survey.bases.ranges);
	free(survey.untraced.ranges);
	return err;
}
