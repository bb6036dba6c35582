/* Looks functions up. That may allocate, and may be needed before any constructor has run. */
#include "real_functions.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <string.h>

#include "agent.h"
#include "loaded_objects.h"
#include "util/base.h"

#define EARLY_ALIGNMENT 16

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

bool real_resolve(void)
{
	int saved_errno = errno;

	if (self.resolving)
		return false;
	self.resolving = true;
#define RESOLVE(name) (real.name = (__typeof__(real.name))dlsym(RTLD_NEXT, #name))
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
	real.clock_gettime =
		(__typeof__(real.clock_gettime))dlvsym(RTLD_NEXT, "clock_gettime", "GLIBC_2.17");
	modules_locate();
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

/* The library that has the function is left open, so that it cannot be unloaded under us. */
static void *search_libraries(const char *name)
{
	struct nth_library library;

	for (size_t i = 1; library.skip = i, dl_iterate_phdr(copy_path, &library); i++) {
		void *handle = dlopen(library.path, RTLD_LAZY | RTLD_NOLOAD);
		void *symbol = handle ? dlsym(handle, name) : NULL;

		if (symbol && !module_holds(&own_module, (uintptr_t)symbol))
			return symbol;
		if (handle)
			dlclose(handle);
	}
	return NULL;
}

void *real_symbol(const char *name, bool anywhere)
{
	/* What the loader allocates for us is not the program's. */
	struct hook_call call = call_begin(HEAP_MALLOC);
	int saved_errno = errno;
	void *symbol;

	real_ready();
	self.resolving = true;
	symbol = dlsym(RTLD_NEXT, name);
	if (!symbol && anywhere)
		symbol = search_libraries(name);
	while (dlerror())
		;
	self.resolving = false;
	errno = saved_errno;
	call_end(&call);
	return symbol;
}
