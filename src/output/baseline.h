/* SPDX-License-Identifier: GPL-2.0 */
/* The snapshot of --baseline. Its stack table is its own, and takes nothing from the run's. */
#pragma once

#include "analysis/suppress.h"

/* A zeroed baseline is closed. */
struct baseline {
	const char *path;
	struct stack_table *stacks;
	struct profile *profile;
};

/* Close the baseline even after a failure. */
int baseline_open(struct baseline *baseline, const char *path,
		  const struct suppressions *suppressions, struct error *error);
void baseline_close(struct baseline *baseline);

/* Refuses evidence that cannot be compared with the baseline. */
int baseline_admit(const struct baseline *baseline, const struct origin *origin,
		   struct error *error);

/*
 * Makes the finished difference between a prepared profile and the baseline. The caller frees it.
 */
int baseline_subtract(struct baseline *baseline, const struct profile *profile,
		      struct profile **difference, struct error *error);
