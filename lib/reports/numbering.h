/* Gives things dense numbers in order of appearance, for files that list each only once. */
#pragma once

#include <stdint.h>

#include "util/table.h"

/* A zeroed numbering is empty. Use one either for pointers or for texts. */
struct numbering {
	const void **items; /* by number */
	size_t count, capacity;
	struct table table;
	struct arena *arena;
	bool failed; /* memory ran out, and numbers since then are 0 */
};

uint32_t numbering_pointer(struct numbering *numbering, const void *pointer);
/* The item is a copy of the text. */
uint32_t numbering_text(struct numbering *numbering, const char *text);
void numbering_release(struct numbering *numbering);
