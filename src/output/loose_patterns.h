/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the lines of a suppression file that match in more than one program or library. */
#pragma once

#include "profile.h"

/*
 * Adds a warning to the profile for each such pattern. It looks at the live rows, and at the
 * programs that are left out, for which a line may have been meant.
 */
int profile_find_loose_patterns(struct profile *profile, const char *const *patterns, size_t count);
