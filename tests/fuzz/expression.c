// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the expression compiler, and runs what compiles on a good record and on a random one. */
#include <stdlib.h>

#include "support/event_format.h"
#include "util/arena.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Parsing a format takes far longer than an expression. */
static struct sample_event event_of(size_t layout)
{
	static struct sample_event events[EVENT_LAYOUTS];

	if (!events[layout].parser)
		events[layout] = sample_event_open((int)layout);
	return events[layout];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sample_event event = event_of(size % EVENT_LAYOUTS);
	char *text = strndup((const char *)data, size);
	struct arena *arena = arena_new();
	struct error error = { 0 };
	const struct expr *expr;

	if (!expr_compile(&expr, text, "size=", &event.scope, arena, &error)) {
		expr_evaluate(expr, &event.input);
		event.input.record = (struct raw_record){ (const char *)data, (uint32_t)size };
		expr_evaluate(expr, &event.input);
	} else if (!error.text[0]) {
		abort();
	}
	arena_free(arena);
	free(text);
	return 0;
}
