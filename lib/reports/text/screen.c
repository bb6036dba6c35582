// SPDX-License-Identifier: GPL-2.0
/* Counts columns without a locale: any character of three bytes or more may be a wide one. */
#include "screen.h"

#include <stdarg.h>
#include <string.h>

#include "util/base.h"
#include "util/str.h"

#define WRAP_COLUMNS 110
#define ELLIPSIS "..."
#define ELLIPSIS_WIDTH (sizeof(ELLIPSIS) - 1)
#define ESCAPE_WIDTH (sizeof("\\xNN") - 1)

/* Returns the length of the first character, or 0 if its first byte has to be escaped. */
static size_t printable_length(const char *text)
{
	return str_is_control(text) ? 0 : str_utf8_length(text);
}

static size_t width_of(size_t length)
{
	if (!length)
		return ESCAPE_WIDTH;
	return length >= 3 ? 2 : 1;
}

size_t screen_width(const char *text)
{
	size_t width = 0;

	while (*text) {
		size_t length = printable_length(text);

		width += width_of(length);
		text += MAX(length, 1);
	}
	return width;
}

/* Prints the first character of a text, and returns how many bytes that was. */
static size_t put_character(struct screen *screen, const char *text)
{
	size_t length = printable_length(text);

	if (length)
		fwrite(text, 1, length, screen->out);
	else
		fprintf(screen->out, "\\x%02x", (unsigned char)*text);
	screen->column += width_of(length);
	return MAX(length, 1);
}

void screen_put(struct screen *screen, const char *text, size_t limit)
{
	size_t left = MIN(limit, SCREEN_COLUMNS - screen->column);
	bool cut = screen_width(text) > left;

	if (cut && left < ELLIPSIS_WIDTH)
		return;
	left -= cut ? ELLIPSIS_WIDTH : 0;
	while (*text) {
		size_t length = printable_length(text);

		if (width_of(length) > left)
			break;
		left -= width_of(length);
		text += put_character(screen, text);
	}
	if (cut) {
		fputs(ELLIPSIS, screen->out);
		screen->column += ELLIPSIS_WIDTH;
	}
}

void screen_printf(struct screen *screen, const char *format, ...)
{
	char text[4 * SCREEN_COLUMNS];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	screen_put(screen, text, SCREEN_COLUMNS);
}

void screen_put_lines(struct screen *screen, const char *text, const char *indent)
{
	while (*text) {
		size_t spaces = strspn(text, " "), length = strcspn(text + spaces, " \n");
		const char *end = text + spaces + length;

		if (*text != '\n' &&
		    (!spaces || screen->column + spaces + length <= WRAP_COLUMNS)) {
			while (text < end)
				text += put_character(screen, text);
			continue;
		}
		text += *text == '\n';
		text += strspn(text, " ");
		screen_end_line(screen);
		screen_put(screen, indent, SCREEN_COLUMNS);
	}
	screen_end_line(screen);
}

void screen_put_warnings(struct screen *screen, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		screen_printf(screen, "NOTE: ");
		screen_put_lines(screen, texts[i], "      ");
	}
}

void screen_style(const struct screen *screen, const char *code)
{
	if (screen->colour)
		fputs(code, screen->out);
}

void screen_end_line(struct screen *screen)
{
	fputc('\n', screen->out);
	screen->column = 0;
}
