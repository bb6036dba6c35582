/* SPDX-License-Identifier: GPL-2.0 */
/* The texts of labels and roots. Equal texts get equal addresses, by which they are compared. */
#pragma once

#include "util/hashmap.h"

/* A longer text is cut. */
#define MAX_SET_TEXT 512

/* A zeroed set is empty. */
struct text_set {
	struct hashmap texts;
	bool out_of_memory;
};

/* Returns the set's own copy. If memory runs out, the set remembers that, and this gives "". */
const char *text_set_printf(struct text_set *set, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void text_set_release(struct text_set *set);
