/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds libraries that hide leaks from every scan. Each function returns NULL if the process has no
 * such library. Otherwise it says what hides them, and the way out.
 */
#pragma once

#include "scan/image/memory_image.h"
#include "scan/image/process_files.h"

/* tcmalloc can keep a table of every block, which cannot be told from other memory. */
const char *opaque_heaps_find_table(struct memory_image *copy, const struct process_files *files);
/* GLib before 2.76 cuts small objects from slabs of its own. Takes a thread that is alive. */
const char *opaque_heaps_find_slices(const struct process_files *files, pid_t tid);
