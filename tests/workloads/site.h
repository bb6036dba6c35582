/* SPDX-License-Identifier: GPL-2.0 */
/* What keeps a workload's allocations, and the functions that make them, from the optimiser. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define SITE __attribute__((noinline))
#else
#define SITE __attribute__((noipa))
#endif

#define check(condition)                                                  \
	do {                                                              \
		if (!(condition)) {                                       \
			fprintf(stderr, "failed at line %d\n", __LINE__); \
			abort();                                          \
		}                                                         \
	} while (0)

/* Keeps the call, and no pointer. */
static inline void *keep(void *block)
{
	__asm__ volatile("" : "+r"(block) : : "memory");
	return block;
}
