/* Numbers pointers or texts from 0 up, for writers that check for a lack of memory only once. */
#pragma once

#include "stack.h"
#include "util/id_map.h"

/* A zeroed roster is empty. */
struct roster {
	struct numbering listed; /* its items are by number */
	struct stack_table *strings;
	bool failed; /* memory ran out, and 0 stood in for a number */
};

uint32_t roster_pointer(struct roster *roster, const void *pointer);
/* The item is a copy of the text. */
uint32_t roster_text(struct roster *roster, const char *text);
/* Numbers a pair of numbers. The item means nothing. */
uint32_t roster_pair(struct roster *roster, uint32_t first, uint32_t second);
void roster_release(struct roster *roster);
