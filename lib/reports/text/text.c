// SPDX-License-Identifier: GPL-2.0
/*
 * The text report. Scripts read it, so the shape of its lines is fixed: a heading in the first
 * column, then "    word: " notes, then frames.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "brief_measure.h"
#include "model/totals.h"
#include "reports/frame.h"
#include "reports/measure_wording.h"
#include "reports/notes.h"
#include "reports/view.h"
#include "reports/wording.h"
#include "screen.h"
#include "unexplained.h"
#include "util/clock.h"
#include "util/str.h"
#include "util/units.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define PLAIN "\033[m"

struct text_page {
	const struct profile *profile;
	const struct view *view;
	FILE *out;
	struct note_context notes;
};

static const char *colour_code(const struct text_page *page, const char *code)
{
	return page->view->colour ? code : "";
}

static void print_preamble(const struct text_page *page)
{
	const struct profile *profile = page->profile;
	struct wording moment = wording_moment(profile);

	if (profile->origin.traits & ORIGIN_STATS_HEADING && !profile->difference) {
		if (profile->origin.wall_offset)
			fprintf(page->out, "%s \n", units_date(profile_wall_time(profile)).text);
		fprintf(page->out, "KMEMLEAK STATS:\nTOTAL alloc %" PRIu64 " free %" PRIu64 "\n\n",
			profile->counts.allocations, profile->counts.frees);
	}
	/* The time is given to the nanosecond, since a peak may be gone by the next event. */
	if (moment.text[0] && profile->moment != MOMENT_TIME &&
	    profile->origin.traits & ORIGIN_TIMES && profile->time >= profile->origin.started)
		wording_add(&moment, " (--at %" PRIu64 "ns)",
			    profile->time - profile->origin.started);
	if (moment.text[0])
		fprintf(page->out, "%s %s:\n\n", profile->measure ? "As counted" : "What was live",
			moment.text);
}

static int print_object(const struct text_page *page, const struct object *object)
{
	const struct origin *origin = &page->profile->origin;
	char *text = NULL;
	size_t length;
	FILE *line;
	int err;

	if (!origin->print_payload || !object->payload) {
		str_print(page->out, object->comm ? object->comm->name : "<...>");
		fprintf(page->out,
			" %" PRIu32 " %" PRIu64 ".%06" PRIu64 ": ptr=0x%" PRIx64 " size=%" PRIu64
			"\n",
			object->tid, object->time / SECOND, object->time % SECOND / MICROSECOND,
			object->address, object->size);
		return 0;
	}
	/* A payload holds names that the traced programs chose. */
	line = open_memstream(&text, &length);
	if (!line)
		return -ENOMEM;
	origin->print_payload(origin->context, object->payload, object->payload_size, line);
	err = fclose(line) ? -ENOMEM : 0;
	if (!err)
		str_print(page->out, text);
	fputc('\n', page->out);
	free(text);
	return err;
}

static bool is_listed(const struct object *object, enum space_kind kind, bool certain)
{
	return object->stack->space == kind && !object->uncertainty == certain;
}

static int print_objects(const struct text_page *page, enum space_kind kind, bool certain)
{
	const struct profile *profile = page->profile;
	size_t count = 0, shown = 0;

	for (size_t i = 0; i < profile->object_count; i++)
		count += is_listed(&profile->objects[i], kind, certain);
	if (!count)
		return 0;
	fprintf(page->out, "%s REPORT: %zu\n", certain ? "KMEMLEAK" : "UNCERTAIN", count);
	for (size_t i = 0; i < profile->object_count; i++) {
		const struct object *object = &profile->objects[i];

		if (!is_listed(object, kind, certain))
			continue;
		if (page->view->top && shown == page->view->top) {
			fprintf(page->out, "... and %zu younger objects\n", count - shown);
			break;
		}
		shown++;
		if (print_object(page, object))
			return -ENOMEM;
		if (!certain)
			fprintf(page->out, "    reason: %s\n",
				wording_uncertainty(object->uncertainty, NULL).text);
		if (object->stack->detail != STACK_SITE_ONLY)
			stack_print(page->out, object->stack, !profile_has_old_layout(profile));
	}
	fputc('\n', page->out);
	return 0;
}

static void print_comm_totals(const struct text_page *page, const struct row *row)
{
	fputs("    comms:", page->out);
	for (size_t i = 0; i < row->comm_total_count; i++) {
		const struct comm_total *comm_total = &row->comm_totals[i];

		fputc(' ', page->out);
		str_print(page->out, comm_total->comm ? comm_total->comm : "<...>");
		fprintf(page->out, "(%" PRId64 "/%" PRId64 ")", comm_total->live.bytes,
			comm_total->live.objects);
	}
	fputc('\n', page->out);
}

/* Most of what a census lists is no leak. */
static const char *census_opening(const struct row *row)
{
	if (row->evidence.excuse)
		return "Perhaps lost:";
	if (row->verdicts & VERDICT_UNREACHABLE)
		return "Leak of";
	return row->verdicts ? "Held:" : "Not judged:";
}

