// SPDX-License-Identifier: GPL-2.0
/* Finds `mp_`, which has malloc's settings, the start of the main heap and the mmapped totals. */
#include "glibc_malloc.h"

/* One source file defines both `mp_` and the main arena, so they are close to each other. */
#define MAX_DISTANCE (16 * KIB)
#define SMALL_TCACHE_BINS 64
#define MAX_TCACHE_BINS 76
#define MAX_TCACHE_BYTES (8 * MIB)
#define MIN_HUGE_PAGE (64 * KIB)
#define USUAL_TCACHE_COUNT 7

struct mmap_counts {
	uint32_t count, limit, peak, has_fixed_threshold;
};

/* This is the part of a `struct malloc_par` that the finder reads. */
struct raw_parameters {
	union {
		struct {
			uint64_t arena_test, arena_max;
			struct mmap_counts counts;
		} before_2_35;
		struct {
			uint64_t huge_page_size;
			uint32_t huge_page_flags;
			struct mmap_counts counts;
		} since_2_35;
	};
	uint64_t mapped_bytes, peak_mapped_bytes, sbrk_base;
	uint64_t tcache_bins, tcache_max_bytes, tcache_count;
};

static bool has_tcache_settings(const struct raw_parameters *raw)
{
	return raw->tcache_bins && raw->tcache_bins <= MAX_TCACHE_BINS &&
	       raw->tcache_count <= UINT16_MAX && raw->tcache_max_bytes <= MAX_TCACHE_BYTES &&
	       raw->tcache_max_bytes + CHUNK_ALIGNMENT >=
		       MIN(raw->tcache_bins, SMALL_TCACHE_BINS) * CHUNK_ALIGNMENT &&
	       (raw->tcache_bins >= SMALL_TCACHE_BINS ||
		raw->tcache_max_bytes <= raw->tcache_bins * CHUNK_ALIGNMENT + MIN_CHUNK);
}

/* Other globals can pass for settings, but they do not point to the first chunk of a heap. */
static bool starts_heap(const struct glibc_malloc *glibc, const struct malloc_arena *arena,
			uint64_t sbrk_base)
{
	struct malloc_chunk first = glibc_chunk(glibc, roundup(sbrk_base, CHUNK_ALIGNMENT));

	if (sbrk_base + arena->system_mem ==
	    arena->top + chunk_size(glibc_chunk(glibc, arena->top)))
		return true;
	return first.size_and_flags % CHUNK_ALIGNMENT == PREV_INUSE && !first.previous_size &&
	       chunk_size(first) >= MIN_CHUNK && chunk_size(first) <= arena->system_mem;
}

static bool decode(const struct glibc_malloc *glibc, const struct malloc_arena *arena,
		   const struct raw_parameters *raw, struct malloc_parameters *parameters)
{
	/* The older layout has a small number here that is never 0. */
	uint64_t huge = raw->since_2_35.huge_page_size;
	bool is_new = !huge || (huge >= MIN_HUGE_PAGE && powerof2(huge));
	struct mmap_counts counts = is_new ? raw->since_2_35.counts : raw->before_2_35.counts;

	if (!has_tcache_settings(raw) || counts.has_fixed_threshold > 1 ||
	    counts.count > counts.peak || raw->mapped_bytes > raw->peak_mapped_bytes ||
	    raw->mapped_bytes % CHUNK_ALIGNMENT || raw->mapped_bytes / MIN_PAGE < counts.count)
		return false;
	if (arena->top && !starts_heap(glibc, arena, raw->sbrk_base))
		return false;
	if (!arena->top && (raw->sbrk_base || !counts.peak || counts.peak > counts.limit ||
			    raw->peak_mapped_bytes < MIN_PAGE))
		return false;
	*parameters = (struct malloc_parameters){
		.is_found = true,
		.mapped_count = counts.count,
		.mapped_bytes = raw->mapped_bytes,
		.sbrk_base = raw->sbrk_base,
		.huge_page_size = is_new ? huge : 0,
		.tcache_count = raw->tcache_count,
	};
	return true;
}

struct address_range glibc_read_parameters(struct glibc_malloc *glibc,
					   const struct malloc_arena *arena,
					   struct address_range globals,
					   struct malloc_parameters *parameters)
{
	struct raw_parameters raw;

	for (uint64_t distance = 0; distance < MAX_DISTANCE; distance += WORD) {
		uint64_t places[] = { arena->record.start - sizeof(raw) - distance,
				      arena->record.end + distance };

		for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
			if (range_holds(globals, places[i]) &&
			    memory_image_read(glibc->image, places[i], &raw, sizeof(raw)) &&
			    decode(glibc, arena, &raw, parameters))
				return (struct address_range){ places[i], places[i] + sizeof(raw) };
		}
	}
	*parameters = (struct malloc_parameters){ .tcache_count = USUAL_TCACHE_COUNT };
	return (struct address_range){ 0 };
}
