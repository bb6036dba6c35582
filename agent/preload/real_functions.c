// SPDX-License-Identifier: GPL-2.0
/* Looks functions up. That may allocate, and may be needed before any constructor has run. */
#include "agent/real_functions.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <string.h>

#include "agent/agent.h"
#include "agent/loaded_objects.h"
#include "glibc_only.h"
#include "util/base.h"

#define EARLY_ALIGNMENT 16

/* These moved from libdl to libc in glibc 2.34. Their first versions are found in either. */
__asm__(".symver dlvsym, dlvsym@" GLIBC_BASE);
__asm__(".symver dlclose, dlclose@" GLIBC_BASE);
__asm__(".symver dlerror, dlerror@" GLIBC_BASE);

struct real_functions real;
unsigned char early_arena[4096] __attribute__((aligned(EARLY_ALIGNMENT)));

void *early_alloc(size_t size)
{
	static _Atomic size_t used;
	size_t start;

	if (size > sizeof(early_arena))
		return NULL;
	size = roundup(size + 1, EARLY_ALIGNMENT);
	start = atomic_fetch_add(&used, size);
	return start + size <= sizeof(early_arena) ? early_arena + start : NULL;
}

/*
 * Calls the loader's own dlsym(), since we export one too. The loader looks at the return address,
 * so this must not be a tail call.
 */
static void *libc_dlsym(void *handle, const char *name)
{
	static __typeof__(&dlsym) _Atomic function;
	void *volatile symbol;

	if (!function && runs_on_glibc())
		function = (__typeof__(&dlsym))dlvsym(RTLD_NEXT, "dlsym", GLIBC_BASE);
	else if (!function)
		function =
			(__typeof__(&dlsym))module_definition((uintptr_t)dl_iterate_phdr, "dlsym");
	symbol = function(handle, name);
	return symbol;
}

void *real_cached(void *_Atomic *cache, const char *name)
{
	void *symbol = atomic_load(cache);

	if (!symbol)
		atomic_store(cache, symbol = libc_dlsym(RTLD_NEXT, name));
	return symbol;
}

/* A library may replace only some of the functions, and then blocks come from two allocators. */
static usable_size_fn *find_usable_size(void)
{
	void *function = libc_dlsym(RTLD_NEXT, "malloc_usable_size");
	const void *allocators[] = { function,		 real.calloc,
				     real.realloc,	 real.posix_memalign,
				     real.aligned_alloc, real.memalign };

	for (size_t i = 0; i < ARRAY_SIZE(allocators); i++) {
		if (!module_holds(&allocator_module, (uintptr_t)allocators[i]))
			return NULL;
	}
	return (usable_size_fn *)function;
}

bool real_resolve(void)
{
	int saved_errno = errno;

	if (self.resolving)
		return false;
	self.resolving = true;
#define RESOLVE(name) (real.name = (__typeof__(real.name))libc_dlsym(RTLD_NEXT, #name))
	RESOLVE(malloc);
	RESOLVE(free);
	RESOLVE(calloc);
	RESOLVE(realloc);
	RESOLVE(reallocarray);
	RESOLVE(posix_memalign);
	RESOLVE(aligned_alloc);
	RESOLVE(memalign);
	RESOLVE(valloc);
	RESOLVE(pvalloc);
	RESOLVE(mmap);
	RESOLVE(munmap);
	RESOLVE(mremap);
	/* The version picks libc's own, past any library that fakes the time. */
	if (runs_on_glibc())
		real.clock_gettime = (__typeof__(real.clock_gettime))dlvsym(
			RTLD_NEXT, "clock_gettime", "GLIBC_2.17");
	else
		RESOLVE(clock_gettime);
	real.find_object = (__typeof__(real.find_object))libc_dlsym(RTLD_NEXT, "_dl_find_object");
	modules_locate();
	real.usable_size = find_usable_size();
	/* A look-up that has failed here must not be what the program's dlerror() reports. */
	while (dlerror())
		;
	atomic_store(&real.ready, true);
	self.resolving = false;
	errno = saved_errno;
	return true;
}

struct nth_library {
	size_t skip;
	char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *info, size_t size UNUSED, void *context)
{
	struct nth_library *library = context;
	size_t length = strnlen(info->dlpi_name, sizeof(library->path) - 1);

	if (library->skip--)
		return 0;
	memcpy(library->path, info->dlpi_name, length);
	library->path[length] = '\0';
	return 1;
}

/* If `keeps`, a library that has the function is left open, so that it cannot be unloaded. */
static void *search_library(const char *path, const char *name, bool keeps)
{
	static void *_Atomic next;
	void *handle =
		((__typeof__(&dlopen))real_cached(&next, "dlopen"))(path, RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = handle ? libc_dlsym(handle, name) : NULL;

	if (module_holds(&own_module, (uintptr_t)symbol))
		symbol = NULL;
	if (handle && !(symbol && keeps))
		dlclose(handle);
	return symbol;
}

static __attribute__((noinline)) void *search_libraries(const char *name)
{
	struct nth_library library;
	void *symbol = NULL;

	for (size_t i = 1; !symbol && (library.skip = i, dl_iterate_phdr(copy_path, &library)); i++)
		symbol = search_library(library.path, name, true);
	return symbol;
}

/* What the loader allocates for us is not the program's, and nor are its errors. */
struct look_up {
	struct hook_call call;
	int saved_errno;
};

INLINE struct look_up look_up_begin(void)
{
	struct look_up look_up = { call_begin(HEAP_MALLOC), errno };

	real_ready();
	self.resolving = true;
	return look_up;
}

INLINE void *look_up_end(const struct look_up *look_up, void *symbol)
{
	while (dlerror())
		;
	self.resolving = false;
	errno = look_up->saved_errno;
	call_end(&look_up->call);
	return symbol;
}

void *real_symbol(const char *name, bool anywhere)
{
	struct look_up look_up = look_up_begin();
	void *symbol = libc_dlsym(RTLD_NEXT, name);

	return look_up_end(&look_up, symbol || !anywhere ? symbol : search_libraries(name));
}

void *real_symbol_in(const char *library, const char *name)
{
	struct look_up look_up = look_up_begin();

	return look_up_end(&look_up, library ? search_library(library, name, false) :
					       libc_dlsym(RTLD_DEFAULT, name));
}

/* Which version dlsym() finds depends on the release of glibc. */
void *real_versioned(const char *name, const char *version)
{
	struct look_up look_up = look_up_begin();
	void *symbol = libc_dlsym(RTLD_NEXT, name);

	if (runs_on_glibc() && (!symbol || module_holds(&libc_module, (uintptr_t)symbol)))
		symbol = dlvsym(RTLD_NEXT, name, version);
	return look_up_end(&look_up, symbol);
}
