// SPDX-License-Identifier: GPL-2.0
/* Calls the entry points that an allocator has besides malloc(). A leak's size tells which. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#include "site.h"

#if defined(MIMALLOC)

#include <mimalloc.h>

/* A pointer in data is bound in another way than a call. */
static void (*volatile release)(void *block) = mi_free;

static SITE void entries(const char *word)
{
	mi_heap_t *heap = mi_heap_new();
	char path[4096];
	void *block = NULL;

	keep(mi_malloc(101));
	keep(mi_zalloc_small(102));
	keep(mi_calloc_aligned_at(1, 103, 64, 8));
	keep(mi_recalloc(mi_mallocn(5, 1000), 2, 52));
	keep(mi_heap_malloc(heap, 105));
	keep(mi_heap_recalloc_aligned_at(heap, mi_heap_zalloc(heap, 5000), 2, 53, 64, 8));
	keep(mi_new_n(1, 107));
	check(!mi_posix_memalign(&block, 64, 5000) && !mi_reallocarr(&block, 2, 54));
	check(!mi_expand(mi_malloc(109), 1 << 20));
	keep(mi_strdup("four"));
	keep(mi_heap_strndup(heap, "truncated", 2));
	keep(mi_realpath("/", NULL));
	check(keep(mi_realpath("/", path)) == path);
	check(!mi_reallocf(mi_malloc(5001), SIZE_MAX / 2));
	mi_free_size(malloc(5002), 5002);
	mi_cfree(mi_malloc_aligned(5003, 64));
	release(malloc(5004));
	free(mi_malloc(5005));
	if (!strcmp(word, "destroy"))
		mi_heap_destroy(heap);
}

#elif defined(TCMALLOC)

void *tc_malloc(size_t size);
void *tc_newarray_aligned(size_t size, size_t alignment);
void *tc_realloc(void *old, size_t size);
void tc_delete_sized(void *block, size_t size);
void tc_free_sized(void *block, size_t size);
void tc_cfree(void *block);

static SITE void entries(const char *word)
{
	keep(tc_malloc(101));
	keep(tc_newarray_aligned(102, 64));
	keep(tc_realloc(strdup(word), 103));
	tc_delete_sized(malloc(5001), 5001);
	tc_free_sized(malloc(5002), 5002);
	tc_cfree(malloc(5003));
}

#elif defined(OPENED)

/* As a foreign function interface finds them. */
static SITE void entries(const char *library)
{
	void *handle = dlopen(library, RTLD_LAZY);
	void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(handle, "malloc");
	void (*release)(void *) = (void (*)(void *))dlsym(handle, "free");

	keep(allocate(101));
	release(allocate(5001));
	if (!strcmp(library, "libc.so.6"))
		release(keep(malloc(5002)));
}

#elif defined(PROBING)

extern void *mi_malloc(size_t size) __attribute__((weak));
extern void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

static SITE void entries(const char *name)
{
	check(!dlerror());
	check(!mi_malloc && !sdallocx && !dlsym(RTLD_DEFAULT, name) && dlerror());
}

#elif defined(NAMESAKE)

double tc_new(double number);

static SITE void entries(const char *word)
{
	check(tc_new(1.5) == 3 && word);
}

#else

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);
void cfree(void *block);

static SITE void entries(const char *word)
{
	keep(strdup(word));
	keep(strndup(word, 2));
	free_sized(keep(malloc(5001)), 5001);
	free_aligned_sized(keep(malloc(5002)), 16, 5002);
	cfree(keep(malloc(5003)));
}

#endif

int main(int argc, char **argv)
{
	entries(argc > 1 ? argv[1] : "word");
	return 0;
}
