/* What keeps a preloaded library from seeing a program's allocations. */
#pragma once

#include <stdbool.h>

#define PRELOAD_WAY_OUT "  --engine uprobe needs no library in the program, and takes root"

/*
 * Why the program would not load the library or not run with it, as in "it is ..."; or NULL if we
 * know of no reason. A bare name is looked up in PATH.
 */
const char *preflight_check(const char *program);

/* Whether this executable has an allocator of its own, whose calls pass through no library. */
bool preload_misses_allocator(int fd);
