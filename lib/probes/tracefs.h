/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Uses tracefs, wherever it is mounted. If it is not, we mount it where no other process can see.
 */
#pragma once

#include <stdbool.h>

#include "error.h"

struct tep_event;
struct tep_handle;

struct tracefs {
	int fd; /* its root folder */
	char *path; /* NULL if the mount is our own */
};

int tracefs_open(struct tracefs *tracefs, struct error *error);
void tracefs_close(struct tracefs *tracefs);

bool tracefs_has(const struct tracefs *tracefs, const char *path);

/* Visits, in order, each "sys:name" that a glob matches. A result other than 0 ends the walk. */
int tracefs_visit_events(const struct tracefs *tracefs, const char *pattern,
			 int (*visit)(void *context, const char *event), void *context);

/* Returns the text of an event's format file, which the caller frees, or NULL with errno set. */
char *tracefs_format_text(const struct tracefs *tracefs, const char *event);

/* Makes a parser of formats that prints nothing. Free it with tep_free(). */
struct tep_handle *tracefs_new_parser(void);
/* Parses the format of "sys:name". The result belongs to the parser. */
int tracefs_load_format(const struct tracefs *tracefs, struct tep_handle *parser, const char *event,
			struct tep_event **format, struct error *error);

/* Adds one line to a control file, keeping what others have put there. */
int tracefs_append(const struct tracefs *tracefs, const char *file, const char *line);
