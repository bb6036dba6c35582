/* Functions of the kernel that are known to keep their objects where no scan finds them. */
#pragma once

#include "stack.h"

/* It names the stack. */
bool stack_hides_pointer(const struct stack *stack);
