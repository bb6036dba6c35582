/* The blocks that language runtimes, and the kernel's allocators, keep for themselves. */
#pragma once

#include "profile.h"

/* Whether a stack, which has been named, allocates such a block. `what` then says whose it is. */
bool runtime_block(const struct stack *named_stack, const char **what);
/* False if the blocks are the caller's, even though a scan found the runtime pointing to them. */
bool runtime_may_keep(const struct stack *named_stack);
/* Whether the blocks may be a runtime's, where no scan could tell. */
bool runtime_may_own(const struct stack *named_stack);
/* Whether a function of the program that has no name allocates them. */
bool runtime_may_hide_in(const struct stack *named_stack);
/* False if a stack has too many blocks for a cache, as when setenv() leaks. They may be estimates.
 */
bool runtime_cache_fits(struct tally blocks, uint64_t processes, uint64_t sample_interval);
