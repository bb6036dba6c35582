// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the output of memleak, from bcc or libbpf-tools. Each interval lists afresh the largest
 * stacks that are outstanding, so only the last counts.
 *
 * The N of "Top N" is bcc's limit. libbpf-tools prints the number of stacks that follow instead.
 */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "backtrace.h"
#include "codec/line_match.h"
#include "codec/lines.h"
#include "profile_builder.h"
#include "readers.h"

#define INTERVAL_HEADING "Top %u stacks with outstanding allocations:$"
#define LIBBPF_BANNER "Tracing outstanding memory allocs"
#define DEFAULT_TOP 10
#define STACK_HEADING "%u bytes in %u allocations from stack$"

struct listing {
	struct lines lines;
	struct stack_builder builder;
	struct profile_builder totals; /* of this interval */
	uint64_t top, stack_count;
	unsigned int prefix_words; /* before the heading of the stack, and so before its frames */
	bool in_stack, is_libbpf;
	bool awaits_stack; /* the latest line was the heading of a stack */
	struct tally tally; /* of the stack being read */
};

static int end_stack(struct listing *listing)
{
	if (!listing->in_stack)
		return 0;
	listing->in_stack = false;
	listing->stack_count++;
	return profile_builder_add(&listing->totals, stack_builder_stack(&listing->builder), NULL,
				   listing->tally, (struct tally){ 0 });
}

static void begin_interval(struct listing *listing, uint64_t top)
{
	profile_builder_clear(&listing->totals);
	listing->builder.depth = listing->stack_count = 0;
	listing->in_stack = false;
	listing->top = top;
}

static int begin_stack(struct listing *listing, uint64_t bytes, uint64_t objects)
{
	int err = end_stack(listing);

	/* Counters that raced in the BPF program have wrapped below zero. */
	if (bytes > READER_MAX_SIZE || objects > READER_MAX_SIZE) {
		lines_damaged(&listing->lines);
		return err;
	}
	listing->in_stack = true;
	listing->tally = (struct tally){ (int64_t)bytes, (int64_t)objects };
	return err;
}

static bool is_status_line(const char *text)
{
	return !*text || line_match(text, "...$") || line_match(text, "^C$") ||
	       line_match(text, "stack information lost$") || strstr(text, "Attaching to ") ||
	       line_match(strstr(text, "addr = "), "addr = %w size = %d$") ||
	       strstr(text, LIBBPF_BANNER);
}

/* Returns where the heading of a stack would begin in the line, or NULL. */
static const char *find_stack_heading(const char *text)
{
	const char *words = strstr(text, " bytes in "), *start = words;

	while (start && start > text && isdigit((unsigned char)start[-1]))
		start--;
	return start == words ? NULL : start;
}

static int take_line(struct listing *listing)
{
	const char *text = listing->lines.text, *heading = find_stack_heading(text);
	const char *rest = line_skip_words(text, listing->prefix_words);
	uint64_t bytes, objects, top;
	int err = -EINVAL;

	listing->awaits_stack = line_match(heading, STACK_HEADING, &bytes, &objects);
	if (listing->awaits_stack) {
		lines_count_record(&listing->lines);
		listing->prefix_words = line_count_words(text, heading);
		return begin_stack(listing, bytes, objects);
	}
	if (line_match(strstr(text, "Top "), INTERVAL_HEADING, &top)) {
		lines_count_record(&listing->lines);
		begin_interval(listing, top);
		return 0;
	}
	if (line_match(heading, "%d bytes in %d")) {
		lines_damaged(&listing->lines);
		return end_stack(listing);
	}
	listing->is_libbpf |= strstr(rest, LIBBPF_BANNER) || line_match(rest, "%d [<%w");
	if (is_status_line(rest))
		return 0;
	if (listing->in_stack)
		err = backtrace_push(&listing->builder, BACKTRACE_BCC, rest, strlen(rest));
	if (err != -EINVAL)
		return err;
	lines_skip(&listing->lines);
	return 0;
}

static int make_profile(const struct listing *listing, struct reading *reading)
{
	static const struct origin origin = {
		.tool = "bcc",
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS,
		.spaces = 1 << SPACE_CUSTOM,
	};

	reading->profile = profile_builder_profile(&listing->totals, &origin);
	if (!reading->profile)
		return -ENOMEM;
	if (listing->is_libbpf && listing->stack_count < listing->top) {
		reading_lacks(reading, MISSING_DAMAGED,
			      "%s has only %" PRIu64 " of its %" PRIu64 " stacks", reading->name,
			      listing->stack_count, listing->top);
	} else if (listing->is_libbpf && listing->top < DEFAULT_TOP) {
		if (listing->top)
			log_printf(
				reading->notes,
				"%s is taken to list every stack, as it does unless memleak had -T %" PRIu64,
				reading->name, listing->top);
	} else if (listing->top && listing->stack_count >= listing->top) {
		reading_lacks(reading, MISSING_CAPTURE,
			      "%s lists only the top %" PRIu64 " stacks, and there may be more\n"
			      "  memleak -T N lists N of them",
			      reading->name, listing->top);
	}
	return 0;
}

static int read_listing(FILE *in, struct reading *reading, struct error *error)
{
	struct listing listing = { .lines = { in }, .builder = { reading->stacks, SPACE_CUSTOM } };
	int err = 0;

	while (!err && lines_next(&listing.lines))
		err = take_line(&listing);
	listing.lines.cut |= listing.awaits_stack;
	if (!err)
		err = end_stack(&listing);
	if (!err)
		err = make_profile(&listing, reading);
	err = lines_close(&listing.lines, err, reading, error);
	stack_builder_release(&listing.builder);
	profile_builder_clear(&listing.totals);
	if (!err && !listing.lines.has_records)
		return error_set(error, -ENODATA,
				 "%s has no stacks of memleak\n"
				 "  each begins with \"N bytes in N allocations from stack\"",
				 reading->name);
	return err;
}

static bool is_heading(const char *text)
{
	uint64_t number;

	return line_match(find_stack_heading(text), STACK_HEADING, &number, &number) ||
	       line_match(strstr(text, "Top "), INTERVAL_HEADING, &number);
}

static bool recognise(const char *head, size_t size)
{
	return lines_contain(head, size, is_heading);
}

const struct reader bcc_reader = {
	.name = "bcc",
	.summary = "the output of memleak, from bcc or libbpf-tools",
	.recognise = recognise,
	.read = read_listing,
};
