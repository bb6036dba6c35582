// SPDX-License-Identifier: GPL-2.0
/*
 * Reads folded stacks: "outermost;...;innermost COUNT", where the count is taken for bytes.
 *
 * Two things cannot be told from one line. "a;worker 1 5" has two counts only if every line has,
 * so both interpretations are kept until a line decides. "Heap of run 3" is a title, unless other
 * stacks begin with the frame "Heap of run".
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "codec/line_match.h"
#include "codec/lines.h"
#include "formats/folded.h"
#include "readers.h"
#include "stack_builder.h"
#include "util/array.h"

#define MAX_TOTAL 0x1p63L

enum column {
	BEFORE,
	AFTER,
	COLUMNS
};

struct folded_entry {
	const struct stack *stack;
	enum uncertainty uncertainty;
	long double counts[COLUMNS]; /* whole numbers are exact up to 2^64 */
	uint64_t first_line, line_count;
	bool maybe_prose;
};

/* One interpretation of the file. */
struct folded_file {
	struct hashmap by_stack;
	struct folded_entry **entries; /* in the order of the file */
	size_t count, capacity;
	struct hashmap roots; /* the outermost frames of stacks of several */
	long double total;
};

struct folded {
	struct lines lines;
	struct stack_builder builder;
	struct folded_file plain, differential;
	uint64_t one_count_lines, two_count_lines, first_one_count_line;
};

/* Takes the last word off text[0..*length), if it is a count and something comes before it. */
static bool take_count(const char *text, size_t *length, long double *count)
{
	size_t start = *length;
	char *end;

	while (start && !line_is_blank(text[start - 1]))
		start--;
	if (!start || !line_match(text + start, "%d") ||
	    strspn(text + start, "0123456789.eE+-") < *length - start)
		return false;
	*count = strtold(text + start, &end);
	if (end != text + *length)
		return false;
	while (start && line_is_blank(text[start - 1]))
		start--;
	*length = start;
	return start > 0;
}

/* In prose a blank follows a semicolon. */
static bool has_several_frames(const char *text, size_t length)
{
	const char *semicolon = memchr(text, ';', length);

	return semicolon && semicolon > text && semicolon[1] && !line_is_blank(semicolon[1]);
}

/* Recognises comments and messages, even those that end in a number. */
static bool is_remark(const char *text, size_t length)
{
	const char *colon = line_match(text, "%a:");

	if (*text == '#')
		return true;
	return !has_several_frames(text, length) &&
	       (text[length - 1] == ':' || (colon && line_is_blank(*colon)));
}

/* Recognises a single frame of several words that does not look like a function. */
static bool may_be_prose(const char *text, size_t length)
{
	return strcspn(text, " \t") < length && !memchr(text, ';', length) &&
	       !memmem(text, length, "::", 2) && !strchr(")]>", text[length - 1]);
}

static int push_frame(struct stack_builder *builder, const char *text, size_t length)
{
	struct frame *frame = stack_builder_recall(builder, text, length);
	char *name;

	if (frame)
		return stack_builder_push(builder, frame);
	name = strndup(text, length);
	if (name)
		frame = stack_builder_frame(builder, (struct frame_text){ 0 },
					    (struct line){ .function = name });
	free(name);
	return stack_builder_push_new(builder, text, length, frame);
}

/* Our own files put roots on a stack for its space, if there are several, and if uncertain. */
static const char *take_roots(const char *text, enum space_kind *space,
			      enum uncertainty *uncertainty)
{
	const char *rest;

	*space = SPACE_CUSTOM;
	for (enum space_kind kind = 0; *text == '[' && kind < SPACE_KINDS; kind++) {
		rest = line_match(line_match(text + 1, space_traits[kind].name), "];");
		if (rest) {
			*space = kind;
			text = rest;
			break;
		}
	}
	rest = line_match(text, FOLDED_UNCERTAIN_ROOT ";");
	*uncertainty = rest ? UNCERTAINTY_LOSS : UNCERTAINTY_NONE;
	return rest ? rest : text;
}

