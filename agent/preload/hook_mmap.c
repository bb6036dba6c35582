// SPDX-License-Identifier: GPL-2.0
/* Traces mappings, for --mmap and as the sign that an allocator inside the program is in use. */
#undef _FILE_OFFSET_BITS /* which would make mmap another name for mmap64 */

#include <stdarg.h>
#include <sys/mman.h>

#include "agent/connection.h"
#include "agent/loaded_objects.h"
#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "agent/traced_calls.h"

/* Makes the call directly, while the real functions are not known yet. */
static uintptr_t call_kernel(long number, const uintptr_t *arguments)
{
	return (uintptr_t)with_errno(raw_syscall(number, arguments[1], arguments[2], arguments[3],
						 arguments[4], arguments[5], arguments[6]));
}

#define TRACE(index, name, ...)                                                                  \
	({                                                                                       \
		struct traced_call call = { { registers_here(), index },                         \
					    &heap_functions[index],                              \
					    .arguments = { 0, __VA_ARGS__ } };                   \
		bool ready = real_ready();                                                       \
                                                                                                 \
		call.real = real.name;                                                           \
		call.by_allocator =                                                              \
			module_holds(&allocator_module, (uintptr_t)__builtin_return_address(0)); \
		ready ? trace_call(&call) : call_kernel(SYS_##name, call.arguments);             \
	})

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *start = (void *)TRACE(HEAP_MMAP, mmap, (uintptr_t)hint, size, (uintptr_t)protection,
				    (uintptr_t)flags, (uintptr_t)fd, (uintptr_t)offset);
	struct abi_area *area;

	if (flags & MAP_ANONYMOUS &&
	    module_holds(&program_module, (uintptr_t)__builtin_return_address(0)) &&
	    (area = connection_area()) && size > area->largest_mapping)
		area->largest_mapping = size;
	return start;
}

EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size)
{
	return (int)TRACE(HEAP_MUNMAP, munmap, (uintptr_t)start, size);
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	uintptr_t target = 0;
	va_list arguments;

	va_start(arguments, flags);
	if (flags & ~MREMAP_MAYMOVE)
		target = va_arg(arguments, uintptr_t);
	va_end(arguments);
	return (void *)TRACE(HEAP_MREMAP, mremap, (uintptr_t)old, old_size, size, (uintptr_t)flags,
			     target);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
