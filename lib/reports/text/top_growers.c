// SPDX-License-Identifier: GPL-2.0
/* The top growers, one to a line, so that a log of many intervals can be read and searched. */
#include "reports/top_growers.h"

#include <errno.h>
#include <stdlib.h>

#include "reports/account.h"
#include "reports/wording.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define DEFAULT_TOP 10
#define SHOWN_CALLS 4

static int64_t rate_of(const struct profile *profile, const struct row *row)
{
	return profile_weight(profile, row->evidence.per_hour);
}

/* Equal rates keep the profile's order. */
static int compare_rates(const void *left, const void *right, void *profile)
{
	const struct row *const *a = left, *const *b = right;

	return COMPARE(rate_of(profile, *b), rate_of(profile, *a)) ?: COMPARE(*a, *b);
}

static void print_grower(const struct profile *profile, const struct row *row,
			 const struct view *view, FILE *out)
{
	struct call call = stack_owner(row->stack, &view->owners);
	struct label buffer;

	fprintf(out, "    +%s, %s%s: ",
		wording_rate(profile, row->evidence.per_hour, row->evidence.span, FOR_SCRIPTS).text,
		wording_tally(profile, row->live).text,
		row->uncertainty ? " (possibly freed)" : "");
	str_print(out, call.frame ? call_name(&call, &buffer) : "[unknown]");
	for (int shown = 1; call.frame && shown < SHOWN_CALLS && call_next(&call); shown++) {
		fputs(" < ", out);
		str_print(out, call_name(&call, &buffer));
	}
	fputc('\n', out);
}

static void print_space(const struct profile *profile, const struct space_total *space, bool named,
			const struct view *view, const struct row **growers, FILE *out)
{
	uint64_t top = view->top ? view->top : DEFAULT_TOP;
	size_t count = 0;

	for (size_t i = 0; i < space->row_count; i++) {
		if (space->rows[i].verdicts & VERDICT_GROWING)
			growers[count++] = &space->rows[i];
	}
	qsort_r(growers, count, sizeof(*growers), compare_rates, (void *)profile);
	fprintf(out, "TOP GROWERS: %s; ", wording_space(profile, space, named).text);
	if (count)
		fprintf(out, "%zu stack%s growing\n", count, count == 1 ? " is" : "s are");
	else
		fputs("nothing is growing\n", out);
	for (size_t i = 0; i < MIN(count, top); i++)
		print_grower(profile, growers[i], view, out);
}

int report_growers(const struct profile *profile, const struct view *view, FILE *out)
{
	const struct row **growers = calloc(profile->row_count + 1, sizeof(*growers));
	struct totals totals = profile_totals(profile);
	struct account account = account_make(profile);

	if (!growers)
		return -ENOMEM;
	fprintf(out, "%s \n", units_date(profile_wall_time(profile)).text);
	for (size_t i = 0; i < totals.count; i++)
		print_space(profile, &totals.spaces[i], totals.count > 1, view, growers, out);
	if (account.growth.text[0])
		fprintf(out, "GROWING, IN NO STACK: %s, mostly %s\n", account.growth.text,
			account.growing_part.text.text);
	fputc('\n', out);
	free(growers);
	return 0;
}
