// SPDX-License-Identifier: GPL-2.0
/* Combines counts, suppressions, warnings, slab caches, and the accounts of memory. */
#include "combine_run.h"

#include <errno.h>
#include <string.h>

#include "census/kernel_sum.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/str.h"

static int64_t wrapping_sum(int64_t a, int64_t b, int64_t sign)
{
	return (int64_t)((uint64_t)a + (uint64_t)b * (uint64_t)sign);
}

static void add_counts(struct counts *sum, const struct counts *part)
{
	sum->allocations += part->allocations;
	sum->freed += part->freed;
	sum->replaced += part->replaced;
	sum->evicted += part->evicted;
	sum->ended += part->ended;
	sum->live += part->live;
	sum->frees += part->frees;
	sum->unmatched_frees += part->unmatched_frees;
	sum->lost_allocations += part->lost_allocations;
	sum->lost_frees += part->lost_frees;
}

/* Makes room for all that the profiles list. */
static int reserve_lists(struct profile *result, const struct profile *const *profiles,
			 size_t count)
{
	size_t suppressed = 0, only = 0, caches = 0, endings = 0;

	for (size_t i = 0; i < count; i++) {
		suppressed += profiles[i]->suppressed_count;
		only += profiles[i]->only_count;
		caches += profiles[i]->cache_count;
		endings += profiles[i]->ending_count;
	}
	result->suppressed = arena_alloc(result->arena, suppressed, sizeof(*result->suppressed));
	result->only = arena_alloc(result->arena, only, sizeof(*result->only));
	result->caches = arena_alloc(result->arena, caches, sizeof(*result->caches));
	if (endings)
		result->endings = arena_alloc(result->arena, endings, sizeof(*result->endings));
	if (endings && !result->endings)
		return -ENOMEM;
	return result->suppressed && result->only && result->caches ? 0 : -ENOMEM;
}

/* profile_suppress() adds up the entries of one pattern. */
static int add_suppressed(struct profile *result, const struct profile *profile)
{
	for (size_t i = 0; i < profile->suppressed_count; i++) {
		struct suppressed *entry = &result->suppressed[result->suppressed_count++];

		*entry = profile->suppressed[i];
		entry->pattern = arena_string(result->arena, entry->pattern);
		if (!entry->pattern)
			return -ENOMEM;
	}
	return 0;
}

static int add_only(struct profile *result, struct hashmap *by_pattern,
		    const struct profile *profile)
{
	for (size_t i = 0; i < profile->only_count; i++) {
		const struct selection *part = &profile->only[i];
		struct selection *sum = hashmap_get(by_pattern, hash_text(part->pattern));

		if (!sum) {
			sum = &result->only[result->only_count++];
			sum->pattern = arena_string(result->arena, part->pattern);
			if (!sum->pattern || hashmap_put(by_pattern, hash_text(part->pattern), sum))
				return -ENOMEM;
		}
		sum->matched |= part->matched;
	}
	return 0;
}

/* The `earlier` of two moments of one run moves the start of each change up to that moment. */
static int add_caches(struct profile *result, struct hashmap *by_name,
		      const struct profile *profile, bool earlier)
{
	for (size_t i = 0; i < profile->cache_count; i++) {
		const struct cache_change *part = &profile->caches[i];
		struct cache_change *sum = hashmap_get(by_name, hash_text(part->name));

		if (earlier) {
			if (sum)
				sum->before = part->after;
			continue;
		}
		if (!sum) {
			sum = &result->caches[result->cache_count++];
			sum->name = arena_string(result->arena, part->name);
			if (!sum->name || hashmap_put(by_name, hash_text(part->name), sum))
				return -ENOMEM;
		}
		sum->reclaimable = part->reclaimable;
		sum->before = wrapping_sum(sum->before, part->before, 1);
		sum->after = wrapping_sum(sum->after, part->after, 1);
	}
	return 0;
}

static int add_warnings(struct profile *result, const struct profile *profile)
{
	int err = 0;

	for (size_t i = 0; !err && i < profile->warning_count; i++)
		err = profile_add_warning(result, profile->warnings[i]);
	return err;
}

static bool lists_program(const struct profile *profile, const char *path)
{
	for (size_t i = 0; i < profile->left_out_count; i++) {
		if (!strcmp(profile->left_out[i].path, path))
			return true;
	}
	return false;
}

static int add_left_out(struct profile *result, const struct profile *profile)
{
	struct left_out_program *all;

	if (!profile->left_out_count)
		return 0;
	all = arena_alloc(result->arena, result->left_out_count + profile->left_out_count,
			  sizeof(*all));
	if (!all)
		return -ENOMEM;
	for (size_t i = 0; i < result->left_out_count; i++)
		all[i] = result->left_out[i];
	result->left_out = all;
	for (size_t i = 0; i < profile->left_out_count; i++) {
		struct left_out_program program = profile->left_out[i];

		if (lists_program(result, program.path))
			continue;
		program.path = arena_string(result->arena, program.path);
		if (!program.path)
			return -ENOMEM;
		all[result->left_out_count++] = program;
	}
	return 0;
}

