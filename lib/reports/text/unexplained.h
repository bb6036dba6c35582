/* SPDX-License-Identifier: GPL-2.0 */
/* The lines on growth that is in no row, which every style of the text ends with. */
#pragma once

#include "analysis/caches.h"
#include "reports/account.h"

struct unexplained {
	struct account account;
	struct cache_totals caches; /* only those that are unexplained */
};

/* Release it even after a failure. */
int unexplained_make(struct unexplained *unexplained, const struct profile *profile);
void unexplained_release(struct unexplained *unexplained);

/* Prints "MEMORY:" and "CACHES:", each only if it has much to tell. */
void unexplained_print(const struct unexplained *unexplained, FILE *out);
