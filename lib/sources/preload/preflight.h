/* SPDX-License-Identifier: GPL-2.0 */
/* Finds out what keeps a preloaded library from seeing a program's allocations. */
#pragma once

#define PRELOAD_WAY_OUT \
	"  --engine inject needs no library in it; nor does --engine uprobe, as root"

/*
 * Returns why the program would not load the library or not run with it, as in "it is ..."; or NULL
 * if we know of no reason. A bare name is looked up in PATH.
 */
const char *preflight_check(const char *program);

/* Returns the words for an enum abi_obstacle; or NULL. */
const char *preflight_reason(unsigned int obstacle);
/*
 * Does as preflight_check(), and also objects to an allocator that is linked in and sure to be
 * used.
 */
const char *preflight_refusal(const char *program);

/*
 * Returns the name of an allocator that is linked into this executable, or NULL. Its calls pass
 * through no library.
 */
const char *preflight_linked_allocator(int fd);
