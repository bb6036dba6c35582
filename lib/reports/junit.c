// SPDX-License-Identifier: GPL-2.0
/*
 * The gate as JUnit XML. Each program is a case. One failure has all of its stacks that failed the
 * gate, since Jenkins shows no second one. What belongs to no known program goes to a case that is
 * named after the target.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/census/holdings.h"
#include "analysis/short_name.h"
#include "escape.h"
#include "notes.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

#define MAX_NAME 300

/* What one program has of one row. With no row, it only says that the program ran. */
struct junit_entry {
	const char *program;
	const struct row *row;
	struct tally live;
};

struct junit {
	const struct profile *profile; /* the one that was judged */
	const struct judgement *gate; /* or NULL */
	struct note_context notes;
	const char *target;
	struct junit_entry *entries; /* by program, and then in the order of the rows */
	size_t count, capacity;
	FILE *out;
};

static int add_entry(struct junit *junit, const char *program, const struct row *row,
		     struct tally live)
{
	struct junit_entry entry = { program && *program ? program : junit->target, row, live };

	return ARRAY_PUSH(junit->entries, junit->count, junit->capacity, entry);
}

static int add_row(struct junit *junit, const struct row *row, bool blamed)
{
	struct tally rest = row->live;

	for (size_t i = 0; i < row->process_count; i++) {
		const struct process_total *process = &row->processes[i];

		if (add_entry(junit, process->arguments, blamed ? row : NULL, process->live))
			return -ENOMEM;
		tally_subtract(&rest, process->live);
	}
	return blamed && (rest.bytes > 0 || rest.objects > 0) ? add_entry(junit, NULL, row, rest) :
								0;
}

static int compare_entries(const void *left, const void *right)
{
	const struct junit_entry *a = left, *b = right;

	return strcmp(a->program, b->program) ?: COMPARE((uintptr_t)a->row, (uintptr_t)b->row);
}

static int collect(struct junit *junit, const struct profile *run)
{
	const struct profile *profile = junit->profile;
	const struct tally none = { 0 };
	size_t kept = 0;
	int err = 0;

	for (size_t i = 0; !err && i < run->program_count; i++)
		err = add_entry(junit, run->programs[i], NULL, none);
	for (size_t i = 0; !err && i < profile->row_count; i++)
		err = add_row(junit, &profile->rows[i],
			      junit->gate && judgement_blames(junit->gate, &profile->rows[i]));
	if (!err && !junit->count)
		err = add_entry(junit, NULL, NULL, none);
	if (err)
		return err;
	qsort(junit->entries, junit->count, sizeof(*junit->entries), compare_entries);
	for (size_t i = 0; i < junit->count; i++) {
		if (kept && !compare_entries(&junit->entries[kept - 1], &junit->entries[i]))
			tally_add(&junit->entries[kept - 1].live, junit->entries[i].live);
		else
			junit->entries[kept++] = junit->entries[i];
	}
	junit->count = kept;
	return 0;
}

static void print_call(FILE *out, const struct call *call, const char *name)
{
	escape_print(out, SYNTAX_XML, name);
	if (call->line && call->line->file) {
		fputs(" at ", out);
		escape_print(out, SYNTAX_XML, call->line->file);
		fprintf(out, ":%" PRIu32, call->line->number);
	} else if (frame_library(call->frame)) {
		fputs(" in ", out);
		escape_print(out, SYNTAX_XML, frame_library(call->frame));
	}
}

static const char *verdict_of(const struct junit *junit, const struct row *row)
{
	return row_has_verdict(junit->profile, row) ? verdict_name(row_verdict(row)) : "live";
}

static void print_headline(const struct junit *junit, const struct junit_entry *entry)
{
	const struct profile *profile = junit->profile;
	const struct row *row = entry->row;
	struct call owner = stack_owner(row->stack, &junit->notes.view->owners);
	struct label made_up, shortened;
	FILE *out = junit->out;

	fprintf(out, "%s: %s", verdict_of(junit, row), wording_live(profile, entry->live).text);
	if (profile_is_census(profile)) {
		fputs(": ", out);
		escape_print_clipped(out, SYNTAX_XML, holder_path_name(row->stack, 0), MAX_NAME);
		fputs(" under ", out);
		escape_print_clipped(out, SYNTAX_XML, holder_path_root(row->stack), MAX_NAME);
	} else if (owner.frame) {
		fputs(" from ", out);
		print_call(out, &owner, short_name(call_name(&owner, &made_up), true, &shortened));
	}
}

static void print_stack(const struct junit *junit, const struct junit_entry *entry)
{
	const struct row *row = entry->row;
	struct notes notes = notes_of(&junit->notes, row);
	struct label made_up;
	FILE *out = junit->out;

	print_headline(junit, entry);
	fputc('\n', out);
	if (row_has_verdict(junit->profile, row))
		fprintf(out, "%s\n", wording_evidence(junit->profile, row, FOR_PEOPLE).text);
	for (size_t i = 0; i < notes.count; i++) {
		fprintf(out, "%s: ", notes.items[i].label);
		escape_print(out, SYNTAX_XML, notes.items[i].text.text);
		fputc('\n', out);
	}
	for (struct call call = { row->stack }; call_next(&call);) {
		fputs("    ", out);
		print_call(out, &call, call_name(&call, &made_up));
		fputc('\n', out);
	}
}

