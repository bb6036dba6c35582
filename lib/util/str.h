/* SPDX-License-Identifier: GPL-2.0 */
/* Handles text that came from outside: names of threads, files and functions, or a user's typo. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Either may be NULL, which equals only NULL. */
bool str_equal(const char *a, const char *b);
/* `text` may be NULL, which starts with nothing. */
bool str_starts_with(const char *text, const char *start);
/* Cuts the white space off both ends, in place. */
char *str_trim(char *text);

/*
 * Returns the length of the valid UTF-8 character that `text` starts with, or 0 if there is none.
 */
size_t str_utf8_length(const char *text);
/* Tells whether the text starts with a control character: C0, DEL or C1. */
bool str_is_control(const char *text);

/* Prints text that a terminal must not obey: control characters and broken UTF-8 become \xNN. */
void str_print(FILE *out, const char *text);

/* Finds the candidate that a mistyped word most likely meant. Start with { .word = word }. */
struct str_guess {
	const char *word;
	const char *best; /* NULL while none is close enough */
	size_t distance;
};

void str_guess_offer(struct str_guess *guess, const char *candidate);
