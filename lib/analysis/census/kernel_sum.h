/* SPDX-License-Identifier: GPL-2.0 */
/* Adds up the accounts of several kernels' censuses, or takes one from another. */
#pragma once

#include "profile.h"

/*
 * Fills in the account of `result`. If that is a difference, the first profile is the later one.
 * What one of the profiles does not know, the result does not know either.
 */
int kernel_accounts_combine(struct profile *result, const struct profile *const *profiles,
			    size_t count);
