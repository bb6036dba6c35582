// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the parser of event lists. */
#include <stdlib.h>
#include <string.h>

#include "spec/event_spec.h"
#include "util/arena.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct event_specs specs = { 0 };
	struct arena *arena = arena_new();
	struct error error = { 0 };
	int err = event_specs_parse(&specs, text, arena, &error);

	if (err ? !error.text[0] : !specs.count || !specs.items[specs.count - 1].name)
		abort();
	free(specs.items);
	arena_free(arena);
	free(text);
	return 0;
}
