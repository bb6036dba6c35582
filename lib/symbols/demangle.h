/* SPDX-License-Identifier: GPL-2.0 */
/* Gives C++ and Rust names as their authors wrote them. */
#pragma once

#define DEMANGLE_MAX_LENGTH (64 * 1024)

/*
 * Returns the readable name, which the caller frees, or NULL if `name` is not mangled or too long.
 */
char *demangle(const char *name);
