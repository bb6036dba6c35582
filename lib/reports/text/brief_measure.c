// SPDX-License-Identifier: GPL-2.0
/* The brief style under --measure: the lines of code that allocate most, on one screen. */
#include "brief_measure.h"

#include <stdlib.h>

#include "brief_finding.h"
#include "model/measured.h"
#include "util/base.h"
#include "util/units.h"

#define DEFAULT_TOP 8
#define MAX_TARGET 60 /* columns */

/* It does not matter here whether the kernel can reclaim an object. */
static int by_measure(const void *left, const void *right, void *profile)
{
	const struct finding *a = left, *b = right;
	int order = COMPARE(measured_rank(profile, b->live), measured_rank(profile, a->live));

	return order ? order : COMPARE(a->row, b->row);
}

static void print_heading(struct screen *screen, const struct profile *profile,
			  const struct totals *totals, const struct view *view)
{
	const char *target = profile->origin.target;
	struct wording moment = wording_moment(profile);

	for (size_t i = 0; i < totals->count; i++)
		screen_printf(screen, "%s%s", i ? "; " : "",
			      wording_space(profile, &totals->spaces[i], totals->count > 1).text);
	if (target) {
		screen_printf(screen, " in ");
		screen_put(screen, screen_width(target) > MAX_TARGET ? path_base(target) : target,
			   MAX_TARGET);
	}
	if (moment.text[0])
		screen_printf(screen, ", as counted %s", moment.text);
	else if (profile_watched(profile))
		screen_printf(screen, ", watched for %s",
			      units_time(profile_watched(profile)).text);
	screen_line(screen, "%s", wording_gate_remark(view->gate));
	if (profile->difference) {
		screen_line(screen, "before: %s", wording_side(profile, false).text);
		screen_line(screen, "after:  %s", wording_side(profile, true).text);
	}
	for (size_t i = 0; i < profile->ending_count; i++) {
		if (!ending_is_success(&profile->endings[i])) {
			screen_line(screen, "%s.", wording_ending(&profile->endings[i]).text);
			break;
		}
	}
}

static void print_rest(struct screen *screen, const struct profile *profile,
		       const struct totals *totals, const struct findings *findings, size_t shown)
{
	for (size_t i = 0; i < totals->count; i++) {
		struct space_total rest = { totals->spaces[i].kind };
		int64_t places = 0;

		for (size_t j = shown; j < findings->count; j++) {
			if (findings->items[j].row->stack->space != rest.kind)
				continue;
			tally_add(&rest.certain, findings->items[j].live);
			places++;
		}
		if (places)
			screen_line(screen, "%s from %s; --top %zu shows all.",
				    wording_space(profile, &rest, totals->count > 1).text,
				    wording_count(places, "more place").text, findings->count);
	}
}

static void print_limits(struct screen *screen, const struct profile *profile)
{
	struct caveats caveats = wording_limits(profile);
	struct tally hidden = { 0 };

	for (size_t i = 0; i < profile->suppressed_count; i++)
		tally_add(&hidden, profile->suppressed[i].matched);
	if (!tally_empty(hidden))
		screen_line(screen, "NOTE: --suppress has left out %s",
			    wording_rounded(profile, hidden).text);
	for (size_t i = 0; i < caveats.count; i++)
		screen_line(screen, "NOTE: %s", caveats.items[i].text);
}

int report_brief_measure(const struct profile *profile, const struct view *view, FILE *out)
{
	struct note_context notes = note_context_make(profile, view, FOR_PEOPLE);
	struct totals totals = profile_totals(profile);
	struct screen screen = { out, view->colour };
	struct findings findings;
	int err = findings_make(&findings, profile, NULL, &view->owners);
	size_t shown = MIN(view->top ? view->top : DEFAULT_TOP, findings.count);

	if (!err) {
		if (findings.count)
			qsort_r(findings.items, findings.count, sizeof(*findings.items), by_measure,
				(void *)profile);
		print_heading(&screen, profile, &totals, view);
		err = brief_findings_print(&screen, &notes, &findings, shown, totals.count > 1);
	}
	if (!err) {
		if (shown)
			screen_end_line(&screen);
		else
			screen_line(&screen, "%s", wording_nothing_live(profile));
		print_rest(&screen, profile, &totals, &findings, shown);
		print_limits(&screen, profile);
	}
	findings_release(&findings);
	return err;
}
