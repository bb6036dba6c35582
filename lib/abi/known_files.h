/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells libc, the loader, the runtimes, the allocators and our agent by their file names.
 * The agent asks too, so nothing here allocates.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A role says whose data a file's globals are. */
enum file_role {
	FILE_OF_USER,
	FILE_LIBC, /* with the dynamic loader */
	FILE_RUNTIME, /* the other libraries that come with libc or a compiler */
	FILE_ALLOCATOR,
	FILE_AGENT,
};

enum file_trait {
	FILE_OF_GLIBC = 1 << 0,
	FILE_OF_MUSL = 1 << 1,
	FILE_IS_LOADER = 1 << 2,
	FILE_IS_LIBPTHREAD = 1 << 3,
	FILE_IS_LIBSTDCXX = 1 << 4,
	FILE_IS_JEMALLOC = 1 << 5,
	/* It is the standard library of C++ or Rust, or supports one. */
	FILE_IS_STANDARD = 1 << 6,
	/* It is a sanitizer's runtime, which must be the first to define malloc(). */
	FILE_IS_SANITIZER = 1 << 7,
	/* It defines or intercepts malloc(). */
	FILE_HAS_MALLOC = 1 << 8,
};

/* Both take a path or a bare file name. NULL stands for a file that we do not know. */
enum file_role file_role_of(const char *path);
/* Tells whether the file has all of these traits. */
bool file_has_traits(const char *path, unsigned int traits);

/* Tells whether a list of libraries, such as LD_PRELOAD, names one that has this trait. */
bool file_list_has_trait(const char *list, enum file_trait trait);

static inline bool file_role_is_runtime(enum file_role role)
{
	return role == FILE_LIBC || role == FILE_RUNTIME;
}
