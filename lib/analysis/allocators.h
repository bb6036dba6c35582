/* SPDX-License-Identifier: GPL-2.0 */
/* Tells which frames only allocate for their callers. */
#pragma once

#include "model/calls.h"
#include "option.h"

/* `extra` holds the user's patterns, for functions or modules. It may be NULL. */
bool allocator_function(const char *function, const struct option_list *extra);
bool allocator_module(const struct frame *frame, const struct option_list *extra);
