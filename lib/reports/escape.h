/* SPDX-License-Identifier: GPL-2.0 */
/* Writes text from outside so that it stays text, whatever file it goes into. */
#pragma once

#include <stdio.h>

enum syntax {
	SYNTAX_PLAIN,
	SYNTAX_XML, /* HTML too; between tags or in quotes */
	SYNTAX_JSON, /* in a string, which may be inside a script of a page */
	SYNTAX_DOT, /* in a quoted label */
	SYNTAX_CSV, /* in a quoted cell */
	SYNTAX_FOLDED,
	SYNTAX_METRICS, /* in a label's value */
	SYNTAXES
};

/* Control characters and broken UTF-8 are shown as \xNN, as they are in the text report. */
void escape_print(FILE *out, enum syntax syntax, const char *text);
/* Does the same, but cuts the text to `limit` characters, of which the last is then an ellipsis. */
void escape_print_clipped(FILE *out, enum syntax syntax, const char *text, size_t limit);
/* Does the same, but keeps line ends. Do not use it for a syntax that is read by lines. */
void escape_print_lines(FILE *out, enum syntax syntax, const char *text);
/* Prints a JSON string with its quotes, or null. */
void escape_print_json(FILE *out, const char *text);
/* Prints a comma and a member of a JSON object, unless the text is NULL or empty. */
void escape_print_member(FILE *out, const char *name, const char *text);
