/* SPDX-License-Identifier: GPL-2.0 */
/* The page's tables that need no script of their own: resident size, slab caches, processes. */
#pragma once

#include <stdio.h>

#include "analysis/owner.h"
#include "profile.h"

/* Prints a JSON array of the tables that the profile has. Returns 0 or -ENOMEM. */
int html_tables_print(const struct profile *profile, const struct owner_rules *rules, FILE *out);