static void add_endings(struct profile *result, const struct profile *profile)
{
	for (size_t i = 0; i < profile->ending_count; i++)
		result->endings[result->ending_count++] = profile->endings[i];
}

static void add_memory(struct profile *result, const struct profile *profile, int64_t sign)
{
	for (size_t part = 0; part < MEMORY_PARTS; part++)
		result->memory[part] =
			wrapping_sum(result->memory[part], profile->memory[part], sign);
}

/* The part that is named is that of the profile which has grown most so far. */
static void add_untraced(struct untraced_growth *sum, const struct untraced_growth *part)
{
	if (part->bytes > sum->bytes)
		sum->part = part->part;
	sum->bytes = wrapping_sum(sum->bytes, part->bytes, 1);
	sum->per_hour = wrapping_sum(sum->per_hour, part->per_hour, 1);
	sum->span = MAX(sum->span, part->span);
}

static int add_census(struct profile *result, const struct profile *profile, int64_t sign)
{
	const struct census_account *part = &profile->census;
	struct census_account *sum = &result->census;

	if (!profile_is_census(profile) || origin_is_kernel_census(&profile->origin))
		return 0;
	for (size_t i = 0; i < CENSUS_PARTS; i++)
		sum->parts[i] = wrapping_sum(sum->parts[i], part->parts[i], sign);
	sum->blocks = wrapping_sum(sum->blocks, part->blocks, sign);
	sum->bytes = wrapping_sum(sum->bytes, part->bytes, sign);
	sum->allocated = wrapping_sum(sum->allocated, part->allocated, sign);
	sum->is_estimate |= part->is_estimate;
	sum->has_other_allocator |= part->has_other_allocator || !part->allocator;
	sum->is_interpreter |= part->is_interpreter;
	sum->is_of_core |= part->is_of_core;
	/* A core has no pages of files, so they would all seem to have come or gone. */
	if (sum->is_of_core)
		sum->parts[CENSUS_FILES] = 0;
	if (!part->allocator || str_equal(sum->allocator, part->allocator))
		return 0;
	sum->allocator = sum->allocator ? "several allocators" :
					  arena_string(result->arena, part->allocator);
	return sum->allocator ? 0 : -ENOMEM;
}

int combine_run_sum(struct profile *result, struct profile *const *profiles, size_t count)
{
	struct hashmap only = { 0 }, caches = { 0 };
	int err = reserve_lists(result, (const struct profile *const *)profiles, count);

	if (!err)
		err = kernel_accounts_combine(result, (const struct profile *const *)profiles,
					      count);
	for (size_t i = 0; !err && i < count; i++) {
		add_counts(&result->counts, &profiles[i]->counts);
		add_endings(result, profiles[i]);
		add_memory(result, profiles[i], 1);
		add_untraced(&result->untraced, &profiles[i]->untraced);
		if (add_suppressed(result, profiles[i]) || add_warnings(result, profiles[i]) ||
		    add_left_out(result, profiles[i]) || add_only(result, &only, profiles[i]) ||
		    add_census(result, profiles[i], 1) ||
		    add_caches(result, &caches, profiles[i], false))
			err = -ENOMEM;
	}
	hashmap_clear(&only, NULL);
	hashmap_clear(&caches, NULL);
	return err;
}

static struct side side_of(const struct profile *profile)
{
	const struct origin *origin = &profile->origin;

	return (struct side){
		.host = origin->host,
		.target = origin->target,
		.wall_time = origin->wall_offset ? profile_wall_time(profile) : 0,
		.pid = profile->census.pid,
	};
}

/* Caches and the memory account tell of changes since the start, so both must share that. */
static bool is_one_run(const struct profile *a, const struct profile *b)
{
	return a->origin.wall_offset && a->origin.wall_offset == b->origin.wall_offset &&
	       a->origin.started == b->origin.started;
}

int combine_run_difference(struct profile *result, const struct profile *before,
			   const struct profile *after)
{
	struct hashmap only = { 0 }, caches = { 0 };
	bool failed =
		reserve_lists(result, &after, 1) || add_only(result, &only, after) ||
		add_warnings(result, after) || add_warnings(result, before) ||
		add_left_out(result, after) || add_census(result, after, 1) ||
		add_census(result, before, -1) ||
		kernel_accounts_combine(result, (const struct profile *[]){ after, before }, 2);

	if (!failed)
		add_endings(result, after);
	result->census.pid = after->census.pid;
	result->counts = after->counts;
	if (after->untraced.bytes > before->untraced.bytes) {
		result->untraced = after->untraced;
		result->untraced.bytes =
			wrapping_sum(after->untraced.bytes, before->untraced.bytes, -1);
	}
	result->before = side_of(before);
	result->after = side_of(after);
	if (!failed && is_one_run(before, after)) {
		add_memory(result, after, 1);
		add_memory(result, before, -1);
		failed = add_caches(result, &caches, after, false) ||
			 add_caches(result, &caches, before, true);
	}
	hashmap_clear(&only, NULL);
	hashmap_clear(&caches, NULL);
	return failed ? -ENOMEM : 0;
}
