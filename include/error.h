/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How failures and remarks travel up to the program, which alone prints.
 *
 * A function that can fail returns 0 or a negative errno. The one that knows the context also
 * writes the message: the cause, then the way out on lines indented by two spaces. A function
 * that can only run out of memory takes no struct error, and its -ENOMEM speaks for itself.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "missing.h"

struct error {
	bool usage; /* the command line is at fault, so the exit status is 2 */
	char text[4096];
};

/* Neither function changes errno. */
void error_write(struct error *error, bool usage, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void error_append(struct error *error, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Returns the failure that a system call has just left in errno, which is never 0. */
static inline int error_from_errno(void)
{
	int code = -errno;

	return code < 0 ? code : -EIO;
}

/* These write the message and return the code, as in "return error_set(...)". */
#define error_set(error, code, ...) (error_write(error, false, __VA_ARGS__), (code))
#define error_system(error, ...) (error_write(error, false, __VA_ARGS__), error_from_errno())
#define error_usage(error, ...) (error_write(error, true, __VA_ARGS__), -EINVAL)

/* A log takes what the user should know although the work goes on. */
struct log {
	void (*say)(void *context, const char *text);
	void *context;
	/* Optional. Learns whether a reason holds, and says the text in place of say(), if any. */
	void (*set_missing)(void *context, enum missing_reason reason, bool holds,
			    const char *text);
	/* Optional. Returns the reasons that hold, as a set. */
	uint32_t (*get_missing)(void *context);
};

/* Says one remark, which has no final newline. A NULL log is silent. */
void log_printf(const struct log *notes, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Warns that evidence is missing. Unlike a plain warning, this keeps a gate from passing. */
void log_missing(const struct log *warnings, enum missing_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* Gives a reason without a warning, or withdraws it. To repeat the present state costs little. */
void log_set_missing(const struct log *warnings, enum missing_reason reason, bool holds);
/* Tells whether evidence is missing for a reason that does not come from a scan. */
bool log_has_tracing_gaps(const struct log *warnings);
