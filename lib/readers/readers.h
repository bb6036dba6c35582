/* SPDX-License-Identifier: GPL-2.0 */
/* Every format that can be read, and the one way in to all of them. */
#pragma once

#include "reader.h"

extern const struct reader bcc_reader;
extern const struct reader folded_reader;
extern const struct reader heapprofd_reader;
extern const struct reader kmemleak_reader;
extern const struct reader memlog_reader;
extern const struct reader systemtap_reader;

/* Finds the reader that --input-format names. */
int readers_find(const char *name, const struct reader **reader, struct error *error);

/*
 * Unpacks the file and reads it. If *reader is NULL, the content chooses one, and it is set
 * before the reading begins.
 */
int readers_read(FILE *file, const struct reader **reader, struct reading *reading,
		 struct error *error);
