/* SPDX-License-Identifier: GPL-2.0 */
/* The blocks that language runtimes, and the kernel's allocators, keep for themselves. */
#pragma once

#include "profile.h"

/* Tells whether a named stack allocates such a block. `what` then says whose it is. */
bool runtime_block(const struct stack *named_stack, const char **what);
/* Returns false if the blocks are the caller's, even though the runtime points to them. */
bool runtime_may_keep(const struct stack *named_stack);
/* Tells whether the blocks may be a runtime's, for a run in which no scan could tell. */
bool runtime_may_own(const struct stack *named_stack);
/* Tells whether the blocks come from a function of the program that has no name. */
bool runtime_may_hide_in(const struct stack *named_stack);
/*
 * Returns false if a stack has too many blocks for a cache, as when setenv() leaks. The tally may
 * be an estimate.
 */
bool runtime_cache_fits(struct tally blocks, uint64_t processes, uint64_t sample_interval);
