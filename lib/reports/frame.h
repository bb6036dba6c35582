/* SPDX-License-Identifier: GPL-2.0 */
/* Frames and stacks as text. They must have been named, by stack_name() or profile_finish(). */
#pragma once

#include <stdio.h>

#include "profile.h"

/*
 * Tells whether the text keeps the original's layout for scripts, with no source lines or summary.
 */
static inline bool profile_has_old_layout(const struct profile *profile)
{
	return (profile->origin.traits & (ORIGIN_VERDICTS | ORIGIN_CLASSIC_LAYOUT)) ==
	       ORIGIN_CLASSIC_LAYOUT;
}

/*
 * Prints each frame on a line, innermost first. A line is indented by four spaces, is safe for a
 * terminal, and leaves out what is unknown:
 *
 *     ffffffff8185e275 do_eventfd+0x35 ([kernel.kallsyms])
 *     000055d0c1a0c2f4 [unknown] (/usr/bin/server+0x2f4)
 *
 * With `source`, " at FILE:LINE" follows, and each inlined call has a line of its own before.
 */
void stack_print(FILE *out, const struct stack *stack, bool source);
