/* Which frames only allocate for their callers, and so which call owns a stack's memory. */
#pragma once

#include "model/calls.h"
#include "option.h"

/* `extra` holds the user's patterns, for functions or modules. It may be NULL. */
bool allocator_function(const char *function, const struct option_list *extra);
bool allocator_module(const struct frame *frame, const struct option_list *extra);

/*
 * The innermost call of a named stack that is no allocator. A stack that never leaves the C
 * library is owned by that library's own caller of malloc. Its frame is NULL if the stack is empty.
 */
struct call stack_owner(const struct stack *stack, const struct option_list *extra);