static int parse_stack(struct stack_builder *builder, const char *text, const char *end,
		       const struct stack **stack)
{
	while (text < end) {
		const char *next = memchr(text, ';', (size_t)(end - text));
		int err;

		if (!next)
			next = end;
		err = next > text ? push_frame(builder, text, (size_t)(next - text)) : 0;
		if (err)
			return err;
		text = next + 1;
	}
	stack_builder_reverse(builder);
	*stack = stack_builder_stack(builder);
	return *stack ? 0 : -ENOMEM;
}

static struct folded_entry *file_entry(struct folded_file *file, const struct stack *stack,
				       enum uncertainty uncertainty)
{
	uint64_t key = (uint64_t)stack->id * UNCERTAINTIES + uncertainty;
	struct folded_entry *entry = hashmap_obtain(&file->by_stack, key, sizeof(*entry));
	struct frame *root = stack->frames[stack->depth - 1];

	if (!entry || entry->stack)
		return entry;
	if (ARRAY_PUSH(file->entries, file->count, file->capacity, entry) ||
	    (stack->depth > 1 && hashmap_put(&file->roots, root->id, root)))
		return NULL;
	entry->stack = stack;
	entry->uncertainty = uncertainty;
	return entry;
}

static void file_release(struct folded_file *file)
{
	hashmap_clear(&file->by_stack, free);
	hashmap_clear(&file->roots, NULL);
	free(file->entries);
}

/* Adds the line, of which the first `length` bytes are the stack. */
static int file_add(struct folded_file *file, struct folded *folded, size_t length,
		    long double before, long double after)
{
	const struct stack *stack;
	struct folded_entry *entry;
	enum uncertainty uncertainty;
	const char *frames = take_roots(folded->lines.text, &folded->builder.space, &uncertainty);
	int err = parse_stack(&folded->builder, frames, folded->lines.text + length, &stack);

	if (err)
		return err;
	file->total += before + after;
	if (file->total >= MAX_TOTAL - 1)
		return -EOVERFLOW;
	entry = file_entry(file, stack, uncertainty);
	if (!entry)
		return -ENOMEM;
	if (!entry->line_count++) {
		entry->first_line = folded->lines.number;
		entry->maybe_prose =
			stack->detail != STACK_OVERFLOW && may_be_prose(folded->lines.text, length);
	}
	entry->counts[BEFORE] += before;
	entry->counts[AFTER] += after;
	return 0;
}

/* A stack whose count cannot be read, such as "1,024" or "12 KB", may be the one that leaks. */
static void skip_line(struct lines *lines)
{
	/* The escape sequences of terminals have semicolons too. */
	bool other = *lines->text == '#' || strchr(lines->text, '\033');

	if (!other && has_several_frames(lines->text, lines->length))
		lines_damaged(lines);
	else
		lines_skip(lines);
}

static int take_line(struct folded *folded)
{
	struct lines *lines = &folded->lines;
	size_t length = lines->length, shorter;
	long double before, after;
	int err = 0;

	if (!take_count(lines->text, &length, &after) || is_remark(lines->text, length)) {
		skip_line(lines);
		return 0;
	}
	lines_count_record(lines);
	shorter = length;
	if (take_count(lines->text, &shorter, &before)) {
		folded->two_count_lines += !may_be_prose(lines->text, shorter);
		if (!folded->one_count_lines)
			err = file_add(&folded->differential, folded, shorter, before, after);
	} else if (lines->unended && folded->two_count_lines > 1 && !folded->one_count_lines) {
		lines_damaged(lines);
		return 0;
	} else if (may_be_prose(lines->text, length)) {
		if (!folded->one_count_lines)
			err = file_add(&folded->differential, folded, length, 0, 0);
	} else if (!folded->one_count_lines++) {
		folded->first_one_count_line = lines->number;
	}
	return err ? err : file_add(&folded->plain, folded, length, 0, after);
}

/* Rounds so that the errors cancel, and the total is the nearest whole number to the true one. */
static int64_t round_cumulative(long double *sum, long double count)
{
	int64_t before = llroundl(*sum);

	*sum += count;
	return llroundl(*sum) - before;
}

