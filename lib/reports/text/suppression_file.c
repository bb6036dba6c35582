// SPDX-License-Identifier: GPL-2.0
/*
 * Writes a suppression file that hides a profile's findings, and as little else as it can.
 *
 * A line hides every stack through its function. So each finding gets the one of its functions that
 * the fewest other stacks of the run go through, live or freed. If all of its functions serve much
 * else, as a constructor or main() does, it gets an entry in valgrind's form, which spells out the
 * calls from the allocator on.
 *
 * A function is named with its program or library, since another may have one of the same name. A
 * call with no name is pinned to its offset in one build. If neither is known, no line is written.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "abi/known_files.h"
#include "analysis/short_name.h"
#include "analysis/suppressions/valgrind_kinds.h"
#include "reports/view.h"
#include "reports/wording.h"
#include "util/hashmap.h"
#include "util/str.h"
#include "util/wildcard.h"

/* A function that more other stacks go through is too wide for a line. */
#define MAX_OTHER_STACKS 8
#define MAX_ENTRY_CALLS 24
#define RUST_HASH "::h"
#define RUST_HASH_DIGITS 16
#define HEX_DIGITS "0123456789abcdef"

/* The stacks that go through one function. */
struct function_reach {
	size_t findings, others;
	const struct row *latest; /* A recursive function counts once for this row. */
	/* This is a hash of the functions that first led to it. The flag tells of any other way. */
	uint64_t way;
	bool has_many_ways;
	bool is_written;
};

struct suppression_writer {
	const struct profile *profile;
	const struct owner_rules *rules;
	struct judgement judgement; /* It blames the findings. */
	struct hashmap functions; /* These are struct function_reach, by hash_of_call(). */
	struct hashmap entries; /* These are the hashes of the entries that have been written. */
	/* A snapshot usually has only the stacks that were live. */
	bool knows_freed_stacks;
	FILE *out;
};

static const char *function_of(const struct call *call)
{
	return call->line && call->line->function && *call->line->function ? call->line->function :
									     NULL;
}

/* Returns the name of the call's program or library, unless that is the kernel or a runtime. */
static const char *user_file_of(const struct call *call)
{
	const struct module *module = call->frame->module;
	const char *file = frame_library(call->frame);

	if (!module || !file || !*file || *module->path == '[')
		return NULL;
	return file_role_of(file) == FILE_OF_USER ? file : NULL;
}

/* Only its offset tells such a call from the others in its file. */
static bool is_pinned(const struct call *call)
{
	return !function_of(call) && user_file_of(call) && call->frame->offset;
}

static uint64_t hash_of_call(const struct call *call)
{
	const char *function = function_of(call), *file = user_file_of(call);
	uint64_t seed = file ? hash_text(file) : 0;

	if (function)
		return hash_bytes(function, strlen(function), seed);
	return file ? hash_bytes(&call->frame->offset, sizeof(call->frame->offset), seed) : 0;
}

static struct function_reach *reach_of(const struct suppression_writer *writer,
				       const struct call *call)
{
	return function_of(call) ? hashmap_get(&writer->functions, hash_of_call(call)) : NULL;
}

static int survey_row(struct suppression_writer *writer, const struct row *row)
{
	bool is_finding = judgement_blames(&writer->judgement, row);
	uint64_t way = 0;

	writer->knows_freed_stacks |= tally_empty(row->live) && tally_empty(row->before);
	for (struct call call = { row->stack }; call_next(&call);)
		way += hash_of_call(&call);
	for (struct call call = { row->stack }; call_next(&call);) {
		struct function_reach *reach;

		way -= hash_of_call(&call);
		if (!function_of(&call))
			continue;
		reach = hashmap_obtain(&writer->functions, hash_of_call(&call), sizeof(*reach));
		if (!reach)
			return -ENOMEM;
		if (reach->latest == row)
			continue;
		if (!reach->latest)
			reach->way = way;
		reach->has_many_ways |= reach->way != way;
		reach->latest = row;
		reach->findings += is_finding;
		reach->others += !is_finding;
	}
	return 0;
}

static bool is_hidden_already(const struct suppression_writer *writer, const struct row *row)
{
	for (struct call call = { row->stack }; call_next(&call);) {
		const struct function_reach *reach = reach_of(writer, &call);

		if (reach && reach->is_written)
			return true;
	}
	return false;
}

/* A line for such a function would hide all that any program does. */
static bool starts_a_program(const char *function)
{
	return str_equal(function, "main") || str_equal(function, "_start");
}

/*
 * A function's own few temporary blocks may go with its leak. One that is reached in several ways
 * would hide the leaks of its next caller too.
 */
static bool is_too_wide(const struct function_reach *reach)
{
	return reach->has_many_ways || reach->others > MAX_OTHER_STACKS;
}

static bool is_narrower(const struct function_reach *reach, const struct function_reach *other)
{
	if (is_too_wide(reach) != is_too_wide(other))
		return !is_too_wide(reach);
	if (reach->others != other->others)
		return reach->others < other->others;
	return reach->findings < other->findings;
}

