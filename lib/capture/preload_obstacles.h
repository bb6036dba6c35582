/* What keeps a preloaded library from seeing a program's allocations. */
#pragma once

#define PRELOAD_WAY_OUT "  --engine uprobe needs no library in the program, and takes root"

/*
 * Why the program would not load the library or not run with it, as in "it is ..."; or NULL if we
 * know of no reason. A bare name is looked up in PATH.
 */
const char *preload_obstacle(const char *program);

/* The name of an allocation function that this executable defines for itself; or NULL. */
const char *preload_own_allocator(int fd);
