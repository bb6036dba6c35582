// SPDX-License-Identifier: GPL-2.0
/* Formats error messages and notes. */
#include "error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static __attribute__((format(printf, 3, 0))) void write_at(struct error *error, size_t start,
							   const char *format, va_list arguments)
{
	int saved = errno;

	vsnprintf(error->text + start, sizeof(error->text) - start, format, arguments);
	errno = saved;
}

void error_write(struct error *error, bool usage, const char *format, ...)
{
	va_list arguments;

	error->usage = usage;
	va_start(arguments, format);
	write_at(error, 0, format, arguments);
	va_end(arguments);
}

void error_append(struct error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_at(error, strlen(error->text), format, arguments);
	va_end(arguments);
}

void log_printf(const struct log *notes, const char *format, ...)
{
	struct error note;
	va_list arguments;

	if (!notes)
		return;
	va_start(arguments, format);
	write_at(&note, 0, format, arguments);
	va_end(arguments);
	notes->say(notes->context, note.text);
}

void log_missing(const struct log *warnings, enum missing_reason reason, const char *format, ...)
{
	struct error warning;
	va_list arguments;

	va_start(arguments, format);
	write_at(&warning, 0, format, arguments);
	va_end(arguments);
	if (warnings && warnings->set_missing)
		warnings->set_missing(warnings->context, reason, true, warning.text);
	else
		log_printf(warnings, "%s", warning.text);
}

void log_set_missing(const struct log *warnings, enum missing_reason reason, bool holds)
{
	if (warnings && warnings->set_missing)
		warnings->set_missing(warnings->context, reason, holds, NULL);
}

bool log_has_tracing_gaps(const struct log *warnings)
{
	uint32_t of_scans = missing_bit(MISSING_SCAN) | missing_bit(MISSING_DEFAULT_SCAN);

	return warnings && warnings->get_missing &&
	       warnings->get_missing(warnings->context) & ~of_scans;
}
