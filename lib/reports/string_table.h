/* SPDX-License-Identifier: GPL-2.0 */
/* Numbers pointers or texts from 0 up, for writers that check for a lack of memory only once. */
#pragma once

#include "stack.h"
#include "util/id_map.h"

/* A zeroed table is empty. */
struct string_table {
	struct id_map listed; /* its items are by number */
	struct stack_table *strings;
	bool failed; /* memory ran out, and 0 was returned */
};

uint32_t string_table_pointer(struct string_table *table, const void *pointer);
/* The item is a copy of the text. */
uint32_t string_table_text(struct string_table *table, const char *text);
/* Numbers a pair of numbers. The item means nothing. */
uint32_t string_table_pair(struct string_table *table, uint32_t first, uint32_t second);
void string_table_release(struct string_table *table);