static bool is_prose(const struct folded_file *file, const struct folded_entry *entry)
{
	return entry->maybe_prose && !hashmap_get(&file->roots, entry->stack->frames[0]->id);
}

static int fill_profile(struct folded *folded, const struct folded_file *file,
			struct reading *reading)
{
	long double totals[COLUMNS] = { 0 };
	bool fractions = false;

	for (size_t i = 0; i < file->count; i++) {
		const struct folded_entry *entry = file->entries[i];
		struct row *row;

		if (is_prose(file, entry)) {
			for (uint64_t line = 0; line < entry->line_count; line++)
				lines_skip_earlier(&folded->lines, entry->first_line,
						   frame_function(entry->stack->frames[0]));
			continue;
		}
		row = profile_add_row(reading->profile, entry->stack);
		if (!row)
			return -ENOMEM;
		reading->profile->origin.spaces |= 1U << entry->stack->space;
		row->uncertainty = entry->uncertainty;
		row->before.bytes = round_cumulative(&totals[BEFORE], entry->counts[BEFORE]);
		row->live.bytes =
			round_cumulative(&totals[AFTER], entry->counts[AFTER]) - row->before.bytes;
		fractions |= fmodl(entry->counts[BEFORE], 1) + fmodl(entry->counts[AFTER], 1) > 0;
	}
	if (fractions)
		log_printf(reading->notes,
			   "%s: fractional counts are shown rounded; they add up to %.15Lg",
			   reading->name, totals[AFTER] - totals[BEFORE]);
	return 0;
}

static int make_profile(struct folded *folded, struct reading *reading)
{
	static const struct origin origin = {
		.tool = "folded",
		.traits = ORIGIN_SIZES,
	};
	bool differential = folded->two_count_lines && !folded->one_count_lines;

	if (!differential && folded->two_count_lines > folded->one_count_lines)
		log_printf(reading->notes,
			   "%s: most lines end in two numbers, but line %" PRIu64
			   " does not, so only the last is taken for a count",
			   reading->name, folded->first_one_count_line);
	reading->profile = profile_new(&origin);
	if (!reading->profile)
		return -ENOMEM;
	reading->profile->difference = differential;
	return fill_profile(folded, differential ? &folded->differential : &folded->plain, reading);
}

static int read_folded(FILE *in, struct reading *reading, struct error *error)
{
	struct folded folded = { .lines = { in }, .builder = { reading->stacks, SPACE_CUSTOM } };
	int err = 0;

	while (!err && lines_next(&folded.lines))
		err = take_line(&folded);
	if (!err)
		err = make_profile(&folded, reading);
	err = lines_close(&folded.lines, err, reading, error);
	file_release(&folded.plain);
	file_release(&folded.differential);
	stack_builder_release(&folded.builder);
	if (!err && !reading->profile->row_count)
		return error_set(
			error, -ENODATA,
			"%s has no folded stacks\n  a line of them reads: main;parse;malloc 4096",
			reading->name);
	return err;
}

static bool is_stack(const char *text)
{
	size_t length = strlen(text);
	long double count;

	if (!take_count(text, &length, &count) || is_remark(text, length))
		return false;
	take_count(text, &length, &count);
	return !may_be_prose(text, length);
}

static bool is_deep_stack(const char *text)
{
	return has_several_frames(text, strlen(text)) && is_stack(text);
}

static bool is_no_stack(const char *text)
{
	return *text != '#' && !is_stack(text);
}

/*
 * Many texts have a line like "page 2", so stacks of one frame count only if there is nothing else.
 */
static bool recognise(const char *head, size_t size)
{
	const char *last = memrchr(head, '\n', size);
	size_t whole = last ? (size_t)(last - head) : size;

	if (memchr(head, '\0', size < KIB ? size : KIB))
		return false;
	return lines_contain(head, size, is_deep_stack) ||
	       (lines_contain(head, size, is_stack) && !lines_contain(head, whole, is_no_stack));
}

const struct reader folded_reader = {
	.name = "folded",
	.summary = "folded stacks, with one count or two",
	.recognise = recognise,
	.read = read_folded,
};
