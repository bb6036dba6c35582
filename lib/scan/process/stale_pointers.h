/* Removes what threads have left behind from a snapshot, so that it keeps no block alive. */
#pragma once

#include "process_roots.h"

/* The marker only tells where the blocks are. May give the heap a doubt. */
int stale_pointers_blank(struct process_heap *heap, const struct marker *marker);
