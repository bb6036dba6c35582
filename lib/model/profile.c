// SPDX-License-Identifier: GPL-2.0
/* The life of a profile, and the order of its rows. */
#include "profile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "calls.h"
#include "measured.h"
#include "totals.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "vfs_caches.h"

struct profile *profile_new(const struct origin *origin)
{
	struct profile *profile = calloc(1, sizeof(*profile));

	if (!profile)
		return NULL;
	profile->origin = *origin;
	profile->arena = arena_new();
	if (profile->arena)
		return profile;
	free(profile);
	return NULL;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	free(profile->rows);
	free(profile->objects);
	arena_free(profile->arena);
	free(profile);
}

struct row *profile_add_row(struct profile *profile, const struct stack *stack)
{
	struct row *row = ARRAY_APPEND(profile->rows, profile->row_count, profile->row_capacity);

	if (row)
		*row = (struct row){ .stack = stack };
	return row;
}

int profile_add_warning(struct profile *profile, const char *text)
{
	const char *copy;

	for (size_t i = 0; i < profile->warning_count; i++) {
		if (!strcmp(profile->warnings[i], text))
			return 0;
	}
	if (profile->warning_count == MAX_WARNINGS_KEPT)
		return 0;
	copy = arena_string(profile->arena, text);
	if (!copy)
		return -ENOMEM;
	profile->warnings[profile->warning_count++] = copy;
	return 0;
}

int profile_add_missing(struct profile *profile, enum missing_reason reason, const char *text)
{
	profile->missing |= missing_bit(reason);
	return text ? profile_add_warning(profile, text) : 0;
}

uint64_t profile_compared_span(const struct profile *difference)
{
	const struct side *before = &difference->before, *after = &difference->after;

	if (!before->wall_time || after->wall_time <= before->wall_time ||
	    (before->pid && after->pid && before->pid != after->pid) ||
	    (before->host && after->host && strcmp(before->host, after->host) != 0))
		return 0;
	return after->wall_time - before->wall_time;
}

static int64_t per_hour(int64_t change, uint64_t span)
{
	const double most = (double)(INT64_MAX / 2);
	double rate = (double)change * (double)HOUR / (double)span;

	return (int64_t)MAX(-most, MIN(rate, most));
}

struct tally tally_per_hour(struct tally change, uint64_t span)
{
	return (struct tally){ per_hour(change.bytes, span), per_hour(change.objects, span) };
}

int kernel_user_compare(const void *left, const void *right)
{
	const struct kernel_user *a = left, *b = right;

	return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : strcmp(a->name, b->name);
}

int tally_compare(struct tally a, struct tally b)
{
	return a.bytes != b.bytes ? COMPARE(a.bytes, b.bytes) : COMPARE(a.objects, b.objects);
}

void churn_add(struct churn *sum, const struct churn *part)
{
	tally_add(&sum->allocated, part->allocated);
	tally_add(&sum->temporary, part->temporary);
	if (part->lifetime.freed > sum->lifetime.freed)
		sum->lifetime.median = part->lifetime.median;
	sum->lifetime.freed += part->lifetime.freed;
	sum->lifetime.unfreed += part->lifetime.unfreed;
}

int comm_total_compare(const void *left, const void *right)
{
	const struct comm_total *a = left, *b = right;

	return tally_compare(b->live, a->live) ?: strcmp(a->comm, b->comm);
}

int process_total_compare(const void *left, const void *right)
{
	const struct process_total *a = left, *b = right;

	return tally_compare(b->live, a->live) ?: COMPARE(a->pid, b->pid);
}

int profile_set_holder(struct profile *profile, struct row *row, const struct holder *holder)
{
	row->holder = *holder;
	if (!holder->step_count)
		return 0;
	row->holder.steps = arena_copy(profile->arena, holder->steps,
				       holder->step_count * sizeof(*holder->steps));
	return row->holder.steps ? 0 : -ENOMEM;
}

/* By names rather than ids, so that a replay sorts as the live run did. */
static int compare_frames(const struct frame *a, const struct frame *b)
{
	int order = name_compare(frame_function(a), frame_function(b));

	if (!order)
		order = name_compare(a->module ? a->module->path : NULL,
				     b->module ? b->module->path : NULL);
	if (!order)
		order = COMPARE(a->offset, b->offset);
	if (!order)
		order = COMPARE(a->displacement, b->displacement);
	return order ? order : COMPARE(a->address, b->address);
}

static int compare_stacks(const struct stack *a, const struct stack *b)
{
	for (uint32_t i = 0; i < a->depth && i < b->depth; i++) {
		int order = a->frames[i] == b->frames[i] ?
				    0 :
				    compare_frames(a->frames[i], b->frames[i]);

		if (order)
			return order;
	}
	if (a->depth != b->depth)
		return COMPARE(a->depth, b->depth);
	return COMPARE(a->detail, b->detail) ?: name_compare(a->cache, b->cache);
}

/* A difference ranks by growth alone. What the kernel can reclaim comes last, unless it is lost. */
static uint32_t rank(const struct profile *profile, const struct row *row)
{
	if (profile->difference || !(profile->origin.traits & ORIGIN_VERDICTS))
		return 0;
	return row_is_reclaimable(row) ? row_verdict(row) :
					 (row_verdict(row) + 1U) * VERDICT_UNREACHABLE;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct profile *profile = context;
	const struct row *a = left, *b = right;
	int order = COMPARE(a->stack->space, b->stack->space);

	if (!order)
		order = COMPARE(a->uncertainty != UNCERTAINTY_NONE,
				b->uncertainty != UNCERTAINTY_NONE);
	if (!order)
		order = COMPARE(rank(profile, b), rank(profile, a));
	if (!order)
		order = COMPARE(measured_rank(profile, b->live), measured_rank(profile, a->live));
	if (!order)
		order = COMPARE(profile_net_weight(profile, b), profile_net_weight(profile, a));
	if (!order)
		order = COMPARE(b->live.objects, a->live.objects);
	if (!order)
		order = compare_stacks(a->stack, b->stack);
	return order ? order : COMPARE(a->uncertainty, b->uncertainty);
}

void profile_finish(struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct holder *holder = &profile->rows[i].holder;

		stack_name(profile->rows[i].stack);
		profile->rows[i].with_inode = stack_fills_vfs_caches(profile->rows[i].stack);
		for (size_t j = 0; j < holder->step_count; j++) {
			if (holder->steps[j].stack)
				stack_name(holder->steps[j].stack);
		}
	}
	for (size_t i = 0; i < profile->object_count; i++)
		stack_name(profile->objects[i].stack);
	if (profile->row_count)
		qsort_r(profile->rows, profile->row_count, sizeof(*profile->rows), compare_rows,
			profile);
}
