/* SPDX-License-Identifier: GPL-2.0 */
/* Shows a finding's tree of calls, a frame to a line, in as many lines as it is given. */
#pragma once

#include "analysis/findings/call_tree.h"
#include "reports/wording.h"
#include "screen.h"

#define MAX_CALL_LINES 64
#define MAX_PLACE 48 /* columns */

/* Returns how many lines the tree takes when it may have `limit`. */
size_t call_lines_count(const struct call_tree *tree, size_t limit);
void call_lines_print(struct screen *screen, const char *indent, const struct profile *profile,
		      const struct call_tree *tree, size_t limit);

/* Returns a place such as "planted.c:50", or else the library. */
struct wording call_place(const struct call *call);
