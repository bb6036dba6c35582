// SPDX-License-Identifier: GPL-2.0
/*
 * Reads /sys/kernel/debug/kmemleak. The kernel has scanned for pointers to these objects and
 * found none, so each is unreachable. It lists an object at every reading of the file: where
 * several readings were saved together, each object counts once. So does one whose heading is also
 * quoted by itself, as in the subject of a mail.
 */
#include <stdlib.h>
#include <string.h>

#include "backtrace.h"
#include "codec/line_match.h"
#include "codec/lines.h"
#include "profile_builder.h"
#include "readers.h"
#include "util/array.h"

#define HEADING "unreferenced object"

enum section {
	OUTSIDE,
	DETAILS,
	HEX_DUMP,
	BACKTRACE
};

struct listed_object {
	uint64_t address, size; /* the address is 0 where the kernel hides it */
	uint64_t jiffies;
	const char *comm;
};

struct report {
	struct lines lines;
	struct stack_builder builder;
	struct profile_builder totals;
	struct hashmap seen; /* a set of objects, by their hashes */
	struct hashmap described; /* a set of the objects that had details, by address and size */
	struct listed_object *bare; /* headings with no details */
	size_t bare_count, bare_capacity;
	enum section section;
	struct listed_object object;
	unsigned int prefix_words; /* of the latest line that was known by its own text */
};

static bool parse_heading(const char *text, struct listed_object *object)
{
	const char *rest = line_match(strstr(text, HEADING), HEADING " ");
	const char *percpu = line_match(rest, "(percpu) ");

	*object = (struct listed_object){ 0 };
	if (percpu)
		rest = percpu;
	if (!line_match(rest, "0x%x ", &object->address))
		object->address = 0;
	return line_match(rest ? strstr(rest, "(size") : NULL, "(size %u):$", &object->size) &&
	       object->size <= READER_MAX_SIZE;
}

static int count_object(struct report *report, const struct listed_object *object)
{
	struct tally tally = { (int64_t)object->size, 1 };
	const struct stack *stack = stack_builder_stack(&report->builder);
	uint64_t identity = hash_mix(hash_mix(object->address, object->jiffies), object->size);

	if (object->address && hashmap_get(&report->seen, identity))
		return 0;
	if (hashmap_put(&report->seen, identity, report))
		return -ENOMEM;
	return profile_builder_add(&report->totals, stack, object->comm, tally,
				   (struct tally){ 0 });
}

static int end_object(struct report *report)
{
	const struct listed_object *object = &report->object;
	enum section section = report->section;

	report->section = OUTSIDE;
	if (section == OUTSIDE)
		return 0;
	if (section == DETAILS && !object->comm && object->address)
		return ARRAY_PUSH(report->bare, report->bare_count, report->bare_capacity, *object);
	if (hashmap_put(&report->described, hash_mix(object->address, object->size), report))
		return -ENOMEM;
	return count_object(report, object);
}

static int count_bare_headings(struct report *report)
{
	int err = 0;

	for (size_t i = 0; !err && i < report->bare_count; i++) {
		const struct listed_object *bare = &report->bare[i];

		if (!hashmap_get(&report->described, hash_mix(bare->address, bare->size)))
			err = count_object(report, bare);
	}
	return err;
}

/* The name may hold quotes of its own. */
static int take_comm(struct report *report, const char *name)
{
	const char *end = strrchr(name, '"');

	if (!line_match(end, "\", pid %d, jiffies %u", &report->object.jiffies))
		return -EINVAL;
	report->object.comm =
		stack_table_string(report->builder.stacks, name, (size_t)(end - name));
	return report->object.comm ? 0 : -ENOMEM;
}

static bool is_hex_row(const char *text)
{
	uint64_t byte;

	return line_match(text, "%x", &byte) == text + 2 && line_is_blank(text[2]);
}

/* Finds the words anywhere in the line, and takes what stands before them for a log's prefix. */
static const char *find_words(struct report *report, const char *words)
{
	const char *text = report->lines.text, *found = strstr(text, words);

	if (found)
		report->prefix_words = line_count_words(text, found);
	return found;
}

