// SPDX-License-Identifier: GPL-2.0
/* The line reader. Lines are tidied and ended in place, in a buffer that grows to the longest. */
#include "lines.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "line_match.h"
#include "util/array.h"

#define CHUNK_SIZE (64 * KIB)
#define ESCAPE '\033'
#define SUBSTITUTE '\032'
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool needs_scrubbing(const char *text, size_t size)
{
	return memchr(text, '\0', size) || memchr(text, ESCAPE, size) ||
	       memchr(text, NO_BREAK_SPACE[0], size);
}

/* Keeps the unfinished line, and reads more after it. */
static void refill(struct lines *lines)
{
	size_t kept = lines->end - lines->start, size;
	char *chunk;

	if (ARRAY_RESERVE(lines->buffer, lines->capacity, kept + CHUNK_SIZE + 1)) {
		lines->failure = -ENOMEM;
		return;
	}
	if (lines->start)
		memmove(lines->buffer, lines->buffer + lines->start, kept);
	chunk = lines->buffer + kept;
	size = fread(chunk, 1, CHUNK_SIZE, lines->in);
	lines->start = 0;
	lines->end = kept + size;
	lines->drained = size < CHUNK_SIZE;
	lines->needs_scrubbing = lines->needs_scrubbing || needs_scrubbing(chunk, size);
	if (!lines->newline && memchr(chunk, '\n', size))
		lines->newline = '\n';
	else if (!lines->newline && size && memchr(chunk, '\r', size - !lines->drained))
		lines->newline = '\r';
}

/* Returns the end of the next line, which begins at lines->start, or NULL. */
static char *find_end(struct lines *lines)
{
	size_t searched = 0;

	while (!lines->failure) {
		size_t size = lines->end - lines->start;
		char *end = NULL;

		if (lines->newline && size > searched)
			end = memchr(lines->buffer + lines->start + searched, lines->newline,
				     size - searched);
		if (end)
			return end;
		searched = size;
		if (size > LINES_MAX_LENGTH) {
			lines->failure = -EMSGSIZE;
		} else if (!lines->drained) {
			refill(lines);
		} else {
			/* After a read error, a line with no newline is surely cut short. */
			if (!size || ferror(lines->in))
				break;
			lines->unended = true;
			return lines->buffer + lines->end++;
		}
	}
	return NULL;
}

/* Drops colours, and replaces no-break spaces and NULs. Returns the new end. */
static char *scrub(char *text, const char *end)
{
	char *out = text;

	while (text < end) {
		size_t colour = text[0] == ESCAPE && text[1] == '[' ?
					2 + strspn(text + 2, "0123456789;") :
					0;

		if (colour && (text[colour] == 'm' || text[colour] == 'K')) {
			text += colour + 1;
		} else if (text[0] == NO_BREAK_SPACE[0] && text[1] == NO_BREAK_SPACE[1]) {
			*out++ = ' ';
			text += 2;
		} else {
			*out++ = *text ? *text : SUBSTITUTE;
			text++;
		}
	}
	return out;
}

static void tidy(struct lines *lines, char *start, char *end)
{
	const char *text = start;

	*end = '\0';
	if (lines->needs_scrubbing)
		end = scrub(start, end);
	while (end > start && (unsigned char)end[-1] <= ' ' &&
	       (line_is_blank(end[-1]) || end[-1] == '\r' || end[-1] == '\f'))
		end--;
	*end = '\0';
	/* Files that were joined have a mark in the middle. */
	if (*text == BYTE_ORDER_MARK[0])
		text = line_match(text, BYTE_ORDER_MARK) ?: text;
	while (line_is_blank(*text) || *text == '\r')
		text++;
	lines->text = text;
	lines->length = (size_t)(end - text);
}

bool lines_next(struct lines *lines)
{
	char *end;

	while ((end = find_end(lines))) {
		char *start = lines->buffer + lines->start;

		lines->start = (size_t)(end + 1 - lines->buffer);
		lines->number++;
		lines->unknown_size += (uint64_t)(end + 1 - start);
		if (lines->unknown_size > LINES_MAX_UNKNOWN) {
			lines->failure = -ENODATA;
			break;
		}
		tidy(lines, start, end);
		if (lines->length)
			return true;
	}
	return false;
}

