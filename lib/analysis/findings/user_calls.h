/* SPDX-License-Identifier: GPL-2.0 */
/* The calls of a stack that its user can change, from the innermost outwards. */
#pragma once

#include "analysis/owner.h"

struct user_call {
	struct call call;
	/* The call into a library or a wrapper that it makes. Its frame is NULL if there is none.
	 */
	struct call callee;
};

struct user_calls {
	struct user_call current;

	/* The rest is private. */
	const struct owner_rules *rules;
	uint32_t source_depth; /* up to the user's outermost frame that has a source file */
	bool has_script;
};

/*
 * Starts at the stack's owner. If that lies in a library of the system's with no source lines, it
 * starts at the user's line that has called the library. Returns false if the stack is empty.
 */
bool user_calls_start(struct user_calls *walk, const struct stack *stack,
		      const struct owner_rules *rules);
/* Returns false once only the code that starts a program, a thread or a test is left. */
bool user_calls_next(struct user_calls *walk);

/* An owner is such a call if the test or the closure that it starts has left no frame. */
bool call_is_rust_entry(const struct call *call);

/* Orders calls by function, library and source line. Calls from one line are equal. */
int call_compare_lines(const struct call *a, const struct call *b);
/* Equal calls have one hash. */
uint64_t call_hash_line(const struct call *call);

static inline bool call_has_source(const struct call *call)
{
	return call->line && call->line->file;
}