/* Some kernels put "kmemleak:" before "backtrace:", and not before the frames. */
static int take_frame(struct report *report, const char *text)
{
	int err = backtrace_push(&report->builder, BACKTRACE_KERNEL, text, strlen(text));

	if (err != -EINVAL || !report->prefix_words)
		return err;
	text = line_skip_words(report->lines.text, report->prefix_words - 1);
	return backtrace_push(&report->builder, BACKTRACE_KERNEL, text, strlen(text));
}

/* Fails with -EINVAL for a line that is no part of the object. `text` is past the prefix. */
static int take_detail(struct report *report, const char *text)
{
	const char *comm;

	if (report->section == BACKTRACE)
		return take_frame(report, text);
	if (report->section == HEX_DUMP && is_hex_row(text))
		return 0;
	comm = line_match(find_words(report, "comm \""), "comm \"");
	if (comm)
		return take_comm(report, comm);
	if (find_words(report, "hex dump ("))
		report->section = HEX_DUMP;
	else if (find_words(report, "backtrace:") || find_words(report, "backtrace (crc "))
		report->section = BACKTRACE;
	else
		return -EINVAL;
	return 0;
}

/* Tells whether the kernel's log goes on with frames that are not the object's. */
static bool begins_other_trace(const char *text)
{
	return strcasestr(text, "Call Trace:") || strstr(text, "RIP: ");
}

static int take_line(struct report *report)
{
	const char *text = report->lines.text, *heading = find_words(report, HEADING);
	const char *rest = line_skip_words(text, report->prefix_words);
	struct listed_object object;
	int err = -EINVAL;

	if (parse_heading(text, &object)) {
		err = end_object(report);
		report->object = object;
		report->section = DETAILS;
		lines_count_record(&report->lines);
		return err;
	}
	if (line_match(heading, HEADING " 0x") || line_match(heading, HEADING " (percpu)")) {
		lines_damaged(&report->lines);
		return end_object(report);
	}
	if (begins_other_trace(text)) {
		lines_skip(&report->lines);
		return end_object(report);
	}
	if (report->section != OUTSIDE)
		err = take_detail(report, rest);
	/* syzbot puts this above each object. */
	if (err == -EINVAL && *rest && !strstr(text, "BUG: memory leak"))
		lines_skip(&report->lines);
	return err == -EINVAL ? 0 : err;
}

static int make_profile(const struct report *report, struct reading *reading)
{
	static const struct origin origin = {
		.tool = "linux-kmemleak",
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_COMMS | ORIGIN_SCANS |
			  ORIGIN_VERDICTS,
		.spaces = 1 << SPACE_CUSTOM,
	};

	reading->profile = profile_builder_profile(&report->totals, &origin);
	if (!reading->profile)
		return -ENOMEM;
	for (size_t i = 0; i < reading->profile->row_count; i++)
		reading->profile->rows[i].verdicts = VERDICT_UNREACHABLE;
	return 0;
}

static int read_report(FILE *in, struct reading *reading, struct error *error)
{
	struct report report = { .lines = { in }, .builder = { reading->stacks, SPACE_CUSTOM } };
	int err = 0;

	while (!err && lines_next(&report.lines))
		err = take_line(&report);
	report.lines.cut |= report.section != OUTSIDE && !report.builder.depth;
	if (!err)
		err = end_object(&report);
	if (!err)
		err = count_bare_headings(&report);
	if (!err)
		err = make_profile(&report, reading);
	err = lines_close(&report.lines, err, reading, error);
	stack_builder_release(&report.builder);
	profile_builder_clear(&report.totals);
	hashmap_clear(&report.seen, NULL);
	hashmap_clear(&report.described, NULL);
	free(report.bare);
	if (!err && !report.lines.has_records)
		return error_set(error, -ENODATA,
				 "%s has no objects of kmemleak\n"
				 "  each begins with \"" HEADING " 0xADDRESS (size N):\"",
				 reading->name);
	return err;
}

static bool is_heading(const char *text)
{
	struct listed_object object;

	return parse_heading(text, &object);
}

static bool recognise(const char *head, size_t size)
{
	return lines_contain(head, size, is_heading);
}

const struct reader kmemleak_reader = {
	.name = "kmemleak",
	.summary = "a report of the kernel's /sys/kernel/debug/kmemleak",
	.recognise = recognise,
	.read = read_report,
};
