/*
 * One page that works offline. This file writes the data, and assets/page.js builds the page from
 * it. Text from outside stands only in JSON strings. Frames go by name, with no addresses, so that
 * the page can be attached to a bug.
 */
#include <errno.h>
#include <inttypes.h>

#include "analysis/allocators.h"
#include "assets.h"
#include "escape.h"
#include "flame.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"
#include "version.h"
#include "view.h"
#include "wording.h"

#define CHARTED_STACKS 8 /* in each space */

struct html_page {
	const struct profile *profile;
	const struct view *view;
	struct totals totals;
	struct string_table calls;
	FILE *out;
};

/* Leaves the member out if there is no text. */
static void print_member(FILE *out, const char *name, const char *text)
{
	if (!text || !*text)
		return;
	fprintf(out, ",\"%s\":", name);
	escape_print_json(out, text);
}

static void print_facts(const struct html_page *page)
{
	const struct profile *profile = page->profile;
	const struct origin *origin = &profile->origin;
	struct wording date = { "" }, span = { "" };
	const char *writer = "perf-prof " VERSION;
	const char *facts[] = { origin->tool, origin->target, origin->host,
				date.text,    span.text,      writer };

	if (origin->wall_offset)
		wording_add(&date, "%.19s",
			    units_date(profile->time + (uint64_t)origin->wall_offset).text);
	if (origin->traits & ORIGIN_TIMES && !profile->difference &&
	    profile->time > origin->started)
		wording_add(&span, "watched for %s",
			    units_time(profile->time - origin->started).text);
	fputs(",\"facts\":[", page->out);
	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		fputs(i ? "," : "", page->out);
		escape_print_json(page->out, facts[i]);
	}
	fputc(']', page->out);
}

static void print_totals(const struct html_page *page)
{
	const struct profile *profile = page->profile;
	FILE *out = page->out;

	fputs(",\"spaces\":[", out);
	for (size_t i = 0; i < page->totals.count; i++) {
		const struct space_total *space = &page->totals.spaces[i];

		fprintf(out, "%s{\"name\":\"%s\"", i ? "," : "", space_traits[space->kind].name);
		print_member(out, "weight", wording_each(profile, space->certain, 0).text);
		print_member(out, "tally", wording_live(profile, space->certain).text);
		if (!tally_empty(space->uncertain))
			print_member(out, "uncertain",
				     wording_each(profile, space->uncertain, 0).text);
		fputc('}', out);
	}
	fputc(']', out);
}

static void print_limits(const struct html_page *page)
{
	const struct profile *profile = page->profile;
	struct caveats caveats = wording_caveats(profile);
	FILE *out = page->out;

	fputs(",\"caveats\":[", out);
	for (size_t i = 0; i < caveats.count; i++)
		fprintf(out, "%s\"%s\"", i ? "," : "", caveats.items[i].text);
	fputs("],\"suppressed\":[", out);
	for (size_t i = 0; i < profile->suppressed_count; i++) {
		const struct suppressed *entry = &profile->suppressed[i];

		fprintf(out, "%s{\"builtIn\":%d", i ? "," : "", entry->built_in);
		print_member(out, "pattern", entry->pattern);
		print_member(out, "tally", wording_live(profile, entry->matched).text);
		fputc('}', out);
	}
	fputc(']', out);
}

/* A call is known by its line, or by its frame where it has none. */
static uint32_t number_call(struct string_table *calls, const struct call *call)
{
	return string_table_pointer(calls, call->line ? (const void *)call->line : call->frame);
}

static void print_call(FILE *out, const struct call *call)
{
	struct label buffer;

	fputs("{\"name\":", out);
	escape_print_json(out, call_name(call, &buffer));
	print_member(out, "library", frame_library(call->frame));
	if (call->line && call->line->file) {
		print_member(out, "file", call->line->file);
		fprintf(out, ",\"line\":%" PRIu32, call->line->number);
	}
	fputs(call->inlined ? ",\"inlined\":1}" : "}", out);
}

static bool is_shown(const struct row *row)
{
	return !tally_empty(row->live) || !tally_empty(row->before);
}

