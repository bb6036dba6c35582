/*
 * jemalloc's extended calls.
 *
 * Some programs test for these through weak symbols, and with us they always find them. So where
 * there is no jemalloc, they are made out of the standard calls.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "agent.h"
#include "loaded_objects.h"
#include "real_functions.h"
#include "util/base.h"

#define FLAG_ALIGNMENT_LOG 0x3f
#define FLAG_ZERO 0x40

EXPORT void *mallocx(size_t size, int flags);
EXPORT void *rallocx(void *old, size_t size, int flags);
EXPORT size_t xallocx(void *block, size_t size, size_t extra, int flags);
EXPORT void dallocx(void *block, int flags);
EXPORT void sdallocx(void *block, size_t size, int flags);

struct optional {
	const char *name;
	void *_Atomic function;
	_Atomic uint32_t missing_in; /* a generation of the modules, plus one */
};

static void *find(struct optional *optional)
{
	void *function = atomic_load_explicit(&optional->function, memory_order_acquire);
	uint32_t generation;

	if (function)
		return function;
	generation = modules_generation() + 1;
	if (optional->missing_in == generation)
		return NULL;
	function = real_symbol(optional->name, true);
	if (function)
		optional->function = function;
	else
		optional->missing_in = generation;
	return function;
}

/* The real function of this name, or its emulation. */
#define REAL(name)                                                    \
	({                                                            \
		static struct optional optional = { #name };          \
		(__typeof__(&(name)))find(&optional) ?: plain_##name; \
	})

static void plain_dallocx(void *block, int flags UNUSED)
{
	self.deleting = ~(uintptr_t)block;
	free(block);
	self.deleting = 0;
}

static void *plain_mallocx(size_t size, int flags)
{
	size_t alignment = (size_t)1 << (flags & FLAG_ALIGNMENT_LOG);
	void *block = memalign(MAX(alignment, sizeof(void *)), size);

	if (block && flags & FLAG_ZERO)
		memset(block, 0, malloc_usable_size(block));
	return block;
}

static void *plain_rallocx(void *old, size_t size, int flags)
{
	void *block = plain_mallocx(size, flags);

	if (!block)
		return NULL;
	memcpy(block, old, MIN(size, malloc_usable_size(old)));
	plain_dallocx(old, flags);
	return block;
}

static size_t plain_xallocx(void *block, size_t size UNUSED, size_t extra UNUSED, int flags UNUSED)
{
	return malloc_usable_size(block);
}

static void plain_sdallocx(void *block, size_t size UNUSED, int flags)
{
	plain_dallocx(block, flags);
}

#define TRACE(name, ...)                                                                           \
	({                                                                                         \
		static const struct heap_function *_Atomic known;                                  \
		const struct heap_function *row =                                                  \
			known ?: (known = heap_symbol_of(#name).function);                         \
		struct traced_call call = { { registers_here(), (uint8_t)(row - heap_functions) }, \
					    row,                                                   \
					    (any_fn *)(void *)REAL(name),                          \
					    { 0, __VA_ARGS__ } };                                  \
                                                                                                   \
		trace_call(&call);                                                                 \
	})

void *mallocx(size_t size, int flags)
{
	return (void *)TRACE(mallocx, size, (uintptr_t)flags);
}

void *rallocx(void *old, size_t size, int flags)
{
	return (void *)TRACE(rallocx, (uintptr_t)old, size, (uintptr_t)flags);
}

size_t xallocx(void *block, size_t size, size_t extra, int flags)
{
	return TRACE(xallocx, (uintptr_t)block, size, extra, (uintptr_t)flags);
}

void dallocx(void *block, int flags)
{
	TRACE(dallocx, (uintptr_t)block, (uintptr_t)flags);
}

void sdallocx(void *block, size_t size, int flags)
{
	TRACE(sdallocx, (uintptr_t)block, size, (uintptr_t)flags);
}
