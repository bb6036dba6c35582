/* SPDX-License-Identifier: GPL-2.0 */
/* The findings of the brief style. */
#pragma once

#include "analysis/findings/findings.h"
#include "reports/notes.h"
#include "screen.h"

#define BRIEF_INDENT "    "

/*
 * Prints the first `count` findings, after an empty line. Unless the view has a `top`, they share
 * one screen, and the last ones may get only their first lines. Returns 0 or -ENOMEM.
 */
int brief_findings_print(struct screen *screen, const struct note_context *context,
			 const struct findings *findings, size_t count, bool with_space);