/* Each call once, in the order that gives it its number. */
static void print_calls(struct html_page *page)
{
	fputs(",\n\"calls\":[", page->out);
	for (size_t i = 0; i < page->profile->row_count; i++) {
		const struct row *row = &page->profile->rows[i];

		for (struct call call = { row->stack }; is_shown(row) && call_next(&call);) {
			size_t known = page->calls.listed.count;

			if (number_call(&page->calls, &call) < known)
				continue;
			fputs(known ? ",\n" : "", page->out);
			print_call(page->out, &call);
		}
	}
	fputc(']', page->out);
}

static void print_stack(struct html_page *page, const struct stack *stack)
{
	struct call owner = stack_owner(stack, &page->view->allocators);
	size_t index = 0, owner_index = 0;

	fputs(",\"calls\":[", page->out);
	for (struct call call = { stack }; call_next(&call); index++) {
		if (call.frame_index == owner.frame_index && call.line_index == owner.line_index)
			owner_index = index;
		fprintf(page->out, "%s%" PRIu32, index ? "," : "",
			number_call(&page->calls, &call));
	}
	fprintf(page->out, "],\"owner\":%zu", owner_index);
}

static void print_comm_totals(FILE *out, const struct profile *profile, const struct row *row)
{
	for (size_t i = 0; i < row->comm_total_count; i++) {
		const struct comm_total *comm_total = &row->comm_totals[i];

		fputs(i ? ",\"" : ",\"comms\":[\"", out);
		escape_print(out, SYNTAX_JSON, comm_total->comm ? comm_total->comm : "<...>");
		fprintf(out, " (%s)\"%s", wording_each(profile, comm_total->live, 0).text,
			i + 1 < row->comm_total_count ? "" : "]");
	}
}

static void print_row(struct html_page *page, const struct row *row, bool charted)
{
	const struct profile *profile = page->profile;
	bool growing = row_has_verdict(profile, row) && row->verdicts & VERDICT_GROWING;
	FILE *out = page->out;

	fprintf(out,
		"{\"space\":\"%s\",\"bytes\":%" PRId64 ",\"objects\":%" PRId64
		",\"before\":%" PRId64 ",\"rate\":%" PRId64,
		space_traits[row->stack->space].name, row->live.bytes, row->live.objects,
		profile_weight(profile, row->before),
		growing ? profile_weight(profile, row->evidence.per_hour) : 0);
	if (row_has_verdict(profile, row)) {
		print_member(out, "verdict", verdict_name(row_verdict(row)));
		print_member(out, "evidence", wording_evidence(profile, row).text);
	}
	print_member(out, "reason", wording_uncertainty(row->uncertainty, &row->evidence).text);
	print_member(out, "note", wording_detail(row->stack->detail));
	print_comm_totals(out, profile, row);
	print_stack(page, row->stack);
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

static void print_rows(struct html_page *page)
{
	const struct profile *profile = page->profile;
	struct chart charts[SPACE_KINDS] = { 0 };
	const char *separator = "";

	fputs(",\n\"rows\":[", page->out);
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (!is_shown(row))
			continue;
		fputs(separator, page->out);
		separator = ",\n";
		print_row(page, row,
			  profile->origin.traits & ORIGIN_SIZES &&
				  chart_admit(&charts[row->stack->space], row));
	}
	fputc(']', page->out);
}

static void print_data(struct html_page *page, const struct flame *flame)
{
	const struct profile *profile = page->profile;

	fprintf(page->out, "{\"sizes\":%d,\"counts\":%d,\"difference\":%d,\"step\":%g",
		!!(profile->origin.traits & ORIGIN_SIZES),
		!!(profile->origin.traits & ORIGIN_COUNTS), profile->difference,
		(double)profile->series_step / SECOND);
	print_member(page->out, "title", wording_title(profile).text);
	print_member(page->out, "legend", flame_legend(profile));
	print_facts(page);
	print_totals(page);
	print_limits(page);
	print_calls(page);
	print_rows(page);
	fputs(",\n\"flame\":", page->out);
	flame_print_data(flame, page->out);
	fputc('}', page->out);
}

int report_html(const struct profile *profile, const struct view *view, FILE *out)
{
	struct html_page page = { profile, view, profile_totals(profile), .out = out };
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
		print_data(&page, &flame);
		fprintf(out, "\n</script>\n<script>\n%s\n%s</script>\n</body>\n</html>\n",
			asset_flame_script, asset_page_script);
		err = page.calls.failed ? -ENOMEM : 0;
	}
	string_table_release(&page.calls);
	flame_release(&flame);
	return err;
}
