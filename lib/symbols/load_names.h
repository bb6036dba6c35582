/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads the dynamic loader's list of libraries, which has the paths by which they were asked for.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* `bias` is what the loader has added to the library's addresses. */
typedef void load_name_visitor(void *context, uint64_t bias, const char *path);

/*
 * Reads the memory of a 64-bit process, which may be running. It visits nothing if that is refused,
 * and the list may be changing, so a visitor must check what it is given.
 */
void load_names_visit(pid_t pid, load_name_visitor *visit, void *context);
