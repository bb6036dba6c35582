/* SPDX-License-Identifier: GPL-2.0 */
/* The memory account in words: how resident size changed, beside what traced blocks explain. */
#pragma once

#include "wording.h"

struct account_line {
	int64_t bytes;
	struct wording text;
	const char *hint; /* the way on, for a large part; or NULL */
};

struct account {
	bool exists;
	bool unexplained; /* much of the growth is in no row, so the rows alone are no all-clear */
	int64_t change;
	struct wording
		heading; /* "resident size grew by 19.1 MB; traced blocks explain 102.4 KB" */
	struct wording before; /* what was there before we attached; or empty */
	struct account_line lines[MEMORY_PARTS]; /* the rest, largest first */
	size_t count;
	/*
	 * The finding of growth that no stack explains, with its kind; both are empty if there is
	 * none.
	 */
	struct wording growth;
	struct account_line growing_part;
};

struct account account_make(const struct profile *profile);