/* Of equally narrow functions, the innermost wins. The result has no frame if none will do. */
static struct call narrowest_call(const struct suppression_writer *writer, const struct row *row)
{
	struct call call = stack_owner(row->stack, writer->rules), best = { 0 };

	for (bool more = call.frame != NULL; more; more = call_next(&call)) {
		const struct function_reach *reach = reach_of(writer, &call);

		if (reach && !starts_a_program(function_of(&call)) &&
		    call_code_kind(&call, writer->rules) == CODE_USER &&
		    (!best.frame || is_narrower(reach, reach_of(writer, &best))))
			best = call;
	}
	return best;
}

/* Returns how much of a name stays the same in the next build. */
static size_t stable_length(const char *name)
{
	size_t length = strlen(name), tail = strlen(RUST_HASH) + RUST_HASH_DIGITS;

	for (size_t i = 1; i < length; i++) {
		if (is_clone_suffix(name + i))
			return i + 1;
	}
	if (length > tail && str_starts_with(name + length - tail, RUST_HASH) &&
	    strspn(name + length - RUST_HASH_DIGITS, HEX_DIGITS) == RUST_HASH_DIGITS)
		return length - RUST_HASH_DIGITS;
	return length;
}

/* Neither form has escapes, so a star stands for each byte that a line must not hold. */
static void put_pattern(FILE *out, const char *text, size_t length)
{
	for (size_t i = 0; i < length;) {
		size_t size = str_is_control(text + i) ? 0 : str_utf8_length(text + i);

		if (size)
			fwrite(text + i, 1, size, out);
		else
			fputc('*', out);
		i += size ? size : 1;
	}
	if (text[length])
		fputc('*', out);
}

/* Leaves off a library's version, and the hash that cargo puts after the name of a test program. */
static size_t stable_file_length(const char *name)
{
	const char *version = strstr(name, ".so."), *hash = strrchr(name, '-');

	if (version)
		return (size_t)(version - name) + strlen(".so");
	if (hash && strlen(++hash) == RUST_HASH_DIGITS && !hash[strspn(hash, HEX_DIGITS)])
		return (size_t)(hash - name);
	return strlen(name);
}

static void put_scope(FILE *out, const struct call *call)
{
	const char *file = user_file_of(call);

	if (!file)
		return;
	fputs(PATTERN_SCOPE "^", out);
	put_pattern(out, file, stable_file_length(file));
	fputc('$', out);
}

static void put_line(FILE *out, const char *text, size_t length)
{
	fputs("leak:^", out);
	put_pattern(out, text, length);
	fputc('$', out);
}

static void put_comment(const struct suppression_writer *writer, const struct row *row)
{
	struct call owner = stack_owner(row->stack, writer->rules);
	struct label made_up;

	fprintf(writer->out, "\n# %s: %s", verdict_name(row_verdict(row)),
		wording_tally_in_sentence(writer->profile, row->live).text);
	if (owner.frame) {
		fputs(" from ", writer->out);
		str_print(writer->out, call_name(&owner, &made_up));
	}
	fputc('\n', writer->out);
}

static void write_function(struct suppression_writer *writer, const struct row *row,
			   const struct call *call)
{
	struct function_reach *reach = reach_of(writer, call);

	put_comment(writer, row);
	if (reach->others)
		fprintf(writer->out, "# This also hides %s that had no finding.\n",
			wording_count((int64_t)reach->others, "stack").text);
	put_line(writer->out, function_of(call), stable_length(function_of(call)));
	put_scope(writer->out, call);
	fputc('\n', writer->out);
	reach->is_written = true;
}

static void put_offset(FILE *out, const struct frame *frame)
{
	const char *build_id = frame->module->build_id;

	fprintf(out, LOCATION_OFFSET "%" PRIx64, frame->offset);
	if (build_id && *build_id && !build_id[strspn(build_id, HEX_DIGITS)])
		fprintf(out, LOCATION_BUILD "%s", build_id);
}

static void put_location(FILE *out, const struct call *call)
{
	const char *name = function_of(call);

	/* valgrind knows "operator new" by several mangled names, all in its own library. */
	if (name && !call->frame->module && strchr(name, ' ')) {
		fputs("   obj:*/vgpreload_memcheck*\n", out);
		return;
	}
	if (name && call->line->symbol)
		name = call->line->symbol;
	fputs(name || !frame_library(call->frame) ? "   fun:" : "   obj:*", out);
	if (!name)
		name = frame_library(call->frame) ? frame_library(call->frame) : "*";
	put_pattern(out, name, strlen(name));
	if (function_of(call))
		put_scope(out, call);
	else if (is_pinned(call))
		put_offset(out, call->frame);
	fputc('\n', out);
}

static void put_entry(FILE *out, const struct row *row)
{
	struct call call = { row->stack };

	fputs("{\n   written by perf-prof\n   Memcheck:Leak\n", out);
	if (row->verdicts & VERDICT_UNREACHABLE)
		fputs("   match-leak-kinds: definite,indirect\n", out);
	for (int i = 0; i < MAX_ENTRY_CALLS && call_next(&call); i++) {
		put_location(out, &call);
		if (starts_a_program(function_of(&call)))
			break;
	}
	fputs("}\n", out);
}

