// SPDX-License-Identifier: GPL-2.0
/*
 * One page that works offline. This file writes the data, and assets/page.js builds the page from
 * it. Text from outside stands only in JSON strings. The rows add to the stacks of flame_data.c.
 */
#include <inttypes.h>

#include "analysis/caches.h"
#include "flame.h"
#include "html_tables.h"
#include "reports/account.h"
#include "reports/assets.h"
#include "reports/escape.h"
#include "reports/measure_wording.h"
#include "reports/notes.h"
#include "reports/view.h"
#include "reports/wording.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"
#include "version.h"

#define CHARTED_STACKS 8 /* in each space */

struct html_page {
	const struct profile *profile;
	const struct view *view;
	struct totals totals;
	struct note_context notes;
	FILE *out;
};

static void print_facts(const struct html_page *page)
{
	const struct profile *profile = page->profile;
	const struct origin *origin = &profile->origin;
	struct wording date = { "" }, span = { "" };
	const char *writer = "perf-prof " VERSION;
	const char *facts[] = { origin->tool, origin->target, origin->host,
				date.text,    span.text,      writer };

	if (origin->wall_offset)
		wording_add(&date, "%.19s", units_date(profile_wall_time(profile)).text);
	if (profile_watched(profile) && !profile->difference)
		wording_add(&span, "watched for %s", units_time(profile_watched(profile)).text);
	fputs(",\"facts\":[", page->out);
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		fputs(i ? "," : "", page->out);
		escape_print_json(page->out, facts[i]);
	}
	fputc(']', page->out);
	if (!profile->difference)
		return;
	fputs(",\"compared\":{\"before\":", page->out);
	escape_print_json(page->out, wording_side(profile, false).text);
	escape_print_member(page->out, "after", wording_side(profile, true).text);
	fputc('}', page->out);
}

