/* The malloc family. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "agent.h"
#include "loaded_objects.h"
#include "real_functions.h"
#include "util/base.h"

/* libc's headers name these parameters in their own way. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT void *malloc(size_t size)
{
	struct call call;

	if (!next_ready())
		return early_alloc(size);
	call = call_begin(WIRE_MALLOC);
	return call_allocated(&call, next.malloc(size), size);
}

EXPORT void free(void *ptr)
{
	if (unlikely(is_early(ptr)) || !next_ready())
		return;
	count_free(ptr);
	next.free(ptr);
}

EXPORT void *calloc(size_t count, size_t size)
{
	struct call call;
	size_t total;

	if (!next_ready())
		return __builtin_mul_overflow(count, size, &total) ? NULL : early_alloc(total);
	call = call_begin(WIRE_CALLOC);
	if (unlikely(module_holds(&loader_module, (uintptr_t)__builtin_return_address(0))))
		modules_review();
	return call_allocated(&call, next.calloc(count, size), count * size);
}

/* The old size is not known, but all of the arena may be read. */
static void *move_early(const unsigned char *old, size_t size)
{
	void *block = malloc(size);

	if (block && old)
		memmove(block, old, MIN(size, (size_t)(early_arena + sizeof(early_arena) - old)));
	return block;
}

EXPORT void *realloc(void *old, size_t size)
{
	struct release release;
	struct call call;
	void *block;

	if (unlikely(is_early(old)) || !next_ready())
		return move_early(old, size);
	call = call_begin(WIRE_REALLOC);
	release = resize_begin(&call, old);
	block = next.realloc(old, size);
	return resize_end(&call, release, old, block || !size, block, size);
}

EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
	struct release release;
	struct call call;
	void *block;

	if (!next_ready())
		return NULL;
	call = call_begin(WIRE_REALLOCARRAY);
	release = resize_begin(&call, old);
	block = next.reallocarray(old, count, size);
	return resize_end(&call, release, old, block || !count || !size, block, count * size);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	struct call call = call_begin(WIRE_POSIX_MEMALIGN);
	int failure = next_ready() ? next.posix_memalign(block, alignment, size) : ENOMEM;

	call_allocated(&call, failure ? NULL : *block, size);
	return failure;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	struct call call = call_begin(WIRE_ALIGNED_ALLOC);

	return call_allocated(&call, next_ready() ? next.aligned_alloc(alignment, size) : NULL,
			      size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	struct call call = call_begin(WIRE_MEMALIGN);

	return call_allocated(&call, next_ready() ? next.memalign(alignment, size) : NULL, size);
}

EXPORT void *valloc(size_t size)
{
	struct call call = call_begin(WIRE_VALLOC);

	return call_allocated(&call, next_ready() ? next.valloc(size) : NULL, size);
}

EXPORT void *pvalloc(size_t size)
{
	struct call call = call_begin(WIRE_PVALLOC);

	return call_allocated(&call, next_ready() ? next.pvalloc(size) : NULL, size);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
