/* SPDX-License-Identifier: GPL-2.0 */
/* The part of combining profiles that concerns their runs as a whole. Only combine.c uses it. */
#pragma once

#include "profile.h"

/* Both copy what they take into the result, and fail only with -ENOMEM. */
int combine_run_sum(struct profile *result, struct profile *const *profiles, size_t count);
int combine_run_difference(struct profile *result, const struct profile *before,
			   const struct profile *after);
