// SPDX-License-Identifier: GPL-2.0
/* Matches text against a pattern, for the text readers. */
#include "line_match.h"

#include <ctype.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Each digit's value plus one. This is a table, since the digits of addresses defeat branch
 * prediction.
 */
static const uint8_t hex_digits[256] = {
	['0'] = 1, 2,  3,  4,  5,  6,	       7,  8,  9,  10, ['A'] = 11,
	12,	   13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16,
};

static const char *match_hex(const char *text, uint64_t *result)
{
	uint64_t number = 0;
	const char *at;
	unsigned int digit;

	if (text[0] == '0' && (text[1] == 'x' || text[1] == 'X'))
		text += 2;
	for (at = text; (digit = hex_digits[(unsigned char)*at]); at++) {
		if (number >> 60)
			return NULL;
		number = number << 4 | (digit - 1);
	}
	*result = number;
	return at > text ? at : NULL;
}

static const char *match_decimal(const char *text, uint64_t *result)
{
	uint64_t number = 0;
	const char *at;

	for (at = text; *at >= '0' && *at <= '9'; at++) {
		if (__builtin_mul_overflow(number, 10, &number) ||
		    __builtin_add_overflow(number, *at - '0', &number))
			return NULL;
	}
	*result = number;
	return at > text ? at : NULL;
}

static const char *match_pointer(const char *text, uint64_t *result)
{
	*result = 0;
	return *text == '(' ? line_match(text, "(nil)") : match_hex(text, result);
}

static const char *match_run(const char *text, int (*belongs)(int c))
{
	const char *at = text;

	while (belongs((unsigned char)*at))
		at++;
	return at > text ? at : NULL;
}

static const char *match_field(const char *text, char kind, va_list *results)
{
	switch (kind) {
	case 'u':
		return match_decimal(text, va_arg(*results, uint64_t *));
	case 'x':
		return match_hex(text, va_arg(*results, uint64_t *));
	case 'p':
		return match_pointer(text, va_arg(*results, uint64_t *));
	case 'd':
		return match_run(text, isdigit);
	case 'a':
		return match_run(text, isalpha);
	default:
		return match_run(text, isgraph);
	}
}

const char *line_match(const char *text, const char *pattern, ...)
{
	va_list results;

	va_start(results, pattern);
	for (; text && *pattern; pattern++) {
		if (*pattern == '%') {
			text = match_field(text, *++pattern, &results);
		} else if (*pattern == ' ') {
			while (line_is_blank(*text))
				text++;
		} else if (*pattern == '$') {
			text = *text ? NULL : text;
		} else {
			text = *text == *pattern ? text + 1 : NULL;
		}
	}
	va_end(results);
	return text;
}

const char *line_skip_words(const char *text, unsigned int count)
{
	for (; count; count--) {
		for (bool open = false; *text && (open || !line_is_blank(*text)); text++)
			open = *text == '[' || (open && *text != ']');
		text = line_match(text, " ");
	}
	return text;
}

unsigned int line_count_words(const char *text, const char *end)
{
	unsigned int count = 0;

	for (; text < end; count++)
		text = line_skip_words(text, 1);
	return count;
}
