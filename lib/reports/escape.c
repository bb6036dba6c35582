// SPDX-License-Identifier: GPL-2.0
/* One loop for every syntax, and a table of what each has to replace. */
#include "escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "util/str.h"

#define ASCII 128
#define ELLIPSIS "\xe2\x80\xa6"

/* clang-format off */
static const char *const replacements[SYNTAXES][ASCII] = {
	[SYNTAX_XML] = { ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;",
			 ['\''] = "&#39;" },
	[SYNTAX_JSON] = { ['"'] = "\\\"", ['\\'] = "\\\\", ['<'] = "\\u003c", ['>'] = "\\u003e",
			  ['&'] = "\\u0026", ['\n'] = "\\n" },
	[SYNTAX_DOT] = { ['"'] = "\\\"", ['\\'] = "\\\\", ['&'] = "&amp;" },
	[SYNTAX_CSV] = { ['"'] = "\"\"" },
	[SYNTAX_FOLDED] = { [';'] = ":" },
	[SYNTAX_METRICS] = { ['"'] = "\\\"", ['\\'] = "\\\\" },
};
/* clang-format on */

/*
 * Returns the length of the character at `text`, or 0 if it may not be shown. XML forbids U+FFFE
 * and U+FFFF.
 */
static size_t shown_length(const char *text)
{
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length = str_utf8_length(text);

	if (str_is_control(text) ||
	    (length == 3 && !memcmp(text, "\xef\xbf", 2) && bytes[2] >= 0xbe))
		return 0;
	return length;
}

static void print_byte(FILE *out, enum syntax syntax, unsigned char byte)
{
	const char *replacement = byte < ASCII ? replacements[syntax][byte] : NULL;

	if (replacement)
		fputs(replacement, out);
	else
		putc_unlocked(byte, out);
}

static void print_text(FILE *out, enum syntax syntax, const char *text, size_t limit, bool lines)
{
	flockfile(out);
	for (; *text && limit; limit--) {
		size_t length = lines && *text == '\n' ? 1 : shown_length(text);

		if (limit == 1 && text[length ? length : 1]) {
			fputs(ELLIPSIS, out);
		} else if (!length) {
			print_byte(out, syntax, '\\');
			fprintf(out, "x%02x", (unsigned char)*text++);
		} else {
			while (length--)
				print_byte(out, syntax, (unsigned char)*text++);
		}
	}
	funlockfile(out);
}

void escape_print_clipped(FILE *out, enum syntax syntax, const char *text, size_t limit)
{
	print_text(out, syntax, text, limit, false);
}

void escape_print_lines(FILE *out, enum syntax syntax, const char *text)
{
	print_text(out, syntax, text, SIZE_MAX, true);
}

void escape_print(FILE *out, enum syntax syntax, const char *text)
{
	escape_print_clipped(out, syntax, text, SIZE_MAX);
}

void escape_print_json(FILE *out, const char *text)
{
	if (!text) {
		fputs("null", out);
		return;
	}
	fputc('"', out);
	escape_print(out, SYNTAX_JSON, text);
	fputc('"', out);
}

void escape_print_member(FILE *out, const char *name, const char *text)
{
	if (!text || !*text)
		return;
	fprintf(out, ",\"%s\":", name);
	escape_print_json(out, text);
}
