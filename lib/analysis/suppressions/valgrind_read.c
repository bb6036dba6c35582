// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the entries of valgrind's suppression files, a line at a time. An entry is "{", a name,
 * "TOOL,TOOL:KIND", for a leak perhaps "match-leak-kinds: KINDS", the calls, and "}".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/calls.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "util/wildcard.h"
#include "valgrind_entry.h"

#define KINDS_PREFIX "match-leak-kinds:"
#define DIGITS "0123456789"

/* valgrind's log has entries between its own lines, which start with "==PID==" or "--PID--". */
static bool is_log_line(const char *line)
{
	size_t digits;

	if (!str_starts_with(line, "==") && !str_starts_with(line, "--"))
		return false;
	digits = strspn(line + 2, DIGITS);
	return digits && !strncmp(line + 2 + digits, line, 2);
}

bool valgrind_wants_line(const struct valgrind_reader *reader, const char *line)
{
	return reader->state != VALGRIND_OUTSIDE || !strcmp(line, "{") || is_log_line(line);
}

void valgrind_entry_release(struct valgrind_entry *entry)
{
	for (size_t i = 0; i < entry->count; i++) {
		free(entry->locations[i].pattern);
		free(entry->locations[i].file);
		free(entry->locations[i].build_id);
	}
	free(entry->locations);
	free(entry->label);
	*entry = (struct valgrind_entry){ 0 };
}

static int read_name(struct valgrind_reader *reader, const char *line)
{
	char *label;

	if (asprintf(&label, "%s (%s:%zu)", line, path_base(reader->file), reader->opened) < 0)
		return -ENOMEM;
	reader->entry = (struct valgrind_entry){ label, LEAK_ALL };
	reader->state = VALGRIND_AT_TOOL;
	return 0;
}

static int read_tool(struct valgrind_reader *reader, char *line, size_t number, struct error *error)
{
	static const char *const calls[] = { "fun:", "obj:", "src:", KINDS_PREFIX };
	bool is_sound = strchr(line, ':'), for_memcheck = false;
	char *kind = line, *tools;

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		is_sound &= !str_starts_with(line, calls[i]);
	if (!is_sound)
		return error_usage(
			error,
			"%s:%zu: \"%.200s\" names no tool and kind of error\n"
			"  an entry starts with a line for its name, and then Memcheck:Leak",
			reader->file, number, line);
	for (tools = strsep(&kind, ":"); tools;)
		for_memcheck |= !strcmp(strsep(&tools, ","), "Memcheck");
	if (for_memcheck && strcmp(kind, "Leak") != 0 && !strcasecmp(str_trim(kind), "Leak"))
		return error_usage(error,
				   "%s:%zu: valgrind knows no such kind of error\n"
				   "  write Memcheck:Leak",
				   reader->file, number);
	reader->state =
		for_memcheck && !strcmp(kind, "Leak") ? VALGRIND_AT_KINDS : VALGRIND_IN_OTHER_ENTRY;
	return 0;
}

static int read_kinds(struct valgrind_reader *reader, char *list, size_t number,
		      struct error *error)
{
	static const struct {
		const char *name;
		uint32_t kinds;
	} known[] = {
		{ "definite", LEAK_DEFINITE }, { "indirect", LEAK_INDIRECT },
		{ "possible", LEAK_POSSIBLE }, { "reachable", LEAK_REACHABLE },
		{ "all", LEAK_ALL },	       { "none", 0 },
	};

	reader->entry.kinds = 0;
	do {
		const char *word = str_trim(strsep(&list, ","));
		size_t i = 0;

		while (i < ARRAY_SIZE(known) && strcmp(word, known[i].name) != 0)
			i++;
		if (i == ARRAY_SIZE(known))
			return error_usage(
				error,
				"%s:%zu: \"%.200s\" is no kind of leak\n"
				"  the kinds are definite, indirect, possible, reachable, all and none",
				reader->file, number, word);
		reader->entry.kinds |= known[i].kinds;
	} while (list && *list);
	reader->state = VALGRIND_IN_STACK;
	return 0;
}

/* valgrind's only wildcards are "*" and "?", so fnmatch() must not see its other ones. */
static char *escaped(const char *text)
{
	char *pattern = malloc(2 * strlen(text) + 1), *end = pattern;

	if (!pattern)
		return NULL;
	for (; *text; text++) {
		if (*text == '[' || *text == '\\')
			*end++ = '\\';
		*end++ = *text;
	}
	*end = '\0';
	return pattern;
}

/* Cuts ":LINE" off a source file's name. False if something else follows the colon. */
static bool take_line_number(char *text, uint32_t *line)
{
	char *digits = text;
	unsigned long long value;

	strsep(&digits, ":");
	if (!digits)
		return true;
	value = strtoull(digits, NULL, 10);
	*line = (uint32_t)value;
	return *digits && !digits[strspn(digits, DIGITS)] && value <= UINT32_MAX;
}

/* Cuts " in ^FILE$" off a function's name. */
static int take_file(char *text, struct valgrind_location *location)
{
	char *scope = strstr(text, PATTERN_SCOPE "^");

	if (!scope)
		return 0;
	*scope = '\0';
	location->file = strdup(scope + strlen(PATTERN_SCOPE));
	return location->file ? 0 : -ENOMEM;
}

