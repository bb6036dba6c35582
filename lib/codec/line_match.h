/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Matches text against small patterns: like sscanf(), but strict about numbers, all or nothing,
 * and fast enough for every line of a log.
 *
 *   a space  any blanks, or none          %d  digits
 *   %u       a decimal uint64_t           %a  letters
 *   %x       a hex one, 0x or not         %w  anything up to a blank
 *   %p       the same, or "(nil)"         $   the end of the text
 *
 * Only %u, %x and %p take a pointer, through which even a failed match may write.
 */
#pragma once

#include <stdbool.h>

/* Returns what follows the match at the start of `text`, or NULL. A NULL text matches nothing. */
const char *line_match(const char *text, const char *pattern, ...);

/*
 * A log or a mail puts a prefix of the same number of words before each line of a record, whatever
 * they are. Blanks within brackets, as in "[  12.5][ T21]", do not end a word.
 */
unsigned int line_count_words(const char *text, const char *end);
const char *line_skip_words(const char *text, unsigned int count);

static inline bool line_is_blank(char c)
{
	return c == ' ' || c == '\t';
}
