/* SPDX-License-Identifier: GPL-2.0 */
/* The functions that the program would have called without us. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "traced_calls.h"

/* The version of a function that glibc has always had on this processor. */
#ifdef __x86_64__
#define GLIBC_BASE "GLIBC_2.2.5"
#else
#define GLIBC_BASE "GLIBC_2.17"
#endif

#pragma GCC visibility push(hidden)

struct found_object;

/* Every libc has these functions. */
struct real_functions {
	_Atomic bool ready;
	void *(*malloc)(size_t size);
	void (*free)(void *block);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *block, size_t size);
	void *(*reallocarray)(void *block, size_t count, size_t size);
	int (*posix_memalign)(void **block, size_t alignment, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	void *(*valloc)(size_t size);
	void *(*pvalloc)(size_t size);
	usable_size_fn *usable_size; /* NULL unless it is from the same library as malloc() */
	any_fn *mmap, *munmap, *mremap;
	int (*find_object)(uintptr_t address, struct found_object *found); /* or NULL */
	int (*clock_gettime)(clockid_t clock, struct timespec *time);
};

extern struct real_functions real;

/*
 * Looks them up. Returns false if called from inside the look-up, which must then use
 * early_alloc().
 */
bool real_resolve(void);

/* This memory is zeroed, and is never given back. */
extern unsigned char early_arena[4096];
void *early_alloc(size_t size);

/*
 * Returns the next definition after ours, or NULL. `anywhere` includes the libraries that dlopen()
 * has kept out of the global scope.
 */
void *real_symbol(const char *name, bool anywhere);
/*
 * Looks in the scope of a loaded library. With no library it looks in the global scope, which
 * includes us.
 */
void *real_symbol_in(const char *library, const char *name);
/*
 * Returns this version of libc's function, unless a library between us and libc has one of its own.
 */
void *real_versioned(const char *name, const char *version);
/* Looks up a function that libc is sure to have, once. It calls nothing but the loader. */
void *real_cached(void *_Atomic *cache, const char *name);

/* Each looks up its own functions, once. The constructor calls them, to spare later threads. */
void new_resolve(void);
void exec_resolve(void);
void sandbox_resolve(void);
/* Does the same, and has the process wait at its exit for the tracer. */
void exit_prepare(void);

/* Does what execveat() does, for the hook of syscall(). */
int exec_by_kernel(int folder, const char *path, char *const argv[], char *const envp[], int flags);

#pragma GCC visibility pop

/* The acquire pairs with the store in real_resolve(). */
static inline bool real_ready(void)
{
	return __builtin_expect(atomic_load_explicit(&real.ready, memory_order_acquire), true) ||
	       real_resolve();
}

static inline bool is_early(const void *block)
{
	return (size_t)block - (size_t)early_arena < sizeof(early_arena);
}