static void print_heading(const struct text_page *page, const struct row *row)
{
	/*
	 * The first index tells whether it is a difference, and the second whether the row is
	 * uncertain.
	 */
	static const char *const openings[2][2] = {
		{ "Leak of", "Possibly freed:" },
		{ "Change of", "Uncertain change of" },
	};
	const struct profile *profile = page->profile;
	const char *opening = openings[profile->difference][row->uncertainty != UNCERTAINTY_NONE];
	bool is_census = profile_is_census(profile);
	struct tally after = row->before;

	if (page->view->style == STYLE_SIZE_COUNT) {
		fprintf(page->out, "size:  %" PRId64 "  count:  %" PRId64 "\n", row->live.bytes,
			row->live.objects);
		return;
	}
	if (is_census && !profile->difference)
		opening = census_opening(row);
	if (profile->measure && !profile->difference)
		opening = "Total of";
	fprintf(page->out, "%s%s %s %s:%s\n", colour_code(page, BOLD), opening,
		wording_live(profile, row->live).text,
		is_census ? "on this path" : "allocated from", colour_code(page, PLAIN));
	tally_add(&after, row->live);
	if (profile->difference)
		fprintf(page->out, "    before: %s\n    after: %s\n",
			wording_tally(profile, row->before).text,
			wording_tally(profile, after).text);
	if (row_has_verdict(profile, row))
		fprintf(page->out, "    verdict: %s%s%s, %s\n",
			colour_code(page, row_verdict(row) == VERDICT_RETAINED ? "" : RED),
			verdict_name(row_verdict(row)), colour_code(page, PLAIN),
			wording_evidence(profile, row, FOR_SCRIPTS).text);
}

static void print_notes(const struct text_page *page, const struct row *row)
{
	struct notes notes = notes_of(&page->notes, row);

	for (size_t i = 0; i < notes.count; i++) {
		fprintf(page->out, "    %s: ", notes.items[i].label);
		str_print(page->out, notes.items[i].text.text);
		fputc('\n', page->out);
	}
}

/* The layouts of other tools get nothing that their scripts do not know. */
static bool has_own_layout(const struct text_page *page)
{
	return !profile_has_old_layout(page->profile) && page->view->style == STYLE_LEAK;
}

static void print_row(const struct text_page *page, const struct row *row)
{
	const struct profile *profile = page->profile;
	const char *detail = wording_detail(row->stack->detail);
	FILE *out = page->out;

	print_heading(page, row);
	if (row->uncertainty)
		fprintf(out, "    reason: %s\n",
			wording_uncertainty(row->uncertainty, &row->evidence).text);
	if (has_own_layout(page))
		print_notes(page, row);
	if (page->view->copies)
		fprintf(out, "    each: %s per copy (count %" PRIu64 ")\n",
			wording_each(profile, row->live, page->view->copies).text,
			page->view->copies);
	if (page->view->comms && row->comm_total_count)
		print_comm_totals(page, row);
	if (detail)
		fprintf(out, "    note: %s\n", detail);
	else if (!row->stack->depth)
		fputs("    note: the stack is unknown\n", out);
	stack_print(out, row->stack, !profile_has_old_layout(profile));
	fputc('\n', out);
}

/* `uncertainties` has a bit for each enum uncertainty to show. */
static void print_rows(const struct text_page *page, const struct space_total *space,
		       const char *title, uint32_t uncertainties)
{
	struct tally rest = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < space->row_count; i++) {
		const struct row *row = &space->rows[i];

		if (tally_empty(row->live) || !(uncertainties & 1U << row->uncertainty))
			continue;
		if (!count++ && title)
			fprintf(page->out, "%s REPORT:\n", title);
		if (page->view->top && count > page->view->top)
			tally_add(&rest, row->live);
		else
			print_row(page, row);
	}
	if (page->view->top && count > page->view->top)
		fprintf(page->out, "... and %s from %" PRIu64 " more %s\n\n",
			wording_live(page->profile, rest).text, count - page->view->top,
			profile_is_census(page->profile) ? "paths" : "stacks");
}

static void print_total(const struct text_page *page, const struct space_total *space)
{
	const struct profile *profile = page->profile;
	const char *state = profile->difference ? "in all" : "live";

	fprintf(page->out, "%s %s", wording_live(profile, space->certain).text,
		profile->measure ? measure_words_of(profile)->after_tally : state);
	if (!tally_empty(space->uncertain))
		fprintf(page->out, ", and %s possibly freed",
			wording_live(profile, space->uncertain).text);
	fputc('\n', page->out);
}

