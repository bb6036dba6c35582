/* The blocks that language runtimes, and the kernel's allocators, keep for themselves. */
#pragma once

#include "stack.h"

/* Whether a stack, which has been named, allocates such a block. `what` then says whose it is. */
bool runtime_block(const struct stack *named_stack, const char **what);
/* False if the blocks are the caller's, even though a scan found the runtime pointing to them. */
bool runtime_may_keep(const struct stack *named_stack);
