/* SPDX-License-Identifier: GPL-2.0 */
/* Removes mimalloc's own pointers and its emptied pages from an image. They keep no block alive. */
#pragma once

#include "process_roots.h"

/* This is only for a process that has mimalloc. The marker tells where the blocks are. */
void mimalloc_pages_blank(struct process_heap *heap, const struct marker *marker);
