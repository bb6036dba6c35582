// SPDX-License-Identifier: GPL-2.0
/* Hashes bytes with xxHash. */
#include "hash.h"

#include <xxhash.h>

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, size, seed);
}
