// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the log of Argonne's memlog: one line for each allocation or free.
 *
 * The order of the lines is the order of the events. Threads may read the clock, which is CPU time,
 * in another order, so each time is raised to at least the one before it.
 */
#include "codec/line_match.h"
#include "codec/lines.h"
#include "memlog_frames.h"
#include "readers.h"
#include "util/base.h"
#include "util/clock.h"

#define MAX_SECONDS UINT32_MAX

struct record {
	bool is_free;
	uint64_t address, size;
	uint64_t time, rss, tid;
	const char *frames;
};

struct memlog {
	struct lines lines;
	struct memlog_frames frames;
	struct sink sink;
	uint64_t time, rss;
};

static const char *parse_time(const char *text, uint64_t *time)
{
	uint64_t seconds, unit = SECOND;

	text = line_match(text, " %u.", &seconds);
	if (!text || seconds > MAX_SECONDS)
		return NULL;
	for (*time = seconds * SECOND; *text >= '0' && *text <= '9'; text++) {
		unit /= 10;
		*time += unit * (uint64_t)(*text - '0');
	}
	return text;
}

static bool parse_record(const char *text, struct record *record)
{
	const char *rest;
	uint64_t rss_kib;

	*record = (struct record){ .is_free = *text == 'F' };
	text = record->is_free ? line_match(text, "F: %p", &record->address) :
				 line_match(text, "M: %u %p", &record->size, &record->address);
	text = line_match(parse_time(text, &record->time), " %u %u ", &rss_kib, &record->tid);
	if (!text || rss_kib > READER_MAX_SIZE / KIB ||
	    (record->address && record->size > READER_MAX_SIZE))
		return false;
	record->rss = rss_kib * KIB;
	/* The sizes of malloc's arenas, which are negative once its counters have wrapped. */
	for (int i = 0; i < 2; i++) {
		rest = line_match(text + (*text == '-'), "%d");
		if (rest && (!*rest || line_is_blank(*rest)))
			text = line_match(rest, " ");
	}
	record->frames = text;
	return !record->is_free || !*text;
}

static int emit(struct memlog *log, const struct record *record, const struct stack *stack)
{
	struct event event = {
		.time = log->time = MAX(record->time, log->time),
		.kind = record->is_free ? EVENT_FREE : EVENT_ALLOC,
		.space = space_id(SPACE_HEAP, 0),
		.address = record->address,
		.size = record->size,
		.stack = stack,
		.tid = (uint32_t)record->tid,
	};
	int err = record->address ? sink_take(&log->sink, &event) : 0;

	/* The gauge comes second: the view at the peak includes the record that reached it. */
	if (err || record->rss == log->rss)
		return err;
	log->rss = record->rss;
	event = (struct event){ .time = log->time, .kind = EVENT_RSS, .rss.bytes = record->rss };
	return sink_take(&log->sink, &event);
}

static int take_line(struct memlog *log)
{
	const char *text = log->lines.text;
	const struct stack *stack = NULL;
	struct record record;
	int err = parse_record(text, &record) ? 0 : -EINVAL;

	if (!err && !record.is_free)
		err = memlog_frames_stack(&log->frames, record.frames, &stack);
	if (!err) {
		lines_count_record(&log->lines);
		return emit(log, &record, stack);
	}
	if (err != -EINVAL)
		return err;
	if (line_match(text, "M: %d") || line_match(text, "F: 0"))
		lines_damaged(&log->lines);
	else
		lines_skip(&log->lines);
	return 0;
}

static int read_log(FILE *in, struct reading *reading, struct error *error)
{
	static const struct origin origin = {
		.tool = "memlog",
		.traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_OBJECTS | ORIGIN_RSS |
			  ORIGIN_CPU_TIMES,
		.spaces = 1 << SPACE_HEAP,
	};
	struct memlog log = { { in }, { reading, { reading->stacks, SPACE_HEAP } } };
	int err = reading->begin(reading, &origin, &log.sink, error);

	while (!err && lines_next(&log.lines))
		err = take_line(&log);
	err = lines_close(&log.lines, err, reading, error);
	memlog_frames_release(&log.frames);
	if (!err && !log.lines.has_records)
		return error_set(
			error, -ENODATA,
			"%s has no records of memlog\n  they begin with \"M: \" or \"F: \"",
			reading->name);
	return err;
}

static bool is_record(const char *text)
{
	struct record record;

	return parse_record(text, &record);
}

static bool recognise(const char *head, size_t size)
{
	return lines_contain(head, size, is_record);
}

const struct reader memlog_reader = {
	.name = "memlog",
	.summary = "a log of Argonne's memlog",
	.recognise = recognise,
	.read = read_log,
};
