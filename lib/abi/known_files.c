// SPDX-License-Identifier: GPL-2.0
/* The one table of the files that we know by name. */
#include "known_files.h"

#include <string.h>

#include "preload_abi.h"
#include "util/base.h"

struct known_file {
	const char *prefix; /* of the file's name */
	enum file_role role;
	unsigned int traits;
};

/* The first row that matches counts. */
static const struct known_file known_files[] = {
	{ "libc.so", FILE_LIBC, FILE_OF_GLIBC | FILE_HAS_MALLOC },
	{ "libc-2.", FILE_LIBC, FILE_OF_GLIBC | FILE_HAS_MALLOC },
	{ "ld-linux", FILE_LIBC, FILE_OF_GLIBC | FILE_IS_LOADER },
	{ "ld-2.", FILE_LIBC, FILE_OF_GLIBC | FILE_IS_LOADER },
	{ "ld-musl", FILE_LIBC, FILE_OF_MUSL | FILE_IS_LOADER | FILE_HAS_MALLOC },
	{ "libc.musl", FILE_LIBC, FILE_OF_MUSL | FILE_HAS_MALLOC },
	{ "libuClibc", FILE_LIBC, FILE_HAS_MALLOC },

	{ "libpthread.", FILE_RUNTIME, FILE_OF_GLIBC | FILE_IS_LIBPTHREAD },
	{ "libpthread-", FILE_RUNTIME, FILE_OF_GLIBC | FILE_IS_LIBPTHREAD },
	{ "libdl.", FILE_RUNTIME, FILE_OF_GLIBC },
	{ "libdl-", FILE_RUNTIME, FILE_OF_GLIBC },
	{ "librt.", FILE_RUNTIME, FILE_OF_GLIBC },
	{ "librt-", FILE_RUNTIME, FILE_OF_GLIBC },
	{ "libresolv.", FILE_RUNTIME, FILE_OF_GLIBC },
	{ "libresolv-", FILE_RUNTIME, FILE_OF_GLIBC },
	{ "libnss_", FILE_RUNTIME, FILE_OF_GLIBC },
	{ "libgomp.so", FILE_RUNTIME },
	{ "libgcc_s.so", FILE_RUNTIME, FILE_IS_STANDARD },
	{ "libstdc++.so", FILE_RUNTIME, FILE_IS_STANDARD | FILE_IS_LIBSTDCXX },
	{ "libc++.so", FILE_RUNTIME, FILE_IS_STANDARD },
	{ "libc++abi.so", FILE_RUNTIME, FILE_IS_STANDARD },

	{ "libjemalloc", FILE_ALLOCATOR, FILE_HAS_MALLOC | FILE_IS_JEMALLOC },
	{ "libtcmalloc", FILE_ALLOCATOR, FILE_HAS_MALLOC },
	{ "libmimalloc", FILE_ALLOCATOR, FILE_HAS_MALLOC },

	{ ABI_LIBRARY, FILE_AGENT, FILE_HAS_MALLOC },
	{ "memfd:" ABI_MEMORY_NAME, FILE_AGENT, FILE_HAS_MALLOC },

	/* We know nothing of the data of these, so it counts as the user's. */
	{ "libstd-", FILE_OF_USER, FILE_IS_STANDARD },
	{ "libasan.", FILE_OF_USER, FILE_HAS_MALLOC | FILE_IS_SANITIZER },
	{ "liblsan.", FILE_OF_USER, FILE_HAS_MALLOC | FILE_IS_SANITIZER },
	{ "libtsan.", FILE_OF_USER, FILE_HAS_MALLOC | FILE_IS_SANITIZER },
	{ "libhwasan.", FILE_OF_USER, FILE_HAS_MALLOC | FILE_IS_SANITIZER },
	{ "libclang_rt.asan", FILE_OF_USER, FILE_HAS_MALLOC | FILE_IS_SANITIZER },
	{ "libclang_rt.tsan", FILE_OF_USER, FILE_HAS_MALLOC | FILE_IS_SANITIZER },
	{ "libclang_rt.hwasan", FILE_OF_USER, FILE_HAS_MALLOC | FILE_IS_SANITIZER },
	{ "libclang_rt.", FILE_OF_USER, FILE_HAS_MALLOC },
	{ "libc_malloc", FILE_OF_USER, FILE_HAS_MALLOC },
	{ "libscudo", FILE_OF_USER, FILE_HAS_MALLOC },
	{ "heapprofd_client", FILE_OF_USER, FILE_HAS_MALLOC },
	{ "libmemlog", FILE_OF_USER, FILE_HAS_MALLOC },
};

static struct known_file find_file(const char *path)
{
	const char *slash = path ? strrchr(path, '/') : NULL;
	const char *name = slash ? slash + 1 : path;

	for (size_t i = 0; name && i < ARRAY_SIZE(known_files); i++) {
		if (!strncmp(name, known_files[i].prefix, strlen(known_files[i].prefix)))
			return known_files[i];
	}
	/* Only their folder tells the modules of iconv(). */
	return (struct known_file){ .role = slash && strstr(path, "/gconv/") ? FILE_RUNTIME :
									       FILE_OF_USER };
}

enum file_role file_role_of(const char *path)
{
	return find_file(path).role;
}

bool file_has_traits(const char *path, unsigned int traits)
{
	return (find_file(path).traits & traits) == traits;
}

bool file_list_has_trait(const char *list, enum file_trait trait)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_files); i++) {
		if (known_files[i].traits & trait && strstr(list, known_files[i].prefix))
			return true;
	}
	return false;
}
