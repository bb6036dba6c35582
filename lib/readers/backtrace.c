// SPDX-License-Identifier: GPL-2.0
/*
 * Parses a frame of the form
 *
 *     [INDEX] ["[<ADDRESS>]"] [0xADDRESS [:]] [SYMBOL[+0xOFFSET[/0xSIZE]]] [PLACE]
 *             ["[MODULE]"] [PLACE]
 *
 * Symbols and paths may hold anything, so the parts are taken off both ends of a copy, and the
 * symbol is what remains. Nearly all is optional: the dialect decides what is enough for a frame.
 */
#include "backtrace.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codec/line_match.h"

#define KERNEL_PATH "[kernel.kallsyms]"
#define MAX_KERNEL_MODULE 64

struct frame_parts {
	char *rest;
	struct frame_text frame;
	struct line line;
	char kernel_module[MAX_KERNEL_MODULE + sizeof("[]")];
	bool has_address, has_displacement;
};

static void cut_at(struct frame_parts *parts, char *end)
{
	while (end > parts->rest && line_is_blank(end[-1]))
		end--;
	*end = '\0';
}

static void skip_to(struct frame_parts *parts, const char *rest)
{
	parts->rest += line_match(rest, " ") - parts->rest;
}

static void take_suffix(struct frame_parts *parts, const char *suffix)
{
	size_t length = strlen(parts->rest), wanted = strlen(suffix);

	if (length >= wanted && !strcmp(parts->rest + length - wanted, suffix))
		cut_at(parts, parts->rest + length - wanted);
}

static void take_addresses(struct frame_parts *parts, enum backtrace_dialect dialect)
{
	const char *rest = line_match(parts->rest, "%d [<");
	uint64_t address;

	if (!rest)
		rest = line_match(parts->rest, "[<");
	if (rest && strstr(rest, ">]")) {
		/* The kernel mostly prints a hash here, which has only 32 bits. */
		if (line_match(rest, "%x>]", &address) &&
		    (dialect != BACKTRACE_KERNEL || address > UINT32_MAX))
			parts->frame.address = address;
		parts->has_address = true;
		skip_to(parts, strstr(rest, ">]") + 2);
	}
	rest = line_match(parts->rest, "0x%x", &address);
	if (rest && (!*rest || line_is_blank(*rest))) {
		const char *colon = line_match(rest, " :");

		parts->frame.address = address;
		parts->has_address = true;
		skip_to(parts, colon ? colon : rest);
	}
}

/* Takes a final "+0xOFFSET" or "+0xOFFSET/0xSIZE" off the text. */
static bool take_offset(char *text, uint64_t *result)
{
	char *plus = strrchr(text, '+');
	uint64_t offset, size;

	if (!line_match(plus, "+0x%x$", &offset) &&
	    !line_match(plus, "+0x%x/0x%x$", &offset, &size))
		return false;
	*plus = '\0';
	*result = offset;
	return true;
}

/* Returns the last "at" that is a word of its own, or NULL. */
static char *find_at(char *text)
{
	char *found = NULL;

	for (char *at = text; (at = strstr(at, "at")); at++) {
		if ((at == text || line_is_blank(at[-1])) && line_is_blank(at[2]))
			found = at;
	}
	return found;
}

/* Takes "at FILE:LINE", "FILE:LINE", or the "(FILE:LINE FILE:LINE)" of decode_stacktrace.sh. */
static void take_place(struct frame_parts *parts)
{
	char *colon = strrchr(parts->rest, ':'), *file = colon, *start;
	uint64_t number;
	const char *rest = line_match(colon, ":%u", &number);

	if (!rest || number > UINT32_MAX || (*rest && strcmp(rest, ")") != 0))
		return;
	while (file > parts->rest && !line_is_blank(file[-1]) && file[-1] != '(')
		file--;
	start = *rest ? strchr(parts->rest, '(') : find_at(parts->rest);
	if (start && !*rest)
		file = start + (line_match(start, "at ") - start);
	else if (!*rest && file > parts->rest)
		start = file - 1;
	if (!start || start >= file || file >= colon)
		return;
	*colon = '\0';
	parts->line.file = file;
	parts->line.number = (uint32_t)number;
	cut_at(parts, start);
}

