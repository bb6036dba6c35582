/* Reads small files whole, those of /proc, /sys and tracefs above all. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * The contents and a NUL, which the caller frees; or NULL with errno set. The path is relative to
 * the folder `at`, which may be AT_FDCWD. `size` may be NULL.
 */
char *slurp(int at, size_t *size, const char *path_format, ...)
	__attribute__((format(printf, 3, 4)));

/* The number that the file starts with, or `otherwise`. */
int64_t slurp_number(const char *path, int64_t otherwise);
