/* SPDX-License-Identifier: GPL-2.0 */
/* Applies valgrind's entries to the rows of a profile, by stack and by kind of leak. */
#pragma once

#include "profile.h"
#include "valgrind_entry.h"

/* The entries, and what the other rows of the profile tell. */
struct valgrind_view {
	const struct valgrind_entry *entries;
	size_t count;
	bool is_scanned; /* a scan has judged all of its certain rows */
	/* Some row is directly lost, so an indirect leak need not be a cycle. */
	bool has_direct_leak;
	/* Such a row is not hidden, and an indirect leak may belong to it. */
	bool shows_direct_leak;
};

struct valgrind_outcome {
	const struct valgrind_entry *hidden_by; /* or NULL */
	enum excuse excuse; /* if no entry surely hides it: why one may all the same */
};

/* Tells whether the row has blocks that nothing at all points to. */
bool row_is_directly_lost(const struct row *row);
/* The outcome for a row that is directly lost depends only on the entries. */
struct valgrind_outcome valgrind_judge(const struct valgrind_view *view, const struct row *row);
