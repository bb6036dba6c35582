/* SPDX-License-Identifier: GPL-2.0 */
/* The middle of a census's screen: what is lost, and what holds the rest. It knows no account. */
#pragma once

#include "reports/text/screen.h"
#include "reports/view.h"

/* The sizes in a list take this many columns, with the indentation. */
#define SIZE_COLUMNS 11

struct holding_facts {
	bool has_lost_blocks;
	/* In a difference, this tells whether any root or any lost group has gained. */
	bool has_growth;
};

/*
 * Prints the lost groups and the roots, each after an empty line. With `types_first`, a list of
 * types and sizes over all roots comes first.
 */
int holding_lines_print(struct screen *screen, const struct profile *profile,
			const struct view *view, bool types_first, struct holding_facts *facts);
