/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The classes by which heap blocks are counted: steps of 16 bytes up to 128, and then four for each
 * doubling. Recordings hold these numbers. 0 is no class.
 */
#pragma once

#include <stdint.h>

#define SIZE_CLASS_BITS 7
#define SIZE_CLASSES (1 << SIZE_CLASS_BITS)
#define SIZE_CLASS_STEP 16
#define LINEAR_SIZE_CLASSES 8

static inline uint8_t size_class_of(uint64_t size)
{
	unsigned int doubling, size_class;

	if (size <= LINEAR_SIZE_CLASSES * SIZE_CLASS_STEP)
		return (uint8_t)((size + SIZE_CLASS_STEP - 1) / SIZE_CLASS_STEP);
	doubling = 63 - (unsigned int)__builtin_clzll(size - 1);
	size_class = 4 * doubling + (unsigned int)((size - 1) >> (doubling - 2)) - 23;
	return (uint8_t)(size_class < SIZE_CLASSES ? size_class : SIZE_CLASSES - 1);
}

/* The largest size in a class. The last class also takes all that is larger. */
static inline uint64_t size_class_limit(unsigned int size_class)
{
	if (size_class <= LINEAR_SIZE_CLASSES)
		return (uint64_t)size_class * SIZE_CLASS_STEP;
	return (uint64_t)(5 + (size_class - 1) % 4) << ((size_class - 1) / 4 + 3);
}
