/* SPDX-License-Identifier: GPL-2.0 */
/* A stack's owner: the call in the user's own code that asked for the memory. */
#pragma once

#include "model/calls.h"
#include "option.h"

/* The user's patterns. A function that takes them also takes NULL for none. */
struct owner_rules {
	struct option_list allocators; /* functions and libraries beyond the built-in ones */
	struct option_list only; /* a module that one of these names is the user's code */
};

/* Whose code a call lies in. */
enum code_kind {
	CODE_USER,
	CODE_ALLOCATOR, /* malloc(), operator new, kmalloc() */
	CODE_C_LIBRARY, /* libc, or an allocator's library */
	CODE_STANDARD_LIBRARY, /* of C++ or Rust, or a header of the system's */
};

enum code_kind call_code_kind(const struct call *call, const struct owner_rules *rules);

/*
 * Returns the innermost call of a named stack that is the user's code, and is no plain wrapper of
 * an allocator. Failing that, it returns the innermost call that is no allocator. The result's
 * frame is NULL if the stack is empty.
 */
struct call stack_owner(const struct stack *stack, const struct owner_rules *rules);

/* Tells whether two walks of one stack stand at the same call. */
static inline bool call_equal(const struct call *a, const struct call *b)
{
	return a->frame_index == b->frame_index && a->line_index == b->line_index;
}
