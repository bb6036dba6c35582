/* SPDX-License-Identifier: GPL-2.0 */
/* Lines for a terminal, cut to a fixed width. Control characters and broken UTF-8 become \xNN. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#define SCREEN_COLUMNS 160

#define SCREEN_BOLD "\033[1m"
#define SCREEN_RED "\033[31m"
#define SCREEN_PLAIN "\033[m"

struct screen {
	FILE *out;
	bool colour;
	size_t column;
};

/* Returns at least as many columns as a terminal needs for the text. */
size_t screen_width(const char *text);

/* Adds at most `limit` columns to the line. An ellipsis stands for what does not fit. */
void screen_put(struct screen *screen, const char *text, size_t limit);
void screen_printf(struct screen *screen, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/*
 * Prints the whole of a text, and ends the line. A line that is too long is broken between words,
 * and `indent` goes before each line but the first.
 */
void screen_put_lines(struct screen *screen, const char *text, const char *indent);
/* Prints each text in full, as a note. */
void screen_put_warnings(struct screen *screen, const char *const *texts, size_t count);
void screen_style(const struct screen *screen, const char *code);
void screen_end_line(struct screen *screen);

/* Prints the rest of a line, and ends it. */
#define screen_line(screen, ...) (screen_printf(screen, __VA_ARGS__), screen_end_line(screen))
