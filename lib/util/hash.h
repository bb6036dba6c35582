/* SPDX-License-Identifier: GPL-2.0 */
/* Hashes numbers and bytes, for tables. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* This hash is one to one, so equal hashes mean equal numbers. */
static inline uint64_t hash_number(uint64_t number)
{
	number *= UINT64_C(0x9e3779b97f4a7c15);
	return number ^ number >> 32;
}

/* Folds one more number into a hash. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t number)
{
	return hash_number(hash_number(hash) ^ number);
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);

static inline uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text), 0);
}
