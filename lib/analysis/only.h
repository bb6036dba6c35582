/* SPDX-License-Identifier: GPL-2.0 */
/* --only: the opposite of a suppression. */
#pragma once

#include "option.h"
#include "profile.h"

/*
 * Keeps just the rows and objects of a finished profile that match a pattern, and notes in it which
 * patterns matched. A row with nothing live counts as a match, so ask for dead stacks.
 *
 * A stack that is not whole might have matched. The one that stands for all beyond --max-memory is
 * kept; leaving out any other makes the profile incomplete.
 */
int profile_keep_only(struct profile *profile, const struct option_list *patterns);
