// SPDX-License-Identifier: GPL-2.0
/* Shortens a demangled name in one pass. It may be any text, so brackets need not balance. */
#include "short_name.h"

#include <ctype.h>
#include <string.h>

#include "util/base.h"
#include "util/str.h"

#define MAX_PARAMETERS 24 /* characters; a longer list becomes "(...)" */
#define ANONYMOUS "(anonymous namespace)::"
#define ABI_TAG "[abi:"
#define OPERATOR "operator"

struct shortener {
	const char *name, *at;
	struct label *buffer;
	size_t length;
	size_t start; /* in the buffer: past the return type, should this be a C++ name */
	bool in_name; /* no later space ends a return type */
	bool in_trait; /* within the outer brackets of Rust's "<Type as Trait>::method" */
};

static void put(struct shortener *shortener, const char *text, size_t length)
{
	length = MIN(length, sizeof(shortener->buffer->text) - 1 - shortener->length);
	memcpy(shortener->buffer->text + shortener->length, text, length);
	shortener->length += length;
}

static void copy(struct shortener *shortener, size_t length)
{
	put(shortener, shortener->at, length);
	shortener->at += length;
}

/*
 * Returns the length up to and including the bracket that closes the one at `text`, or to the end.
 */
static size_t bracket_length(const char *text, char close)
{
	size_t depth = 1, length = 1;

	for (; depth && text[length]; length++) {
		if (text[length] == *text)
			depth++;
		else if (text[length] == close && !(close == '>' && text[length - 1] == '-'))
			depth--;
	}
	return length;
}

static bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_';
}

static bool at_operator(const struct shortener *shortener)
{
	const char *at = shortener->at;

	return str_starts_with(at, OPERATOR) && !is_word_character(at[strlen(OPERATOR)]) &&
	       (at == shortener->name || !is_word_character(at[-1]));
}

/* The brackets of "operator<<" and "operator()" enclose nothing. */
static void take_operator(struct shortener *shortener)
{
	static const char *const signs[] = { "()", "<=>", "<<=", ">>=", "<<", ">>", "<=", ">=",
					     "->", "==",  "-=",	 "--",	"<",  ">",  "=",  "-" };
	size_t i = 0;

	copy(shortener, strlen(OPERATOR));
	while (i < ARRAY_SIZE(signs) && !str_starts_with(shortener->at, signs[i]))
		i++;
	copy(shortener, i < ARRAY_SIZE(signs) ? strlen(signs[i]) : 0);
	shortener->in_name = true;
}

/* Returns whether the name goes on, as that of a lambda does after its function's parameters. */
static bool take_parameters(struct shortener *shortener, bool keep)
{
	size_t length = bracket_length(shortener->at, ')');
	const char *rest = shortener->at + length;
	char *text = shortener->buffer->text;

	shortener->length -= shortener->start;
	memmove(text, text + shortener->start, shortener->length);
	shortener->start = 0;
	shortener->in_name = true;
	if (str_starts_with(rest, " const"))
		rest += strlen(" const");
	if (str_starts_with(rest, "::")) {
		shortener->at = rest;
		return true;
	}
	if (keep && length <= MAX_PARAMETERS && !memchr(shortener->at, '<', length))
		put(shortener, shortener->at, length);
	else if (keep)
		put(shortener, "(...)", strlen("(...)"));
	return false;
}

bool is_clone_suffix(const char *rest)
{
	static const char *const numbered[] = { ".isra.", ".constprop.", ".part.",
						".cold.", ".llvm.",	 ".lto_priv." };

	for (size_t i = 0; *rest == '.' && i < ARRAY_SIZE(numbered); i++) {
		size_t length = strlen(numbered[i]);

		if (!strncmp(rest, numbered[i], length) && isdigit((unsigned char)rest[length]))
			return true;
	}
	return !strcmp(rest, ".cold");
}

static bool step(struct shortener *shortener, bool parameters)
{
	const char *at = shortener->at;
	bool after_name = at > shortener->name && at[-1] != ' ' && at[-1] != ':';

	if (after_name && is_clone_suffix(at))
		return false;
	if (str_starts_with(at, ANONYMOUS)) {
		shortener->at += strlen(ANONYMOUS);
	} else if (str_starts_with(at, ABI_TAG)) {
		shortener->at += bracket_length(at, ']');
	} else if (at_operator(shortener)) {
		take_operator(shortener);
	} else if (*at == '<' && at == shortener->name) {
		shortener->in_trait = shortener->in_name = true;
		copy(shortener, 1);
	} else if (*at == '<' && (after_name || shortener->in_name || at[-1] == ':')) {
		put(shortener, "<>", strlen("<>"));
		shortener->at += bracket_length(at, '>');
	} else if (*at == '(' && after_name && !shortener->in_trait) {
		return take_parameters(shortener, parameters);
	} else if (*at == '(' || *at == '{') {
		copy(shortener, bracket_length(at, *at == '(' ? ')' : '}'));
	} else {
		copy(shortener, 1);
		if (*at == ' ' && !shortener->in_name)
			shortener->start = shortener->length;
	}
	return true;
}

const char *short_name(const char *name, bool parameters, struct label *buffer)
{
	struct shortener shortener = { name, name, buffer };

	/* Go puts a receiver in parentheses, and JIT runtimes add a source file. */
	if (strstr(name, ".(") || strstr(name, ".<") ||
	    (strchr(name, '/') && !strstr(name, OPERATOR "/")))
		return name;
	while (*shortener.at && step(&shortener, parameters))
		continue;
	buffer->text[shortener.length] = '\0';
	return shortener.length ? buffer->text : name;
}