static int print_space(const struct text_page *page, const struct space_total *space)
{
	const struct profile *profile = page->profile;
	const struct view *view = page->view;
	const uint32_t certain = 1U << UNCERTAINTY_NONE;
	const char *whole = profile_is_census(profile) ? "CENSUS" : "LEAKED BYTES";
	const char *title = profile->difference ? "DIFFERENCE" : whole;
	bool listed = view->list_objects && profile->object_count;

	if (profile->measure && !profile->difference)
		title = measure_words_of(profile)->report;
	if (view->by != BY_STACK)
		return report_groups(profile, space, view, page->out);
	if (listed &&
	    (print_objects(page, space->kind, true) || print_objects(page, space->kind, false)))
		return -ENOMEM;
	if (listed && !(profile->origin.traits & (ORIGIN_SIZES | ORIGIN_VERDICTS))) {
		/* Evicted rows have no objects left to list. */
		print_rows(page, space, "UNCERTAIN", 1U << UNCERTAINTY_EVICTED);
		return 0;
	}
	print_rows(page, space, view->style == STYLE_SIZE_COUNT ? NULL : title, certain);
	print_rows(page, space, "UNCERTAIN", ~certain);
	return 0;
}

static void print_suppressed(const struct text_page *page)
{
	const struct profile *profile = page->profile;

	if (profile->suppressed_count)
		fputs("SUPPRESSED:\n", page->out);
	for (size_t i = 0; i < profile->suppressed_count; i++) {
		const struct suppressed *entry = &profile->suppressed[i];

		fprintf(page->out, "  %s  %s", wording_live(profile, entry->matched).text,
			entry->built_in ? "built in: " : "leak:");
		str_print(page->out, entry->pattern);
		fputc('\n', page->out);
	}
}

static void print_left_out(const struct text_page *page)
{
	const struct profile *profile = page->profile;

	if (profile->left_out_count)
		fputs("LEFT OUT:\n", page->out);
	for (size_t i = 0; i < profile->left_out_count; i++) {
		fputs(profile->left_out[i].reason == LEFT_OUT_SKIPPED ? "  skipped: " :
									"  system tool: ",
		      page->out);
		str_print(page->out, profile->left_out[i].path);
		fputc('\n', page->out);
	}
}

/* A report with no blocks must not hide that the target was large before we came. */
static int print_unexplained(const struct text_page *page, bool has_blocks)
{
	struct unexplained unexplained;
	int err = unexplained_make(&unexplained, page->profile);

	if (!err)
		unexplained_print(&unexplained, page->out);
	if (!err && !has_blocks && !unexplained.account.unexplained &&
	    unexplained.account.before.text[0])
		fprintf(page->out, "NOTE: %s\n", unexplained.account.before.text);
	unexplained_release(&unexplained);
	return err;
}

/* Under --by cache, slabinfo has something to tell even where nothing is live. */
static bool has_content(const struct text_page *page, const struct space_total *space)
{
	return rows_have_live(space->rows, space->row_count) ||
	       (page->view->by == BY_CACHE && page->profile->cache_count &&
		space->kind == space_of_caches(&page->profile->origin));
}

int report_text(const struct profile *profile, const struct view *view, FILE *out)
{
	const struct text_page page = { profile, view, out,
					note_context_make(profile, view, FOR_SCRIPTS) };
	struct caveats caveats = wording_caveats(profile);
	struct totals totals = profile_totals(profile);
	bool anything = false;

	if (view->style == STYLE_BRIEF && profile_is_census(profile))
		return report_census(profile, view, out);
	if (view->style == STYLE_BRIEF && profile->measure)
		return report_brief_measure(profile, view, out);
	if (view->style == STYLE_BRIEF)
		return report_brief(profile, view, out);
	print_preamble(&page);
	for (size_t i = 0; i < totals.count; i++) {
		const struct space_total *space = &totals.spaces[i];

		if (totals.count > 1) {
			fprintf(out, "SPACE %s: ", space_traits[space->kind].name);
			print_total(&page, space);
			fputc('\n', out);
		}
		if (!has_content(&page, space))
			continue;
		anything = true;
		if (print_space(&page, space))
			return -ENOMEM;
		if (view->by != BY_STACK && i + 1 < totals.count)
			fputc('\n', out);
	}
	if (!anything) {
		fprintf(out, "%s\n", wording_nothing_live(profile));
	} else if (totals.count == 1 && view->by == BY_STACK && view->style == STYLE_LEAK &&
		   (profile->difference || !profile_has_old_layout(profile))) {
		fputs("SUMMARY: ", out);
		print_total(&page, &totals.spaces[0]);
	}
	if (has_own_layout(&page) && print_unexplained(&page, anything))
		return -ENOMEM;
	print_suppressed(&page);
	print_left_out(&page);
	for (size_t i = 0; i < caveats.count; i++) {
		fputs("NOTE: ", out);
		str_print(out, caveats.items[i].text);
		fputc('\n', out);
	}
	/* A trace has given its warnings on stderr as it ran. */
	if (profile_is_census(profile))
		screen_put_warnings(&(struct screen){ out }, profile->warnings,
				    profile->warning_count);
	return 0;
}
