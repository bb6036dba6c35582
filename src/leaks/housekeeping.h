/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps our own memory flat over a long run, by giving back what no later report needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct leaks;

/* Start with zeros. */
struct housekeeping {
	uint64_t next;
};

/* Tells whether the matcher may fold what ended processes have left. */
bool housekeeping_folds_ended(const struct leaks *leaks);
/* Call this at each tick. It asks for none by itself. */
int housekeeping_do(struct leaks *leaks, uint64_t now);
