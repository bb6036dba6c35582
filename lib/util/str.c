// SPDX-License-Identifier: GPL-2.0
/* Compares, trims and escapes untrusted text, and guesses at typos. */
#include "str.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base.h"

#define MAX_WORD 127

bool str_equal(const char *a, const char *b)
{
	return a && b ? !strcmp(a, b) : a == b;
}

bool str_starts_with(const char *text, const char *start)
{
	return text && !strncmp(text, start, strlen(start));
}

char *str_trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

size_t str_utf8_length(const char *text)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
	uint32_t code = bytes[0] & (0xffU >> (length + 1));

	if (bytes[0] < 0x80)
		return bytes[0] != 0;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

bool str_is_control(const char *text)
{
	const unsigned char *bytes = (const unsigned char *)text;

	return bytes[0] < 0x20 || bytes[0] == 0x7f ||
	       (bytes[0] == 0xc2 && (bytes[1] & 0xe0) == 0x80);
}

void str_print(FILE *out, const char *text)
{
	while (*text) {
		size_t plain = 0, length;

		while ((length = str_utf8_length(text + plain)) && !str_is_control(text + plain))
			plain += length;
		fwrite(text, 1, plain, out);
		text += plain;
		if (*text)
			fprintf(out, "\\x%02x", (unsigned char)*text++);
	}
}

/* Returns the Levenshtein distance. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t row[MAX_WORD + 1], length = strlen(b);

	if (length > MAX_WORD)
		return SIZE_MAX;
	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; a[i]; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < length; j++) {
			size_t changed = diagonal + (a[i] != b[j]);

			diagonal = row[j + 1];
			row[j + 1] = MIN(changed, MIN(row[j], diagonal) + 1);
		}
	}
	return row[length];
}

void str_guess_offer(struct str_guess *guess, const char *candidate)
{
	size_t distance = edit_distance(guess->word, candidate);

	if (distance <= MIN(strlen(guess->word) / 3 + 1, 3) &&
	    (!guess->best || distance < guess->distance)) {
		guess->best = candidate;
		guess->distance = distance;
	}
}
