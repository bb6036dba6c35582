/* SPDX-License-Identifier: GPL-2.0 */
/* Reads small files whole, those of /proc, /sys and tracefs above all. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Returns the contents and a NUL, which the caller frees, or else NULL with errno set. The path is
 * relative to the folder `at`, which may be AT_FDCWD. `size` may be NULL.
 */
char *slurp(int at, size_t *size, const char *path_format, ...)
	__attribute__((format(printf, 3, 4)));

/* Returns the number that the file starts with, or `otherwise`. */
int64_t slurp_number(const char *path, int64_t otherwise);
