/* SPDX-License-Identifier: GPL-2.0 */
/* How much memory we may use, and how it is shared out. */
#pragma once

#include "option_parser.h"
#include "stack.h"

extern const struct option_group memory_limit_group; /* --max-memory */

/* Returns the cap in bytes, for matcher_options.max_memory. */
uint64_t memory_limit_of(const struct arguments *arguments);

/* Returns a stack table that keeps to its part of the cap, or NULL if memory runs out. */
struct stack_table *memory_limit_stack_table(const struct arguments *arguments);