const char *lines_peek(const struct lines *lines, size_t *size)
{
	*size = lines->end - lines->start;
	return lines->buffer + lines->start;
}

void lines_pass(struct lines *lines, size_t size, uint64_t count)
{
	lines->start += size;
	lines->number += count;
}

static void count_skipped(struct skipped_lines *lines, uint64_t number, const char *text)
{
	const size_t room = sizeof(lines->first_text) - sizeof("...");

	if (lines->count++ && lines->first_number < number)
		return;
	lines->first_number = number;
	snprintf(lines->first_text, sizeof(lines->first_text), "%.*s%s", (int)room, text,
		 strnlen(text, room + 1) > room ? "..." : "");
}

void lines_skip(struct lines *lines)
{
	lines->last_skipped = lines->number;
	if (lines->unended)
		lines->cut = true;
	else
		count_skipped(&lines->unknown, lines->number, lines->text);
}

void lines_skip_earlier(struct lines *lines, uint64_t number, const char *text)
{
	count_skipped(&lines->unknown, number, text);
}

void lines_damaged(struct lines *lines)
{
	if (lines->unended)
		lines->cut = true;
	else
		count_skipped(&lines->damaged, lines->number, lines->text);
}

static void log_skipped(const struct skipped_lines *lines, const char *kind,
			const struct reading *reading)
{
	if (lines->count)
		log_printf(reading->notes, "%s: skipped %" PRIu64 " %s%s line %" PRIu64 ": %s",
			   reading->name, lines->count, kind,
			   lines->count == 1 ? "," : "s; the first is", lines->first_number,
			   lines->first_text);
}

static void log_problems(const struct lines *lines, struct reading *reading)
{
	log_skipped(&lines->unknown, "unknown line", reading);
	log_skipped(&lines->damaged, "damaged record", reading);
	if (lines->cut)
		log_printf(reading->notes,
			   "%s is cut short in line %" PRIu64 "; what comes before it was read",
			   reading->name, lines->number);
	else if (ferror(lines->in))
		log_printf(reading->notes, "%s: reading stopped after line %" PRIu64, reading->name,
			   lines->number);
	if (lines->cut || lines->damaged.count)
		reading->missing |= missing_bit(MISSING_DAMAGED);
}

static void explain(const struct lines *lines, int err, const char *name, struct error *error)
{
	const char *hint = "is it really a capture of this format?";

	if (err == -EMSGSIZE)
		error_write(error, false,
			    "%s: line %" PRIu64 " is longer than the limit of %s\n  %s", name,
			    lines->number + 1, units_size(LINES_MAX_LENGTH).text, hint);
	else if (err == -ENODATA)
		error_write(error, false,
			    "%s: no record in the %s before line %" PRIu64
			    ", which is the limit\n  cut the other text out first",
			    name, units_size(LINES_MAX_UNKNOWN).text, lines->number);
	else if (err == -E2BIG)
		error_write(error, false,
			    "%s: the stack at line %" PRIu64
			    " is deeper than the limit of %d frames\n  %s",
			    name, lines->number, STACK_MAX_DEPTH, hint);
	else if (err == -EOVERFLOW)
		error_write(error, false,
			    "%s: by line %" PRIu64 " the total is beyond the limit of 2^63\n  %s",
			    name, lines->number, hint);
}

int lines_close(struct lines *lines, int err, struct reading *reading, struct error *error)
{
	if (!err)
		err = lines->failure;
	if (!err)
		log_problems(lines, reading);
	else if (!error->text[0])
		explain(lines, err, reading->name, error);
	free(lines->buffer);
	return err;
}

bool lines_contain(const char *head, size_t size, bool (*is_record)(const char *text))
{
	FILE *in = size ? fmemopen((void *)head, size, "r") : NULL;
	struct lines lines = { in };
	bool found = false;

	if (!in)
		return false;
	while (!found && lines_next(&lines))
		found = is_record(lines.text);
	free(lines.buffer);
	fclose(in);
	return found;
}
