// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the log of a SystemTap script that probes malloc() and free().
 *
 * A stack has no terminator, so an allocation is held back until the next record or the end. The
 * log has no times: events are numbered.
 *
 * Nearly all of a log is stacks that it has printed before. Those are known by a hash of their
 * whole text, and are stepped over unparsed.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "backtrace.h"
#include "codec/line_match.h"
#include "codec/lines.h"
#include "readers.h"
#include "util/base.h"

#define MALLOC_RECORD "malloc: %p , bytes: %u$"
#define FREE_RECORD "free: %p$"
#define SYMBOL_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$@"

#define MAX_KNOWN_STACKS 500000
#define KNOWN_STACK_COST 100 /* bytes, with its slot */

/* The lines between two records. With 128 bits of hash, the text need not be kept to compare. */
struct log_segment {
	XXH128_hash_t hash;
	uint64_t line_count;
	const struct stack *stack; /* NULL until it is known */
};

struct systemtap_log {
	struct reading *reading;
	struct lines lines;
	struct stack_builder builder;
	struct sink sink;
	uint64_t time;
	bool has_frames;
	uint64_t address, size; /* of the allocation that is held back; address 0 for none */
	uint64_t record_line;
	/*
	 * The segment that follows that allocation. It has no lines if it could not be seen whole.
	 */
	struct log_segment segment;
	struct hashmap segments;
	uint64_t searched_to; /* the line up to which no record begins in the first column */
	uint64_t lost; /* events that warnings have told of since the last record */
	uint64_t first_loss_line;
};

static int emit(struct systemtap_log *log, struct event *event)
{
	event->time = ++log->time;
	event->space = space_id(SPACE_HEAP, 0);
	return sink_take(&log->sink, event);
}

static bool begins_record(const char *text, size_t size)
{
	return size >= strlen("malloc: ") && (!memcmp(text, "malloc: ", strlen("malloc: ")) ||
					      !memcmp(text, "free: ", strlen("free: ")));
}

static bool same_segment(const void *item, const void *key)
{
	const struct log_segment *a = item, *b = key;

	return a->hash.high64 == b->hash.high64;
}

static void skip_known_stack(struct systemtap_log *log)
{
	struct log_segment *segment = &log->segment;
	const struct log_segment *known;
	size_t size;
	const char *text = lines_peek(&log->lines, &size), *at = text, *end = text + size;
	uint64_t count = 0;

	if (log->lines.number < log->searched_to)
		return;
	for (; !begins_record(at, (size_t)(end - at)); at++, count++) {
		at = memchr(at, '\n', (size_t)(end - at));
		if (!at) {
			log->searched_to = log->lines.number + count;
			return;
		}
	}
	*segment = (struct log_segment){ XXH3_128bits(text, (size_t)(at - text)), count };
	known = hashmap_find(&log->segments, segment->hash.low64, same_segment, segment);
	if (known) {
		segment->stack = known->stack;
		lines_pass(&log->lines, (size_t)(at - text), count);
	}
}

/* Returns the stack of the allocation that is held back, or NULL if memory runs out. */
static const struct stack *end_stack(struct systemtap_log *log)
{
	struct log_segment *segment = &log->segment, *copy;
	/* A segment with a warning or a record in it must be read each time. */
	bool only_frames = segment->line_count && !log->lost &&
			   log->lines.number == log->record_line + segment->line_count + 1 &&
			   log->lines.last_skipped < log->record_line;

	if (segment->stack)
		return segment->stack;
	segment->stack = stack_builder_stack(&log->builder);
	if (!segment->stack || !only_frames)
		return segment->stack;
	if (log->segments.count >=
	    MIN(MAX_KNOWN_STACKS, stack_table_limit(log->builder.stacks) / KNOWN_STACK_COST))
		hashmap_clear(&log->segments, free);
	copy = hashmap_add_new(&log->segments, segment->hash.low64, sizeof(*copy));
	if (!copy)
		return NULL;
	*copy = *segment;
	return segment->stack;
}

static int end_record(struct systemtap_log *log)
{
	int err = 0;

	if (log->address) {
		struct event event = {
			.kind = EVENT_ALLOC,
			.address = log->address,
			.size = log->size,
			.stack = end_stack(log),
		};

		err = event.stack ? emit(log, &event) : -ENOMEM;
	}
	if (!err && log->lost) {
		struct event event = {
			.kind = EVENT_GAP,
			.gap = { .until = log->time + 1, .frees = log->lost },
		};

		err = emit(log, &event);
	}
	log->address = log->lost = log->builder.depth = 0;
	log->segment = (struct log_segment){ 0 };
	return err;
}

/* Fails with -EINVAL if the text is no record. */
static int take_record(struct systemtap_log *log, const char *text)
{
	uint64_t address, size = 0;
	bool is_free = *text == 'f';
	int err;

	if (!line_match(text, is_free ? FREE_RECORD : MALLOC_RECORD, &address, &size) ||
	    (address && size > READER_MAX_SIZE))
		return -EINVAL;
	lines_count_record(&log->lines);
	err = end_record(log);
	if (err || !address)
		return err;
	if (is_free)
		return emit(log, &(struct event){ .kind = EVENT_FREE, .address = address });
	/* With neither a newline nor the usual stack behind it, the size may lack digits. */
	if (log->lines.unended && log->has_frames) {
		lines_damaged(&log->lines);
		return 0;
	}
	log->address = address;
	log->size = size;
	log->record_line = log->lines.number;
	skip_known_stack(log);
	return 0;
}

