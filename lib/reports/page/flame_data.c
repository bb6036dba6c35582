// SPDX-License-Identifier: GPL-2.0
/*
 * Writes the JSON object that search.js finds stacks in, and that flame.js draws. Frames go by
 * name, with no addresses, so that a picture or a page can be attached to a bug.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/short_name.h"
#include "flame.h"
#include "reports/escape.h"
#include "reports/wording.h"

struct flame_printer {
	struct flame *flame;
	const struct owner_rules *rules;
	struct string_table calls;
	FILE *out;
};

/* A call is known by its line, or by its frame where it has none. */
static uint32_t number_call(struct string_table *calls, const struct call *call)
{
	return string_table_pointer(calls, call->line ? (const void *)call->line : call->frame);
}

static void print_call(const struct flame_printer *printer, const struct call *call)
{
	struct flame *flame = printer->flame;
	FILE *out = printer->out;
	struct label made_up;

	fprintf(out, "{\"name\":%" PRIu32,
		string_table_text(&flame->paths.names, call_name(call, &made_up)));
	if (!profile_is_census(flame->profile) && call_code_kind(call, printer->rules) != CODE_USER)
		fputs(",\"folded\":1", out);
	escape_print_member(out, "library", frame_library(call->frame));
	if (call->line && call->line->file) {
		escape_print_member(out, "file", call->line->file);
		fprintf(out, ",\"line\":%" PRIu32, call->line->number);
	}
	if (call->inlined)
		fputs(",\"inlined\":1", out);
	else if (frame_function(call->frame) && call->frame->displacement)
		fprintf(out, ",\"offset\":\"%" PRIx64 "\"", call->frame->displacement);
	fputc('}', out);
}

/* Prints each call once, in the order that gives it its number. */
static void print_calls(struct flame_printer *printer)
{
	const struct profile *profile = printer->flame->profile;

	fputs(",\n\"calls\":[", printer->out);
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		for (struct call call = { row->stack }; flame_lists(row) && call_next(&call);) {
			size_t known = printer->calls.listed.count;

			if (number_call(&printer->calls, &call) < known)
				continue;
			fputs(known ? ",\n" : "", printer->out);
			print_call(printer, &call);
		}
	}
	fputc(']', printer->out);
}

/* A stack may be both lost and growing. */
static void print_verdicts(const struct row *row, FILE *out)
{
	fprintf(out, ",\"verdicts\":[\"%s\"", verdict_name(row_verdict(row)));
	if (row->verdicts & VERDICT_GROWING && row_verdict(row) != VERDICT_GROWING)
		fprintf(out, ",\"%s\"", verdict_name(VERDICT_GROWING));
	fputc(']', out);
}

static void print_stack(struct flame_printer *printer, const struct row *row)
{
	const struct flame *flame = printer->flame;
	struct folded_stack weighed = folded_stack_weigh(flame->profile, row);
	const char *separator = "";
	FILE *out = printer->out;

	fprintf(out, "{\"space\":\"%s\",\"box\":%zu,\"after\":%" PRId64,
		space_traits[row->stack->space].name, flame->leaves[row - flame->profile->rows],
		weighed.after);
	if (weighed.before)
		fprintf(out, ",\"before\":%" PRId64, weighed.before);
	if (row->uncertainty)
		fputs(",\"uncertain\":1", out);
	if (row_has_verdict(flame->profile, row))
		print_verdicts(row, out);
	escape_print_member(out, "cache", row->stack->cache);
	fputs(",\"calls\":[", out);
	for (struct call call = { row->stack }; call_next(&call); separator = ",")
		fprintf(out, "%s%" PRIu32, separator, number_call(&printer->calls, &call));
	fputs("]}", out);
}

static void print_stacks(struct flame_printer *printer)
{
	const struct profile *profile = printer->flame->profile;
	const char *separator = "";

	fputs(",\n\"stacks\":[", printer->out);
	for (size_t i = 0; i < profile->row_count; i++) {
		if (!flame_lists(&profile->rows[i]))
			continue;
		fputs(separator, printer->out);
		separator = ",\n";
		print_stack(printer, &profile->rows[i]);
	}
	fputc(']', printer->out);
}

/* A label is the short form of a name, or null if that is the same. */
static void print_names(const struct folded_stacks *paths, FILE *out)
{
	fputs(",\n\"names\":[", out);
	for (uint32_t i = 0; i < paths->names.listed.count; i++) {
		fputs(i ? "," : "", out);
		escape_print_json(out, folded_stacks_name(paths, i));
	}
	fputs("],\n\"labels\":[", out);
	for (uint32_t i = 0; i < paths->names.listed.count; i++) {
		const char *name = folded_stacks_name(paths, i);
		struct label buffer;
		const char *label = short_name(name, true, &buffer);

		fputs(i ? "," : "", out);
		escape_print_json(out, strcmp(label, name) ? label : NULL);
	}
	fputc(']', out);
}

int flame_print_data(struct flame *flame, const struct owner_rules *rules, FILE *out)
{
	struct flame_printer printer = { flame, rules, .out = out };
	bool failed;

	fprintf(out, "{\"unit\":\"%s\",\"difference\":%d,\"spaces\":%zu",
		wording_unit(flame->profile), flame->profile->difference,
		flame->paths.totals.count);
	print_calls(&printer);
	print_stacks(&printer);
	print_names(&flame->paths, out);
	fputs(",\n\"boxes\":[", out);
	for (size_t i = 0; i < flame->count; i++) {
		const struct box *box = &flame->boxes[i];

		fprintf(out, "%s[%" PRIu32 ",%" PRIu32 ",%d,%" PRIu32 "]", i ? ",\n" : "",
			box->name, box->depth, (int)box->tone, flame_colour(flame, box));
	}
	fputs("]}", out);
	failed = printer.calls.failed || flame->paths.names.failed;
	string_table_release(&printer.calls);
	return failed ? -ENOMEM : 0;
}
