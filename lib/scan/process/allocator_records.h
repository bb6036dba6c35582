/* The allocators' own pointers to blocks, which keep no block alive. */
#pragma once

#include "process_files.h"
#include "scan/copy/process_memory.h"

/* Zeroes jemalloc's and mimalloc's in a snapshot. */
void allocator_records_blank(struct memory_snapshot *copy);
/*
 * tcmalloc can keep a table of every block, which cannot be told from other memory. Returns NULL if
 * the process has none; or else says what keeps it, and the way out.
 */
const char *allocator_records_find_table(struct memory_snapshot *copy,
					 const struct process_files *files);
