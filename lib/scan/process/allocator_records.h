/* Zeroes jemalloc's and mimalloc's own pointers in a snapshot, since they keep no block alive. */
#pragma once

#include "process_memory.h"

void allocator_records_blank(struct memory_snapshot *copy);