/* Returns how many events a warning says were lost. That is 1 if it gives no number. */
static uint64_t events_lost(const char *text)
{
	const char *skipped = strcasestr(text, "skipped probes:");
	uint64_t count;

	if (skipped && line_match(strchr(skipped, ':'), ": %u", &count))
		return count;
	if (!strcasestr(text, "transport failure") && !strcasestr(text, " lost") &&
	    !(strcasestr(text, "skipped") && strcasestr(text, "probe")))
		return 0;
	return line_match(strpbrk(text, "0123456789"), "%u", &count) && count ? count : 1;
}

static void take_warning(struct systemtap_log *log, const char *text)
{
	uint64_t lost = events_lost(text);

	if (!lost) {
		lines_skip(&log->lines);
		return;
	}
	log->lost += MIN(lost, UINT32_MAX);
	if (!log->first_loss_line)
		log->first_loss_line = log->lines.number;
}

/* sprint_ubacktrace() stops at a fixed length, anywhere in a frame. Keeps what is certain. */
static int take_cut_frame(struct systemtap_log *log, const char *text, size_t length)
{
	const char *bracket = memchr(text, '[', length);
	size_t name = strspn(text, SYMBOL_LETTERS);

	if (!log->builder.depth || log->lines.unended)
		return -EINVAL;
	if (bracket && bracket > text && !memchr(text, ']', length))
		return backtrace_push(&log->builder, BACKTRACE_SYSTEMTAP, text,
				      (size_t)(bracket - text - 1));
	return name >= length || !strncmp(text + name, "+0x", length - name) ? 0 : -EINVAL;
}

/* Takes a record that follows a cut frame, which lost its newline, or a prefix of the script's. */
static int take_midline_record(struct systemtap_log *log, const char *text)
{
	const char *record = strstr(text, "malloc: 0x");

	if (!record)
		record = strstr(text, "free: 0x");
	if (!record || record == text || (!log->builder.depth && !line_is_blank(record[-1])))
		return -EINVAL;
	take_cut_frame(log, text, (size_t)(record - text));
	return take_record(log, record);
}

static int take_other_line(struct systemtap_log *log, const char *text)
{
	int err;

	if (line_match(text, "<no user backtrace"))
		return 0;
	if (line_match(text, "WARNING:") || line_match(text, "ERROR:")) {
		take_warning(log, text);
		return 0;
	}
	if (log->lines.has_records && (line_match(text, "malloc:") || line_match(text, "free:"))) {
		lines_damaged(&log->lines);
		return end_record(log);
	}
	err = take_midline_record(log, text);
	if (err == -EINVAL)
		err = take_cut_frame(log, text, log->lines.length);
	if (err != -EINVAL)
		return err;
	lines_skip(&log->lines);
	return 0;
}

static int take_line(struct systemtap_log *log)
{
	const char *text = log->lines.text;
	int err = *text == 'm' || *text == 'f' ? take_record(log, text) : -EINVAL;

	if (err != -EINVAL)
		return err;
	/* Frames that belong to no allocation are parsed only to be known for what they are. */
	if (!log->address)
		log->builder.depth = 0;
	err = backtrace_push(&log->builder, BACKTRACE_SYSTEMTAP, text, log->lines.length);
	if (err == -EINVAL)
		return take_other_line(log, text);
	log->has_frames = true;
	return err;
}

static int read_log(FILE *in, struct reading *reading, struct error *error)
{
	static const struct origin origin = {
		.tool = "systemtap",
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS,
		.spaces = 1 << SPACE_HEAP,
	};
	struct systemtap_log log = { reading, { in }, { reading->stacks, SPACE_HEAP } };
	int err = reading->begin(reading, &origin, &log.sink, error);

	while (!err && lines_next(&log.lines))
		err = take_line(&log);
	if (!err)
		err = end_record(&log);
	err = lines_close(&log.lines, err, reading, error);
	stack_builder_release(&log.builder);
	hashmap_clear(&log.segments, free);
	if (!err && !log.lines.has_records)
		return error_set(
			error, -ENODATA,
			"%s has %s records of a SystemTap malloc log\n"
			"  the script must print \"malloc: 0xADDRESS, bytes: N\" before each"
			" stack, and \"free: 0xADDRESS\"",
			reading->name, log.has_frames ? "frames, but no" : "no");
	if (!err && log.first_loss_line)
		log_printf(reading->notes,
			   "%s: SystemTap lost events (line %" PRIu64
			   "), so what was live then is uncertain\n"
			   "  give it larger buffers with stap -s",
			   reading->name, log.first_loss_line);
	return err;
}

/* Frames alone are claimed too, so that the user is told what the script left out. */
static bool is_record(const char *text)
{
	const char *record = strstr(text, "malloc:");
	uint64_t number;

	return line_match(record, MALLOC_RECORD, &number, &number) ||
	       line_match(text, FREE_RECORD, &number) ||
	       (line_match(text, "0x%x : %w", &number) && strstr(text, "/0x"));
}

static bool recognise(const char *head, size_t size)
{
	return lines_contain(head, size, is_record);
}

const struct reader systemtap_reader = {
	.name = "systemtap",
	.summary = "a SystemTap log of malloc: and free: records",
	.recognise = recognise,
	.read = read_log,
};
