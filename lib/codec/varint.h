/* SPDX-License-Identifier: GPL-2.0 */
/* Unsigned LEB128: the numbers of recordings, and of Protocol Buffers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VARINT_MAX_SIZE 10

/* Returns the end of what it stored. */
static inline uint8_t *varint_store(uint8_t *at, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = (uint8_t)(number | 0x80);
	*at++ = (uint8_t)number;
	return at;
}

/*
 * Advances *at. Returns false if the number does not end before `end` and within VARINT_MAX_SIZE.
 */
static inline bool varint_load(const uint8_t **at, const uint8_t *end, uint64_t *number)
{
	*number = 0;
	for (unsigned int shift = 0; shift < 64 && *at < end; shift += 7) {
		uint8_t byte = *(*at)++;

		*number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return true;
	}
	return false;
}
