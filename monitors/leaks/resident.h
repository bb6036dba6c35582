/* The resident size of a process, by kind of mapping. */
#pragma once

#include <sys/types.h>

#include "profile.h"

/*
 * Adds to `parts`, all but MEMORY_BEFORE and MEMORY_TRACED. A page that a fork shares counts in
 * proportion; so do shared memory and files if the process is one of `several`. False if it is
 * gone.
 */
bool resident_read(pid_t pid, bool several, int64_t parts[MEMORY_PARTS]);