static void print_totals(const struct html_page *page)
{
	const struct profile *profile = page->profile;
	FILE *out = page->out;

	fputs(",\"spaces\":[", out);
	for (size_t i = 0; i < page->totals.count; i++) {
		const struct space_total *space = &page->totals.spaces[i];

		fprintf(out, "%s{\"name\":\"%s\"", i ? "," : "", space_traits[space->kind].name);
		escape_print_member(out, "weight", wording_each(profile, space->certain, 0).text);
		escape_print_member(out, "tally", wording_live(profile, space->certain).text);
		if (!tally_empty(space->uncertain))
			escape_print_member(out, "uncertain",
					    wording_each(profile, space->uncertain, 0).text);
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_limits(const struct html_page *page)
{
	const struct profile *profile = page->profile;
	struct caveats caveats = wording_caveats(profile);
	struct account account = account_make(profile);
	FILE *out = page->out;

	if (account.unexplained)
		wording_add(&caveats.items[caveats.count++], "%s%s%s", account.heading.text,
			    account.growth.text[0] ? "; growing, in no stack: " : "",
			    account.growth.text);
	fputs(",\"caveats\":[", out);
	for (size_t i = 0; i < caveats.count; i++) {
		fputs(i ? "," : "", out);
		escape_print_json(out, caveats.items[i].text);
	}
	fputs("],\"warnings\":[", out);
	for (size_t i = 0; i < profile->warning_count; i++) {
		fputs(i ? ",\"" : "\"", out);
		escape_print_lines(out, SYNTAX_JSON, profile->warnings[i]);
		fputc('"', out);
	}
	fputs("],\"suppressed\":[", out);
	for (size_t i = 0; i < profile->suppressed_count; i++) {
		const struct suppressed *entry = &profile->suppressed[i];

		fprintf(out, "%s{\"builtIn\":%d", i ? "," : "", entry->built_in);
		escape_print_member(out, "pattern", entry->pattern);
		escape_print_member(out, "tally", wording_live(profile, entry->matched).text);
		fputc('}', out);
	}
	fputc(']', out);
}

/* Prints which of the stack's calls is its owner. */
static void print_owner(const struct html_page *page, const struct stack *stack)
{
	struct call owner = stack_owner(stack, &page->view->owners), call = { stack };
	size_t index = 0;

	while (!profile_is_census(page->profile) && call_next(&call) && !call_equal(&call, &owner))
		index++;
	fprintf(page->out, ",\"owner\":%zu", index);
}

static void print_notes(const struct html_page *page, const struct row *row)
{
	struct notes notes = notes_of(&page->notes, row);

	fputs(",\"notes\":{", page->out);
	for (size_t i = 0; i < notes.count; i++) {
		fprintf(page->out, "%s\"%s\":", i ? "," : "", notes.items[i].label);
		escape_print_json(page->out, notes.items[i].text.text);
	}
	fputc('}', page->out);
}

static void print_churn(const struct profile *profile, const struct churn *churn, FILE *out)
{
	uint32_t measures = profile->origin.measures;
	bool is_unfreed = !churn->lifetime.freed && churn->lifetime.unfreed;

	if (measures & measure_bit(MEASURE_ALLOCATIONS))
		fprintf(out, ",\"allocations\":%" PRId64, churn->allocated.objects);
	if (measures & measure_bit(MEASURE_ALLOCATED))
		fprintf(out, ",\"allocated\":%" PRId64, churn->allocated.bytes);
	if (measures & measure_bit(MEASURE_TEMPORARY))
		fprintf(out, ",\"temporary\":%" PRId64, churn->temporary.objects);
	/* The table sorts by this number. */
	fprintf(out, ",\"lifetime\":%" PRIu64, is_unfreed ? UINT64_MAX : churn->lifetime.median);
	escape_print_member(out, "lived", wording_median(&churn->lifetime).text);
}

static void print_row(const struct html_page *page, const struct row *row, bool charted)
{
	const struct profile *profile = page->profile;
	bool growing = row_has_verdict(profile, row) && row->verdicts & VERDICT_GROWING;
	FILE *out = page->out;

	fprintf(out, "{\"bytes\":%" PRId64 ",\"objects\":%" PRId64 ",\"rate\":%" PRId64,
		row->live.bytes, row->live.objects,
		growing ? profile_weight(profile, row->evidence.per_hour) : 0);
	if (row_has_verdict(profile, row)) {
		escape_print_member(out, "verdict", verdict_name(row_verdict(row)));
		escape_print_member(out, "evidence",
				    wording_evidence(profile, row, FOR_PEOPLE).text);
	}
	escape_print_member(out, "reason",
			    wording_uncertainty(row->uncertainty, &row->evidence).text);
	if (growing)
		escape_print_member(out, "growth",
				    wording_rate(profile, row->evidence.per_hour,
						 row->evidence.span, FOR_PEOPLE)
					    .text);
	if (row->evidence.offset.bytes)
		fprintf(out, ",\"offset\":%" PRId64, row->evidence.offset.bytes);
	if (profile->measure)
		print_churn(profile, &row->churn, out);
	else if (row_is_reclaimable(row))
		fputs(",\"minor\":1", out);
	fputs(row->stack->reclaimable ? ",\"reclaimable\":1" : "", out);
	print_notes(page, row);
	print_owner(page, row->stack);
	for (size_t i = 0; charted && i < profile->series_length; i++)
		fprintf(out, "%s%" PRId64 "%s", i ? "," : ",\"series\":[", row->series[i],
			i + 1 < profile->series_length ? "" : "]");
	fputc('}', out);
}

/* The stacks of one space that have a line in its chart. A stack may have several rows. */
struct chart {
	const struct stack *stacks[CHARTED_STACKS];
	size_t count;
};

static bool chart_admit(struct chart *chart, const struct row *row)
{
	if (!row->series || row->uncertainty || chart->count == CHARTED_STACKS)
		return false;
	for (size_t i = 0; i < chart->count; i++) {
		if (chart->stacks[i] == row->stack)
			return false;
	}
	chart->stacks[chart->count++] = row->stack;
	return true;
}

static void print_rows(const struct html_page *page)
{
	const struct profile *profile = page->profile;
	struct chart charts[SPACE_KINDS] = { 0 };
	const char *separator = "";

	fputs(",\n\"rows\":[", page->out);
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (!flame_lists(row))
			continue;
		fputs(separator, page->out);
		separator = ",\n";
		print_row(page, row,
			  profile->origin.traits & ORIGIN_SIZES &&
				  chart_admit(&charts[row->stack->space], row));
	}
	fputc(']', page->out);
}

static int print_data(const struct html_page *page, struct flame *flame)
{
	const struct profile *profile = page->profile;
	struct wording title = wording_title(profile);
	int err;

	fprintf(page->out, "{\"sizes\":%d,\"counts\":%d,\"difference\":%d,\"step\":%g",
		!!(profile->origin.traits & ORIGIN_SIZES),
		!!(profile->origin.traits & ORIGIN_COUNTS), profile->difference,
		(double)profile->series_step / SECOND);
	fputs(profile_is_census(profile) ? ",\"census\":1" : "", page->out);
	fputs(profile->measure ? ",\"measure\":1" : "", page->out);
	wording_add(&title, "%s", wording_gate_remark(page->view->gate));
	escape_print_member(page->out, "title", title.text);
	escape_print_member(page->out, "legend", flame_legend(profile));
	print_facts(page);
	print_totals(page);
	print_limits(page);
	print_rows(page);
	fputs(",\n\"flame\":", page->out);
	err = flame_print_data(flame, &page->view->owners, page->out);
	fputs(",\n\"tables\":", page->out);
	if (!err)
		err = html_tables_print(profile, &page->view->owners, page->out);
	fputc('}', page->out);
	return err;
}

int report_html(const struct profile *profile, const struct view *view, FILE *out)
{
	struct html_page page = { profile, view, profile_totals(profile),
				  note_context_make(profile, view, FOR_PEOPLE), .out = out };
	struct flame flame;
	int err = flame_make(&flame, profile);

	if (!err) {
		fprintf(out,
			"<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
			"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
			"style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
			"<meta name=\"viewport\" content=\"width=device-width\">\n"
			"<title>%s - perf-prof</title>\n<style>\n%s%s</style>\n</head>\n<body>\n%s"
			"<script type=\"application/json\" id=\"data\">\n",
			wording_title(profile).text, asset_page_style, asset_flame_style,
			asset_page_body);
		err = print_data(&page, &flame);
		fprintf(out,
			"\n</script>\n<script>\n%s\n%s\n%s\n%s\n%s</script>\n</body>\n</html>\n",
			asset_search_script, asset_flame_script, asset_chart_script,
			asset_table_script, asset_page_script);
	}
	flame_release(&flame);
	return err;
}
