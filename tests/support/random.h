/* SPDX-License-Identifier: GPL-2.0 */
/* Random numbers that are the same in every run. */
#pragma once

#include <stdint.h>

#include "util/hash.h"

static inline uint64_t random_next(uint64_t *seed)
{
	return hash_number(hash_mix(++*seed, 0));
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
	return random_next(seed) % limit;
}

/* A seed whose numbers share nothing with those of a neighbouring run. */
static inline uint64_t random_seed(uint64_t run)
{
	return hash_number(run + 1);
}
