// SPDX-License-Identifier: GPL-2.0
/* Parses event lists. Quotes and parentheses protect the separators "/" and ",". */
#include "event_spec.h"

#include <ctype.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

struct spec_parser {
	const char *text; /* the whole list, for messages */
	char *copy; /* which is cut into the strings of the specs */
	struct arena *arena;
	struct error *error;
};

static const struct {
	const char *prefix;
	enum spec_kind source;
	bool on_return;
} probe_kinds[] = {
	{ "kprobe", SOURCE_KPROBE, false },
	{ "kretprobe", SOURCE_KPROBE, true },
	{ "uprobe", SOURCE_UPROBE, false },
	{ "uretprobe", SOURCE_UPROBE, true },
};

enum attribute_type {
	ATTRIBUTE_TEXT,
	ATTRIBUTE_STACK,
	ATTRIBUTE_DEPTH,
	ATTRIBUTE_IGNORED
};

static const struct attribute {
	const char *name;
	enum attribute_type type;
	size_t offset;
} attributes[] = {
	{ "ptr", ATTRIBUTE_TEXT, offsetof(struct event_spec, pointer) },
	{ "size", ATTRIBUTE_TEXT, offsetof(struct event_spec, size) },
	{ "stack", ATTRIBUTE_STACK },
	{ "max-stack", ATTRIBUTE_DEPTH },
	{ "alias", ATTRIBUTE_TEXT, offsetof(struct event_spec, alias) },
	{ "cpus", ATTRIBUTE_TEXT, offsetof(struct event_spec, cpus) },
	{ "key", ATTRIBUTE_IGNORED },
};

/* Shows, under the message already written, where the mistake is. */
static int point_at(const struct spec_parser *parser, const char *place)
{
	error_append(parser->error, "\n  %s\n  %*s^", parser->text, (int)(place - parser->copy),
		     "");
	return -EINVAL;
}

#define fail_at(parser, place, ...) \
	(error_write((parser)->error, true, __VA_ARGS__), point_at(parser, place))

/* Finds the first of `separators` that nothing protects, or else the end. */
static int find_separator(const struct spec_parser *parser, char *start, const char *separators,
			  char **found)
{
	const char *quote = NULL, *parenthesis = NULL;
	size_t depth = 0;
	char *p;

	for (p = start; *p && (quote || depth || !strchr(separators, *p)); p++) {
		if (quote && *p == '\\' && p[1])
			p++;
		else if (quote)
			quote = *p == *quote ? NULL : quote;
		else if (*p == '"' || *p == '\'')
			quote = p;
		else if (*p == '(' && !depth++)
			parenthesis = p;
		else if (*p == ')' && depth)
			depth--;
	}
	*found = p;
	if (quote || depth)
		return fail_at(parser, quote ? quote : parenthesis, "this %s is never closed",
			       quote ? "quote" : "parenthesis");
	return 0;
}

/* Removes quotes that enclose the whole of a text. */
static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + length - 1)
		return text;
	text[length - 1] = '\0';
	return text + 1;
}

static int parse_source(const struct spec_parser *parser, struct event_spec *spec, char *text)
{
	char *colon = strchr(text, ':'), *at;

	spec->text = arena_string(parser->arena, text);
	if (!spec->text)
		return -ENOMEM;
	if (!colon || colon == text || !colon[1])
		return fail_at(parser, text,
			       "an event is written sys:name, kprobe:func or uprobe:func@\"file\"; "
			       "\"perf-prof list\" shows the tracepoints");
	*colon = '\0';
	spec->name = colon + 1;
	for (size_t i = 0; i < ARRAY_SIZE(probe_kinds); i++) {
		if (!strcmp(text, probe_kinds[i].prefix)) {
			spec->source = probe_kinds[i].source;
			spec->on_return = probe_kinds[i].on_return;
		}
	}
	if (spec->source == SOURCE_TRACEPOINT)
		spec->system = text;
	if (spec->source != SOURCE_UPROBE)
		return 0;
	at = strchr(colon + 1, '@');
	if (!at || at == colon + 1 || !at[1] || !strcmp(at + 1, ".") || !strcmp(at + 1, ".."))
		return fail_at(
			parser, colon + 1,
			"a uprobe needs a function and a quoted file, as in %s:malloc@\"./app\"",
			text);
	*at = '\0';
	spec->file = unquote(at + 1);
	return 0;
}