static void take_module(struct frame_parts *parts)
{
	size_t length = strlen(parts->rest);
	char *open = parts->rest + length;

	if (!length || open[-1] != ']')
		return;
	do
		open--;
	while (open > parts->rest && !(*open == '[' && line_is_blank(open[-1])));
	if (*open != '[')
		return;
	parts->rest[length - 1] = '\0';
	take_offset(open + 1, &parts->frame.offset);
	parts->frame.module = open[1] ? open + 1 : NULL;
	cut_at(parts, open);
}

static void take_apart(struct frame_parts *parts, enum backtrace_dialect dialect)
{
	take_addresses(parts, dialect);
	take_suffix(parts, "(inexact)");
	take_suffix(parts, "[inline]");
	take_place(parts);
	take_module(parts);
	if (!parts->line.file)
		take_place(parts);
	parts->has_displacement = take_offset(parts->rest, &parts->frame.displacement);
	if (*parts->rest)
		parts->line.function = parts->rest;
}

static bool is_frame(const struct frame_parts *parts, enum backtrace_dialect dialect)
{
	const char *function = parts->line.function, *module = parts->frame.module;
	bool one_word = function && !strpbrk(function, " \t");

	if (dialect == BACKTRACE_BCC && !function)
		return parts->has_address || (module && !strcmp(module, "unknown"));
	/* Only bcc demangles, so only its names have blanks; but none has a colon before one. */
	if (dialect == BACKTRACE_BCC)
		return parts->has_address ||
		       ((parts->has_displacement || module) && !strstr(function, ": "));
	if (!function)
		return parts->has_address;
	if (dialect == BACKTRACE_KERNEL && (parts->has_address || parts->line.file))
		return one_word && function[strlen(function) - 1] != ':';
	return one_word && parts->has_displacement;
}

/* What bcc prints for want of a name says less than an address does. */
static void forget_unknowns(struct frame_parts *parts)
{
	const char *function = parts->line.function, *module = parts->frame.module;

	if (module && !strcmp(module, "unknown"))
		parts->frame.module = NULL;
	if (function && (!strcmp(function, "[unknown]") || !strcmp(function, "<null sym>")))
		parts->line.function = NULL;
	if (!parts->line.function && !parts->has_address)
		parts->line.function = "[unknown]";
}

static struct frame *intern(struct stack_builder *builder, struct frame_parts *parts,
			    enum backtrace_dialect dialect)
{
	const char *module = parts->frame.module;

	if (dialect == BACKTRACE_BCC)
		forget_unknowns(parts);
	/* Kernel code is named as our own tracer names it. */
	if (dialect == BACKTRACE_KERNEL && module) {
		snprintf(parts->kernel_module, sizeof(parts->kernel_module), "[%.*s]",
			 MAX_KERNEL_MODULE, module);
		parts->frame.module = parts->kernel_module;
	} else if (module ? !strcmp(module, "kernel") :
			    dialect == BACKTRACE_KERNEL && parts->line.function) {
		parts->frame.module = KERNEL_PATH;
	}
	return stack_builder_frame(builder, parts->frame, parts->line);
}

static int push_new(struct stack_builder *builder, enum backtrace_dialect dialect, const char *text,
		    size_t length)
{
	char *copy = strndup(text, length);
	struct frame_parts parts = { .rest = copy };
	int err = -EINVAL;

	if (!copy)
		return -ENOMEM;
	take_apart(&parts, dialect);
	if (is_frame(&parts, dialect))
		err = stack_builder_push_new(builder, text, length,
					     intern(builder, &parts, dialect));
	free(copy);
	return err;
}

int backtrace_push(struct stack_builder *builder, enum backtrace_dialect dialect, const char *text,
		   size_t length)
{
	struct frame *frame = stack_builder_recall(builder, text, length);

	return frame ? stack_builder_push(builder, frame) :
		       push_new(builder, dialect, text, length);
}
