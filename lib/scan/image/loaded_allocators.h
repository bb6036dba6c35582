/* SPDX-License-Identifier: GPL-2.0 */
/* Which of a process's files have the code of jemalloc or of mimalloc. */
#pragma once

#include "process_files.h"

/* Returns the name of the allocator whose code is in a file, or NULL. */
const char *loaded_file_allocator(struct loaded_file *file);
/* Whether any file of the process has the code of this allocator: "jemalloc" or "mimalloc". */
bool allocator_is_loaded(const struct process_files *files, const char *allocator);
