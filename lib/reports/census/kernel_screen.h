/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of a census's screen that only the kernel's has. */
#pragma once

#include "reports/text/screen.h"
#include "reports/view.h"

/* Prints the parts of RAM, the largest caches and callers of vmalloc, and the dying cgroups. */
void kernel_screen_print_account(struct screen *screen, const struct profile *profile,
				 const struct view *view);
/* Prints the trace that would give the stack of the first finding. */
int kernel_screen_print_next_steps(struct screen *screen, const struct profile *profile);
