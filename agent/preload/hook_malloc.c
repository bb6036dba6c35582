// SPDX-License-Identifier: GPL-2.0
/* The malloc family. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "agent/agent.h"
#include "agent/loaded_objects.h"
#include "agent/real_functions.h"
#include "util/base.h"

/* libc's headers name these parameters in their own way. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT void *malloc(size_t size)
{
	struct hook_call call;

	if (!real_ready())
		return early_alloc(size);
	call = allocation_begin(HEAP_MALLOC, real.usable_size);
	return call_allocated(&call, real.malloc(size), size);
}

EXPORT void free(void *ptr)
{
	if (unlikely(is_early(ptr)) || !real_ready())
		return;
	count_free(ptr, NULL);
	real.free(ptr);
}

EXPORT void *calloc(size_t count, size_t size)
{
	struct hook_call call;
	size_t total;

	if (!real_ready())
		return __builtin_mul_overflow(count, size, &total) ? NULL : early_alloc(total);
	call = allocation_begin(HEAP_CALLOC, real.usable_size);
	call.kept = KEPT_ALL;
	if (unlikely(module_holds(&loader_module, (uintptr_t)__builtin_return_address(0))))
		modules_review();
	return call_allocated(&call, real.calloc(count, size), count * size);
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
	struct hook_call call;
	void *block;

	if (unlikely(is_early(old)) || !real_ready())
		return move_early(old, size);
	call = allocation_begin(HEAP_REALLOC, real.usable_size);
	release = resize_begin(&call, old);
	block = real.realloc(old, size);
	return resize_end(&call, release, old, block || !size, block, size);
}

EXPORT void *reallocarray(void *old, size_t count, size_t size)
{
	struct release release;
	struct hook_call call;
	void *block;

	if (!real_ready())
		return NULL;
	call = allocation_begin(HEAP_REALLOCARRAY, real.usable_size);
	release = resize_begin(&call, old);
	block = real.reallocarray(old, count, size);
	return resize_end(&call, release, old, block || !count || !size, block, count * size);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	struct hook_call call = allocation_begin(HEAP_POSIX_MEMALIGN, real.usable_size);
	int failure = real_ready() ? real.posix_memalign(block, alignment, size) : ENOMEM;

	call_allocated(&call, failure ? NULL : *block, size);
	return failure;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	struct hook_call call = allocation_begin(HEAP_ALIGNED_ALLOC, real.usable_size);

	return call_allocated(&call, real_ready() ? real.aligned_alloc(alignment, size) : NULL,
			      size);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
	struct hook_call call = allocation_begin(HEAP_MEMALIGN, real.usable_size);

	return call_allocated(&call, real_ready() ? real.memalign(alignment, size) : NULL, size);
}

EXPORT void *valloc(size_t size)
{
	struct hook_call call = call_begin(HEAP_VALLOC);

	return call_allocated(&call, real_ready() ? real.valloc(size) : NULL, size);
}

EXPORT void *pvalloc(size_t size)
{
	struct hook_call call = call_begin(HEAP_PVALLOC);

	return call_allocated(&call, real_ready() ? real.pvalloc(size) : NULL, size);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
