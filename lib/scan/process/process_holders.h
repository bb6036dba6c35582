/* SPDX-License-Identifier: GPL-2.0 */
/* What holds the reachable blocks of a process, and the parts of its lost structures. */
#pragma once

#include "process_roots.h"
#include "scan/holders.h"
#include "scan/text_set.h"

/* A zeroed one is empty. */
struct process_holders {
	struct holder_path *paths;
	size_t count;
	struct text_set texts; /* These are the names of the roots. */
};

/*
 * Follows roots_mark(). `untraced` is what to call the memory that is in no block, global, stack
 * or thread-local storage.
 */
int process_holders_find(struct process_holders *result, struct process_heap *heap,
			 const char *untraced);
/* The most that this takes. */
uint64_t process_holders_memory(const struct process_heap *heap);
void process_holders_release(struct process_holders *result);