/* An entry has no line numbers, so several rows may get the same one. */
static int write_entry(struct suppression_writer *writer, const struct row *row)
{
	char *text = NULL;
	size_t size;
	FILE *buffer = open_memstream(&text, &size);
	int err = 0;

	if (!buffer)
		return -ENOMEM;
	put_entry(buffer, row);
	if (fclose(buffer)) {
		err = -ENOMEM;
	} else if (!hashmap_get(&writer->entries, hash_text(text))) {
		put_comment(writer, row);
		fputs(text, writer->out);
		err = hashmap_put(&writer->entries, hash_text(text), writer);
	}
	free(text);
	return err;
}

/* All that could match such a stack is its whole module, and that is for the user to decide. */
static void write_refusal(const struct suppression_writer *writer, const struct row *row)
{
	struct call owner = stack_owner(row->stack, writer->rules);
	const struct module *module = owner.frame ? owner.frame->module : NULL;

	put_comment(writer, row);
	fputs("# This stack gets no line: it has no function to name, so any line would hide other leaks.\n",
	      writer->out);
	if (!module)
		return;
	fputs("# This one would hide its whole module:\n# ", writer->out);
	put_line(writer->out, module->path, strlen(module->path));
	fputc('\n', writer->out);
}

/* A line for a library's function would hide all that a stripped program leaks through it. */
static bool is_of_stripped_program(const struct row *row)
{
	bool is_stripped = false;

	for (struct call call = { row->stack }; call_next(&call);) {
		if (user_file_of(&call))
			is_stripped = is_pinned(&call);
	}
	return is_stripped;
}

/* valgrind's entries match only the calls of a heap, and must tell the owner from other code. */
static bool can_have_entry(const struct suppression_writer *writer, const struct row *row)
{
	struct call owner = stack_owner(row->stack, writer->rules);
	enum space_kind space = row->stack->space;

	if ((space != SPACE_HEAP && space != SPACE_CUSTOM) || profile_is_census(writer->profile))
		return false;
	return owner.frame && (function_of(&owner) || is_pinned(&owner));
}

static int write_row(struct suppression_writer *writer, const struct row *row)
{
	struct call call = narrowest_call(writer, row);
	bool has_function = call.frame && !is_of_stripped_program(row);

	if (can_have_entry(writer, row) && (!has_function || is_too_wide(reach_of(writer, &call))))
		return write_entry(writer, row);
	if (has_function)
		write_function(writer, row, &call);
	else
		write_refusal(writer, row);
	return 0;
}

static bool is_only_indirect(const struct row *row)
{
	return row->verdicts & VERDICT_UNREACHABLE && !row_is_directly_lost(row);
}

static int write_rows(struct suppression_writer *writer, bool indirect)
{
	const struct profile *profile = writer->profile;
	int err = 0;

	for (size_t i = 0; !err && i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (is_only_indirect(row) == indirect &&
		    judgement_blames(&writer->judgement, row) && !is_hidden_already(writer, row))
			err = write_row(writer, row);
	}
	return err;
}

/* With no gate, all that is live is a finding only if nothing tells a leak from memory in use. */
static enum verdict weakest_finding(const struct profile *profile, const struct judgement *gate)
{
	if (gate)
		return gate->rule.verdict;
	if (profile->difference)
		return VERDICT_RETAINED;
	if (profile->origin.traits & ORIGIN_SCANS)
		return VERDICT_GROWING;
	for (size_t i = 0; i < profile->row_count; i++) {
		if (profile->rows[i].verdicts & VERDICT_GROWING)
			return VERDICT_GROWING;
	}
	return VERDICT_RETAINED;
}

int report_suppressions(const struct profile *profile, const struct view *view, FILE *out)
{
	const struct profile *judged = view->gate ? view->gate->profile : profile;
	struct gate_rule rule = { 0, weakest_finding(judged, view->gate) };
	struct suppression_writer writer = { judged, &view->owners, profile_judge(judged, rule),
					     .out = out };
	int err = 0;

	fprintf(out, "# These lines are for --suppress. They hide what failed --fail-on %s.\n",
		verdict_name(rule.verdict));
	writer.knows_freed_stacks = judged->counts.allocations && !judged->counts.freed;
	for (size_t i = 0; !err && i < judged->row_count; i++)
		err = survey_row(&writer, &judged->rows[i]);
	if (!writer.knows_freed_stacks && !profile_is_census(judged))
		fputs("# Only live stacks were known. A run or its recording may give narrower lines.\n",
		      out);
	/* The line for a lost block often hides the stacks of what it points to. */
	if (!err)
		err = write_rows(&writer, false);
	if (!err)
		err = write_rows(&writer, true);
	hashmap_clear(&writer.functions, free);
	hashmap_clear(&writer.entries, NULL);
	return err;
}
