/* The allocators' own pointers to blocks, which keep no block alive. */
#pragma once

#include "process_roots.h"
#include "scan/image/loaded_allocators.h"

/*
 * These zero the pointers in the heap's copy. The marker only tells where the blocks are.
 * `has_foreign_blocks` says that some blocks are not glibc's, so that jemalloc may be in use. If
 * its records cannot be confirmed then, the heap gets a doubt. `retains` is set if jemalloc is
 * known never to unmap its memory.
 */
int jemalloc_records_blank(struct process_heap *heap, const struct marker *marker,
			   bool has_foreign_blocks, bool *retains);
/* Only for a process that has mimalloc. */
void mimalloc_pages_blank(struct process_heap *heap, const struct marker *marker);
