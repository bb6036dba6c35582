/* Zeroes jemalloc's own pointers to blocks in a snapshot, since they keep no block alive. */
#pragma once

#include "process_memory.h"

void jemalloc_metadata_blank(struct memory_snapshot *copy);
