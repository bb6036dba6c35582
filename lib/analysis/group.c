// SPDX-License-Identifier: GPL-2.0
/* Makes one group for each row or part of one, sorts them by name, and merges equal ones. */
#include "group.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "model/measured.h"
#include "util/array.h"
#include "util/base.h"

#define UNKNOWN "[unknown]"

static int add(struct groups *groups, const char *name, const char *library, struct tally live,
	       const struct row *row)
{
	struct group group = { .library = library, .live = live, .largest = row };

	group.name = stack_table_string(groups->strings, name ? name : UNKNOWN, SIZE_MAX);
	if (row->verdicts & VERDICT_GROWING)
		group.per_hour = row->evidence.per_hour;
	return group.name ? ARRAY_PUSH(groups->items, groups->count, groups->capacity, group) :
			    -ENOMEM;
}

static int add_comm_totals(struct groups *groups, const struct row *row)
{
	struct tally rest = row->live;

	for (size_t i = 0; i < row->comm_total_count; i++) {
		if (add(groups, row->comm_totals[i].comm, NULL, row->comm_totals[i].live, row))
			return -ENOMEM;
		tally_subtract(&rest, row->comm_totals[i].live);
	}
	return add(groups, NULL, NULL, rest, row);
}

static int add_processes(struct groups *groups, const struct row *row)
{
	struct tally rest = row->live;

	for (size_t i = 0; i < row->process_count; i++) {
		const struct process_total *process = &row->processes[i];

		if (add(groups, process->arguments, NULL, process->live, row))
			return -ENOMEM;
		groups->items[groups->count - 1].pid = process->pid;
		groups->items[groups->count - 1].ended = process->ended;
		tally_subtract(&rest, process->live);
	}
	return add(groups, NULL, NULL, rest, row);
}

static int add_row(struct groups *groups, const struct row *row, enum grouping by,
		   const struct owner_rules *rules)
{
	struct label buffer;
	struct call owner;

	if (by == BY_COMM)
		return add_comm_totals(groups, row);
	if (by == BY_PROCESS)
		return add_processes(groups, row);
	owner = stack_owner(row->stack, rules);
	if (!owner.frame)
		return add(groups, NULL, NULL, row->live, row);
	if (by == BY_LIBRARY)
		return add(groups, frame_library(owner.frame), NULL, row->live, row);
	return add(groups, call_name(&owner, &buffer), frame_library(owner.frame), row->live, row);
}

static int compare_names(const struct group *a, const struct group *b)
{
	if (a->pid != b->pid)
		return COMPARE(a->pid, b->pid);
	return strcmp(a->name, b->name) ?: name_compare(a->library, b->library);
}

static int compare_weights(const struct group *a, const struct group *b,
			   const struct profile *profile)
{
	if (profile->measure)
		return COMPARE(measured_rank(profile, b->live), measured_rank(profile, a->live));
	return COMPARE(profile_weight(profile, b->live), profile_weight(profile, a->live));
}

static int by_name(const void *left, const void *right, void *profile)
{
	const struct group *a = left, *b = right;
	int order = compare_names(a, b);

	if (!order)
		order = compare_weights(a, b, profile);
	return order ? order : COMPARE(a->largest, b->largest);
}

static int by_weight(const void *left, const void *right, void *profile)
{
	return compare_weights(left, right, profile) ?: compare_names(left, right);
}

static void merge_equal(struct groups *groups)
{
	size_t kept = 0;

	for (size_t i = 0; i < groups->count;) {
		struct group sum = groups->items[i];

		while (++i < groups->count && !compare_names(&sum, &groups->items[i])) {
			tally_add(&sum.live, groups->items[i].live);
			tally_add(&sum.per_hour, groups->items[i].per_hour);
		}
		if (!tally_empty(sum.live))
			groups->items[kept++] = sum;
	}
	groups->count = kept;
}

int groups_make(struct groups *groups, const struct profile *profile,
		const struct space_total *space, enum grouping by, const struct owner_rules *rules)
{
	*groups = (struct groups){ .strings = stack_table_new(0) };
	if (!groups->strings)
		return -ENOMEM;
	for (size_t i = 0; i < space->certain_rows; i++) {
		const struct row *row = &space->rows[i];

		if (!tally_empty(row->live) && add_row(groups, row, by, rules))
			return -ENOMEM;
	}
	if (!groups->count)
		return 0;
	qsort_r(groups->items, groups->count, sizeof(*groups->items), by_name, (void *)profile);
	merge_equal(groups);
	qsort_r(groups->items, groups->count, sizeof(*groups->items), by_weight, (void *)profile);
	return 0;
}

void groups_release(struct groups *groups)
{
	free(groups->items);
	stack_table_free(groups->strings);
	*groups = (struct groups){ 0 };
}
