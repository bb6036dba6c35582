// SPDX-License-Identifier: GPL-2.0
/* An allocator whose strdup() and sized frees pass through neither malloc() nor free(). */
#include <string.h>

#include "site.h"

#ifdef NAMESAKE

/* No allocator at all, but for a name that one has. */
double tc_new(double number);

double tc_new(double number)
{
	return 2 * number;
}

#else

void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);
void cfree(void *block);

static char arena[1 << 20] __attribute__((aligned(16)));
static size_t used;

static void *take(size_t size)
{
	char *block = arena + used;

	used += (size + 16) & ~(size_t)15;
	check(used < sizeof(arena));
	return block;
}

void *malloc(size_t size)
{
	return take(size);
}

void *calloc(size_t nmemb, size_t size)
{
	return take(nmemb * size);
}

char *strndup(const char *string, size_t n)
{
	return memcpy(take(n + 1), string, strnlen(string, n));
}

char *strdup(const char *s)
{
	return memcpy(take(strlen(s) + 1), s, strlen(s) + 1);
}

void free(void *ptr)
{
	keep(ptr);
}

void cfree(void *block)
{
	keep(block);
}

void free_sized(void *block, size_t size)
{
	memset(block, 1, size);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	memset(block, (int)alignment, size);
}

#endif
