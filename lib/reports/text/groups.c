// SPDX-License-Identifier: GPL-2.0
/* The text of --by. Every figure in a list is for one copy. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/caches.h"
#include "model/calls.h"
#include "reports/view.h"
#include "reports/wording.h"
#include "util/str.h"

#define WEIGHT_COLUMNS 14
#define COUNT_COLUMNS 20 /* with the word "allocations" */
#define EXAMPLE_CALLS 8

static const struct {
	const char *title;
	size_t top;
} lists[] = {
	[BY_OWNER] = { "owner", 16 }, [BY_LIBRARY] = { "library", 10 },
	[BY_COMM] = { "comm", 16 },   [BY_PROCESS] = { "process", 16 },
	[BY_CACHE] = { "cache", 16 },
};

static int weight_columns(const struct profile *profile)
{
	if (profile->measure == MEASURE_TEMPORARY)
		return COUNT_COLUMNS + (int)strlen(" temporary");
	return profile->measure == MEASURE_ALLOCATIONS ? COUNT_COLUMNS : WEIGHT_COLUMNS;
}

/* The example starts at the allocator, unless that would leave no room for the owner's callers. */
static void print_example(const struct stack *stack, const struct owner_rules *rules, int columns,
			  FILE *out)
{
	struct call call = { stack }, owner = stack_owner(stack, rules);
	struct label buffer;
	int inside = 0, shown = 0;

	if (!stack->depth)
		return;
	fprintf(out, "%*s  e.g. ", columns, "");
	while (call_next(&call) && !call_equal(&call, &owner))
		inside++;
	if (inside > EXAMPLE_CALLS / 2) {
		fprintf(out, "[%d frames] < ", inside);
	} else {
		call = (struct call){ stack };
		call_next(&call);
	}
	do {
		fputs(shown ? " < " : "", out);
		str_print(out, call_name(&call, &buffer));
	} while (++shown < EXAMPLE_CALLS && call_next(&call));
	fputc('\n', out);
}

static int print_list(const struct profile *profile, const struct space_total *space,
		      const struct view *view, enum grouping by, FILE *out)
{
	size_t top = view->top ? view->top : lists[by].top;
	struct tally rest = { 0 };
	struct groups groups;
	int err = groups_make(&groups, profile, space, by, &view->owners);

	fprintf(out, "by %s:\n", lists[by].title);
	for (size_t i = 0; !err && i < groups.count; i++) {
		const struct group *group = &groups.items[i];

		if (i >= top) {
			tally_add(&rest, group->live);
			continue;
		}
		fprintf(out, "%*s  ", weight_columns(profile),
			wording_each(profile, group->live, view->copies).text);
		if (group->library) {
			str_print(out, group->library);
			fputs(": ", out);
		}
		if (group->pid)
			fprintf(out, "pid %" PRIu32 "%s: ", group->pid,
				group->ended ? " (ended)" : "");
		str_print(out, group->name);
		fputc('\n', out);
		if (by == BY_OWNER)
			print_example(group->largest->stack, &view->owners, weight_columns(profile),
				      out);
	}
	if (!err && groups.count > top)
		fprintf(out, "%*s  (%zu more)\n", weight_columns(profile),
			wording_each(profile, rest, view->copies).text, groups.count - top);
	groups_release(&groups);
	return err;
}

static int print_caches(const struct profile *profile, const struct view *view, FILE *out)
{
	size_t top = view->top ? view->top : lists[BY_CACHE].top;
	struct cache_totals caches;
	struct tally rest = { 0 };
	int err = cache_totals_make(&caches, profile);

	fprintf(out, "by cache:\n%*s%*s\n", weight_columns(profile), "traced", WEIGHT_COLUMNS,
		"slabinfo");
	for (size_t i = 0; !err && i < caches.count; i++) {
		const struct cache_total *cache = &caches.items[i];

		if (i >= top) {
			tally_add(&rest, cache->live);
			continue;
		}
		fprintf(out, "%*s%*s  ", weight_columns(profile),
			wording_each(profile, cache->live, view->copies).text, WEIGHT_COLUMNS,
			cache->change ? wording_change(cache_growth(cache->change)).text : "-");
		str_print(out, cache->name ?: "[unknown]");
		if (cache->name)
			fputs(cache->reclaimable ? ", reclaimable" : ", unreclaimable", out);
		fputc('\n', out);
	}
	if (!err && caches.count > top)
		fprintf(out, "%*s%*s  (%zu more)\n", weight_columns(profile),
			wording_each(profile, rest, view->copies).text, WEIGHT_COLUMNS, "",
			caches.count - top);
	free(caches.items);
	return err;
}

int report_groups(const struct profile *profile, const struct space_total *space,
		  const struct view *view, FILE *out)
{
	const char *whole = profile->measure ? "total" : "net retained";
	int err = 0;

	fprintf(out, "%s: %s", profile->difference ? "net change" : whole,
		wording_each(profile, space->certain, 0).text);
	if (view->copies)
		fprintf(out, " = %s per copy (count %" PRIu64 ")",
			wording_each(profile, space->certain, view->copies).text, view->copies);
	fputc('\n', out);
	if (!tally_empty(space->uncertain))
		fprintf(out, "possibly freed, and not counted: %s\n",
			wording_each(profile, space->uncertain, 0).text);
	if (view->by == BY_CACHE)
		return space->kind == space_of_caches(&profile->origin) ?
			       print_caches(profile, view, out) :
			       0;
	if (view->by == BY_OWNER)
		err = print_list(profile, space, view, BY_LIBRARY, out);
	return err ? err : print_list(profile, space, view, view->by, out);
}