/* The message is about the first of the entries, and sums up the others. */
static void print_failure(const struct junit *junit, const struct junit_entry *entries,
			  size_t count)
{
	struct tally rest = { 0 };
	FILE *out = junit->out;

	fprintf(out, "<failure type=\"%s\" message=\"", verdict_of(junit, entries->row));
	print_headline(junit, entries);
	for (size_t i = 1; i < count; i++)
		tally_add(&rest, entries[i].live);
	if (count > 1)
		fprintf(out, ", and %s from %s", wording_live(junit->profile, rest).text,
			wording_count((int64_t)count - 1, "more stack").text);
	fputs("\">", out);
	for (size_t i = 0; i < count; i++) {
		fputs(i ? "\n" : "", out);
		print_stack(junit, &entries[i]);
	}
	fputs("</failure>\n", out);
}

static void begin_case(const struct junit *junit, const char *name)
{
	fputs("<testcase classname=\"perf-prof\" name=\"", junit->out);
	escape_print_clipped(junit->out, SYNTAX_XML, name, MAX_NAME);
	fputs("\">\n", junit->out);
}

static bool starts_case(const struct junit *junit, size_t index)
{
	return !index ||
	       strcmp(junit->entries[index - 1].program, junit->entries[index].program) != 0;
}

static bool ends_case(const struct junit *junit, size_t index)
{
	return index + 1 == junit->count || starts_case(junit, index + 1);
}

/* No program has passed a gate that is not settled. */
static void print_no_answer(const struct junit *junit)
{
	struct caveats reasons;

	if (!junit->gate) {
		fputs("<skipped message=\"there is no gate: give --fail-over or --fail-on\"/>\n",
		      junit->out);
		return;
	}
	if (junit->gate->outcome != GATE_UNSETTLED)
		return;
	reasons = wording_gate(junit->gate, false);
	fputs("<error type=\"unsettled\" message=\"the gate cannot be settled", junit->out);
	for (size_t i = 0; i < reasons.count; i++) {
		fputs(i ? "; " : ": ", junit->out);
		escape_print(junit->out, SYNTAX_XML, reasons.items[i].text);
	}
	fputs("\"/>\n", junit->out);
}

static void print_totals(const struct junit *junit, const struct profile *run)
{
	bool unsettled = junit->gate && junit->gate->outcome == GATE_UNSETTLED;
	size_t cases = 0, failed = 0;

	for (size_t i = 0; i < junit->count; i++) {
		cases += ends_case(junit, i);
		failed += ends_case(junit, i) && junit->entries[i].row;
	}
	fprintf(junit->out,
		" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\" time=\"%.3f\"",
		cases, failed, unsettled ? cases : 0, junit->gate ? 0 : cases,
		(double)profile_watched(run) / SECOND);
}

static void print_remarks(const struct profile *run, FILE *out)
{
	struct caveats caveats = wording_caveats(run);

	fputs("<system-err>", out);
	for (size_t i = 0; i < caveats.count + run->warning_count; i++) {
		escape_print_lines(out, SYNTAX_XML,
				   i < caveats.count ? caveats.items[i].text :
						       run->warnings[i - caveats.count]);
		fputc('\n', out);
	}
	for (size_t i = 0; i < run->loose_pattern_count; i++) {
		escape_print_lines(out, SYNTAX_XML, run->loose_patterns[i]);
		fputc('\n', out);
	}
	fputs("</system-err>\n", out);
}

static void print_suite(const struct junit *junit, const struct profile *run)
{
	FILE *out = junit->out;
	size_t failed = 0;

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"leaks in ",
	      out);
	escape_print_clipped(out, SYNTAX_XML, junit->target, MAX_NAME);
	fputc('"', out);
	print_totals(junit, run);
	fputs(">\n", out);
	for (size_t i = 0; i < junit->count; i++) {
		if (starts_case(junit, i)) {
			begin_case(junit, junit->entries[i].program);
			print_no_answer(junit);
		}
		/* Within a case, the entries that have a row come last. */
		failed += junit->entries[i].row != NULL;
		if (!ends_case(junit, i))
			continue;
		if (failed)
			print_failure(junit, &junit->entries[i + 1 - failed], failed);
		failed = 0;
		fputs("</testcase>\n", out);
	}
	print_remarks(run, out);
	fputs("</testsuite>\n</testsuites>\n", out);
}

int report_junit(const struct profile *profile, const struct view *view, FILE *out)
{
	const struct profile *judged = view->gate ? view->gate->profile : profile;
	struct junit junit = { judged, view->gate, note_context_make(judged, view, FOR_PEOPLE),
			       profile->origin.target ?: "the capture", .out = out };
	int err = collect(&junit, profile);

	if (!err)
		print_suite(&junit, profile);
	free(junit.entries);
	return err;
}
