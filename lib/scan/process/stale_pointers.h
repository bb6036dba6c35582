/* SPDX-License-Identifier: GPL-2.0 */
/* Removes what threads have left behind from an image, so that it keeps no block alive. */
#pragma once

#include "process_roots.h"

/* This says how the live part of a stack is told from the dead one. */
enum stale_rule {
	/* This is quick, but takes the frames below a coroutine's stack for dead. */
	STALE_BY_STACK_POINTERS,
	/* This searches all memory for saved contexts. A verdict needs that. */
	STALE_BY_ALL_CONTEXTS,
};

/* The heap gets a doubt if glibc's records of its threads cannot be read. */
int stale_pointers_blank(struct process_heap *heap, enum stale_rule rule);
