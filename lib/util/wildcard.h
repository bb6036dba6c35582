/* SPDX-License-Identifier: GPL-2.0 */
/* Matches the patterns of LeakSanitizer's suppressions. */
#pragma once

#include <stdbool.h>

/*
 * A pattern matches anywhere in the text. "*" stands for any run of characters, a leading "^"
 * for the start, and a closing "$" for the end. Nothing matches a NULL or empty text.
 */
bool wildcard_matches(const char *pattern, const char *text);

/* This joins the patterns of "^NAME$ in ^FILE$", which keeps NAME to one program or library. */
#define PATTERN_SCOPE " in "
