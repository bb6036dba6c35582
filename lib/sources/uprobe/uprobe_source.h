/* SPDX-License-Identifier: GPL-2.0 */
/* The uprobe engine: breakpoints in the allocator of a running process, or of a command. */
#pragma once

#include "sources/heap/engine_options.h"

extern const struct engine_hooks uprobe_hooks;

/* Refuses a `stack_copy` that is too large. */
int uprobe_check_stack_copy(uint64_t size, struct error *error);

/* Refuses a target in which it finds no allocator. */
int uprobe_open(struct source **source, const struct engine_options *options, struct error *error);
