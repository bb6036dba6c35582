/* SPDX-License-Identifier: GPL-2.0 */
/* Some functions of the kernel are known to keep their objects where no scan finds them. */
#pragma once

#include "stack.h"

/* Tells whether a stack allocates in such a function. As a side effect, it names the frames. */
bool stack_hides_pointer(const struct stack *stack);
