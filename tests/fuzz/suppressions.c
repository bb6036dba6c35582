// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the reader of suppression files, and matches what it read against itself. */
#include <stdlib.h>

#include "analysis/suppress.h"
#include "analysis/suppressions/valgrind_entry.h"
#include "util/wildcard.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define MAX_CALLS 16

/* The stack has a call for each of the first entry's lines, named after it. */
static void match_entries(const struct suppressions *list)
{
	struct line lines[MAX_CALLS] = { { "realloc" } };
	struct frame frames[MAX_CALLS], *pointers[MAX_CALLS];
	struct stack stack = { pointers, .space = SPACE_HEAP };

	for (; stack.depth < MAX_CALLS && stack.depth <= list->entries->count; stack.depth++) {
		uint32_t i = stack.depth;

		if (i)
			lines[i].function = lines[i].file = list->entries->locations[i - 1].pattern;
		frames[i] = (struct frame){ .line_count = 1, .lines = &lines[i] };
		pointers[i] = &frames[i];
	}
	for (size_t i = 0; i < list->entry_count; i++)
		valgrind_entry_match(&list->entries[i], &stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;
	struct suppressions list = { 0 };
	struct error error = { 0 };

	if (!in)
		return 0;
	if (suppressions_read(&list, in, "fuzz", &error) && !error.text[0])
		abort();
	for (size_t i = 1; i < list.count; i++)
		wildcard_matches(list.patterns[i - 1], list.patterns[i]);
	if (list.entry_count)
		match_entries(&list);
	suppressions_release(&list);
	fclose(in);
	return 0;
}
