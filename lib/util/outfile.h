/* SPDX-License-Identifier: GPL-2.0 */
/*
 * These files appear whole or not at all. Each is written under a temporary name, then renamed.
 *
 * "-" is stdout. Devices, pipes and /dev/fd/N are written in place. A symbolic link is refused,
 * because we often run as root in folders that others can write to.
 */
#pragma once

#include <stdio.h>

#include "error.h"

enum outfile_access {
	OUTFILE_SHARED, /* as the umask allows */
	OUTFILE_PRIVATE, /* for its owner only, since it holds addresses */
};

struct outfile {
	FILE *stream;
	const char *path; /* borrowed */
	char *temporary; /* NULL if written in place */
};

bool outfile_is_stdout(const char *path);
/*
 * Tells whether writing `path` would replace the file that `other` leads to, or will once written.
 */
bool outfile_replaces(const char *path, const char *other);

/* Fails now if outfile_open() would fail later, so that hours of tracing are not wasted. */
int outfile_check(const char *path, struct error *error);

int outfile_open(struct outfile *file, const char *path, enum outfile_access access,
		 struct error *error);
/*
 * Gives the file its name now, and leaves it open. This is for a stream that must outlast a crash.
 */
int outfile_publish(struct outfile *file, struct error *error);
/* Notices every earlier write error, publishes and closes. A failure leaves the old file. */
int outfile_commit(struct outfile *file, struct error *error);
/* Closes the file, and throws away what is not published. The outfile may be closed or zeroed. */
void outfile_abandon(struct outfile *file);