static int reject_attribute(const struct spec_parser *parser, const char *name)
{
	struct str_guess guess = { .word = name };

	error_write(parser->error, true, "an event has no attribute \"%s\"", name);
	point_at(parser, name);
	error_append(parser->error, "\n  its attributes:");
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		error_append(parser->error, " %s", attributes[i].name);
		str_guess_offer(&guess, attributes[i].name);
	}
	if (guess.best)
		error_append(parser->error, "\n  did you mean %s?", guess.best);
	else
		error_append(parser->error, "\n  to divide, use parentheses: size=(bits/8)");
	return -EINVAL;
}

static const struct attribute *find_attribute(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
		if (!strncmp(name, attributes[i].name, length) && !attributes[i].name[length])
			return &attributes[i];
	}
	return NULL;
}

static int parse_attribute(const struct spec_parser *parser, struct event_spec *spec, char *text)
{
	char *value = text, *name = str_trim(strsep(&value, "="));
	const struct attribute *attribute = find_attribute(name, strlen(name));
	uint64_t depth;

	if (!attribute)
		return reject_attribute(parser, name);
	value = value ? unquote(str_trim(value)) : NULL;
	if (attribute->type == ATTRIBUTE_STACK) {
		spec->stack = true;
		return value ? fail_at(parser, value, "stack takes no value") : 0;
	}
	if (!value || !*value)
		return fail_at(parser, name, "%s needs a value after \"=\"", name);
	if (attribute->type == ATTRIBUTE_TEXT)
		*(const char **)(void *)((char *)spec + attribute->offset) = value;
	if (attribute->type != ATTRIBUTE_DEPTH)
		return 0;
	if (units_parse_number(value, &depth) || !depth || depth > UINT16_MAX)
		return fail_at(parser, value, "max-stack takes a number of frames");
	spec->stack = true;
	spec->max_stack = (uint16_t)depth;
	return 0;
}

static int parse_filter(const struct spec_parser *parser, struct event_spec *spec, char *text)
{
	size_t length = strcspn(text, "=");

	if (*text && find_attribute(text, length) &&
	    (text[length] ? text[length + 1] != '=' : !strcmp(text, "stack")))
		return fail_at(parser, text,
			       "the filter comes first: with none, put two slashes before %s",
			       text);
	spec->filter = *text ? unquote(text) : NULL;
	return 0;
}

/* A list of CPUs has commas of its own, and no event begins with a digit. */
static int find_part_end(const struct spec_parser *parser, char *part, char **end)
{
	int err = find_separator(parser, part, "/,", end);

	while (!err && str_starts_with(part, "cpus=") && **end == ',' &&
	       isdigit((unsigned char)(*end)[1]))
		err = find_separator(parser, *end + 1, "/,", end);
	return err;
}

/* Leaves *rest at the next event, or NULL after the last. */
static int parse_event(const struct spec_parser *parser, struct event_spec *spec, char **rest)
{
	char *part = *rest, *end, separator = '/';

	for (size_t index = 0; separator == '/'; index++, part = end + 1) {
		int err = find_part_end(parser, part, &end);

		if (err)
			return err;
		separator = *end;
		*end = '\0';
		part = str_trim(part);
		if (index == 0)
			err = parse_source(parser, spec, part);
		else if (index == 1)
			err = parse_filter(parser, spec, part);
		else if (*part)
			err = parse_attribute(parser, spec, part);
		if (err)
			return err;
	}
	*rest = separator && *part ? part : NULL;
	return 0;
}

int event_specs_parse(struct event_specs *specs, const char *text, struct arena *arena,
		      struct error *error)
{
	struct spec_parser parser = { text, arena_string(arena, text), arena, error };
	char *rest = parser.copy;
	int err = rest ? 0 : -ENOMEM;

	while (rest && !err) {
		struct event_spec *spec = ARRAY_APPEND(specs->items, specs->count, specs->capacity);

		if (!spec)
			return -ENOMEM;
		*spec = (struct event_spec){ 0 };
		err = parse_event(&parser, spec, &rest);
	}
	return err;
}
