/* SPDX-License-Identifier: GPL-2.0 */
/*
 * C expressions over an event's fields are compiled once, and evaluated for every event.
 *
 * Arithmetic has 64 bits, and is unsigned if either side is an unsigned long or a pointer.
 * Evaluation cannot fail: a division by zero, or an index out of bounds, returns 0.
 */
#pragma once

#include "error.h"
#include "field.h"

#define EXPR_ARGUMENTS 6

struct arena;
struct expr;

/* This says what the names in an expression can mean. */
struct expr_scope {
	const char *event; /* for messages */
	struct tep_event *format;
	bool entry_arguments; /* arg1 to arg6 come from the input, not from the record */
};

struct expr_lookups {
	/* Neither returns NULL. */
	const char *(*symbol)(void *context, uint64_t address, uint64_t time);
	const char *(*comm)(void *context, uint32_t tid);
	void *context;
};

struct expr_input {
	struct raw_record record;
	const uint64_t *arguments;
	uint64_t time;
	uint32_t cpu, pid;
	const struct expr_lookups *lookups;
};

/* `role` says where the text came from, as in "size=". The result belongs to the arena. */
int expr_compile(const struct expr **result, const char *text, const char *role,
		 const struct expr_scope *scope, struct arena *arena, struct error *error);

uint64_t expr_evaluate(const struct expr *expr, const struct expr_input *input);

/*
 * These tell what an expression reads besides the record, so that the kernel is asked for no more.
 */
enum expr_need {
	EXPR_NEEDS_PID = 1 << 0,
	EXPR_NEEDS_ARGUMENTS = 1 << 1,
};

/* Returns 0 for a NULL expression. */
unsigned int expr_needs(const struct expr *expr);
