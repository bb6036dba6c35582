/* SPDX-License-Identifier: GPL-2.0 */
/* The roots of a process that have names: its globals and its threads. */
#pragma once

#include "scan/holders.h"
#include "scan/image/memory_image.h"
#include "scan/text_set.h"

struct named_roots {
	const struct memory_image *image;
	struct text_set *texts;
};

/* These two serve as the functions of the same names in a struct holder_target. */
const char *named_roots_global(const struct named_roots *roots, uint64_t address, uint64_t *end);
const char *named_roots_member(const struct named_roots *roots, uint64_t address);

/* Adds the memory of every file and every thread to a list. */
int named_roots_list(const struct named_roots *roots, struct range_list *list);

/*
 * Follows the roots in the order in which they tell the most: the user's globals, the threads,
 * the globals of the runtime, and the round numbers in any global. Returns true if there are blocks
 * left to find.
 */
bool named_roots_search(const struct named_roots *roots, struct holders *holders);