/* Cuts " at OFFSET" or " at OFFSET of BUILD" off a path. Any other text is a part of the path. */
static int take_offset(char *text, struct valgrind_location *location)
{
	char *place = strstr(text, LOCATION_OFFSET), *rest;
	uint64_t offset = place ? strtoull(place + strlen(LOCATION_OFFSET), &rest, 16) : 0;

	if (!offset || (*rest && !str_starts_with(rest, LOCATION_BUILD)))
		return 0;
	*place = '\0';
	location->offset = offset;
	if (!*rest)
		return 0;
	location->build_id = strdup(rest + strlen(LOCATION_BUILD));
	return location->build_id ? 0 : -ENOMEM;
}

static int add_location(struct valgrind_entry *entry, struct valgrind_location model, char *text)
{
	struct valgrind_location *location;

	if (ARRAY_PUSH(entry->locations, entry->count, entry->capacity, model))
		return -ENOMEM;
	location = &entry->locations[entry->count - 1];
	if (location->kind == LOCATION_FUNCTION && take_file(text, location))
		return -ENOMEM;
	if (location->kind == LOCATION_OBJECT && take_offset(text, location))
		return -ENOMEM;
	location->pattern = escaped(text);
	if (!location->pattern)
		return -ENOMEM;
	location->literal_length = strcspn(location->pattern, "*?\\");
	return 0;
}

static int read_location(struct valgrind_reader *reader, char *line, size_t number,
			 struct error *error)
{
	static const char *const prefixes[] = {
		[LOCATION_FUNCTION] = "fun:", [LOCATION_OBJECT] = "obj:", [LOCATION_SOURCE] = "src:"
	};
	struct valgrind_location location = { LOCATION_ANY_CALLS };
	char *text = line;

	for (enum location_kind kind = LOCATION_FUNCTION; kind < ARRAY_SIZE(prefixes); kind++) {
		if (str_starts_with(line, prefixes[kind])) {
			location.kind = kind;
			text = line + strlen(prefixes[kind]);
		}
	}
	if (location.kind == LOCATION_ANY_CALLS && strcmp(line, "...") != 0)
		return error_usage(
			error,
			"%s:%zu: \"%.200s\" names no call\n"
			"  write fun:NAME, obj:PATH, src:FILE or ..., and end the entry with }",
			reader->file, number, line);
	if (location.kind == LOCATION_SOURCE && !take_line_number(text, &location.line))
		return error_usage(error,
				   "%s:%zu: no line number follows the colon\n"
				   "  write src:FILE or src:FILE:LINE",
				   reader->file, number);
	reader->state = VALGRIND_IN_STACK;
	return add_location(&reader->entry, location, text);
}

static int close_entry(struct valgrind_reader *reader, struct valgrind_entry *complete,
		       struct error *error)
{
	struct valgrind_entry *entry = &reader->entry;
	bool is_other = reader->state == VALGRIND_IN_OTHER_ENTRY;

	reader->state = VALGRIND_OUTSIDE;
	if (is_other) {
		valgrind_entry_release(entry);
		return 0;
	}
	for (size_t i = 0; i < entry->count; i++) {
		if (entry->locations[i].kind != LOCATION_ANY_CALLS) {
			*complete = *entry;
			*entry = (struct valgrind_entry){ 0 };
			return 1;
		}
	}
	return error_usage(error,
			   "%s:%zu: the entry names no call\n"
			   "  give it a name, Memcheck:Leak, and a line of fun:, obj: or src:",
			   reader->file, reader->opened);
}

static int refuse_unclosed(const struct valgrind_reader *reader, struct error *error)
{
	return error_usage(error, "%s:%zu: the entry is never closed\n  end it with a line of }",
			   reader->file, reader->opened);
}

int valgrind_read_line(struct valgrind_reader *reader, char *line, size_t number,
		       struct valgrind_entry *complete, struct error *error)
{
	bool opens = !strcmp(line, "{");

	if (reader->state == VALGRIND_OUTSIDE) {
		reader->state = opens ? VALGRIND_AT_NAME : VALGRIND_OUTSIDE;
		reader->opened = number;
		return 0;
	}
	if (opens)
		return refuse_unclosed(reader, error);
	if (!strcmp(line, "}"))
		return close_entry(reader, complete, error);
	if (reader->state == VALGRIND_IN_OTHER_ENTRY)
		return 0;
	if (reader->state == VALGRIND_AT_NAME)
		return read_name(reader, line);
	if (reader->state == VALGRIND_AT_TOOL)
		return read_tool(reader, line, number, error);
	if (reader->state == VALGRIND_AT_KINDS && str_starts_with(line, KINDS_PREFIX))
		return read_kinds(reader, line + strlen(KINDS_PREFIX), number, error);
	return read_location(reader, line, number, error);
}

int valgrind_read_end(struct valgrind_reader *reader, int err, struct error *error)
{
	valgrind_entry_release(&reader->entry);
	return err || reader->state == VALGRIND_OUTSIDE ? err : refuse_unclosed(reader, error);
}
