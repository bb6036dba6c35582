/* Anonymous mappings, under --mmap. Those that the allocator makes for its heap do not count. */
#undef _FILE_OFFSET_BITS /* which would make mmap another name for mmap64 */

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent.h"
#include "connection.h"
#include "loaded_objects.h"
#include "real_functions.h"
#include "util/base.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

INLINE bool is_wanted(const struct hook_call *call, const void *caller)
{
	return !call->nested && !module_holds(&allocator_module, (uintptr_t)caller) &&
	       connection_area() && control->flags & ABI_WANTS_MMAP;
}

static size_t whole_pages(size_t size)
{
	return roundup(size, (size_t)getpagesize());
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	struct release release = { 0 };
	struct hook_call call;
	void *start;
	bool wanted;

	if (!real_ready())
		return (void *)syscall(SYS_mmap, hint, size, (long)protection, (long)flags,
				       (long)fd, offset);
	call = call_begin(ABI_MMAP);
	wanted = is_wanted(&call, __builtin_return_address(0));
	if (wanted && flags & MAP_FIXED)
		release = record_release_begin();
	start = real.mmap(hint, size, protection, flags, fd, offset);
	record_release_end(release, start == MAP_FAILED ? ABI_NOTHING : ABI_UNMAP, start,
			   whole_pages(size));
	if (wanted && start != MAP_FAILED && flags & MAP_ANONYMOUS)
		record_mapping(&call, ABI_MAP, start, whole_pages(size));
	call_end(&call);
	return start;
}

EXPORT __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size)
{
	struct release release = { 0 };
	struct hook_call call;
	int result;

	if (!real_ready())
		return (int)syscall(SYS_munmap, start, size);
	call = call_begin(ABI_MMAP);
	if (is_wanted(&call, __builtin_return_address(0)))
		release = record_release_begin();
	result = real.munmap(start, size);
	record_release_end(release, result ? ABI_NOTHING : ABI_UNMAP, start, whole_pages(size));
	call_end(&call);
	return result;
}

static void record_move(const struct hook_call *call, struct release release, void *old,
			size_t old_size, void *start, size_t size, int flags)
{
	struct release replaced = { release.time };

	if (flags & MREMAP_FIXED)
		record_release_end(replaced, ABI_UNMAP, start, size);
	record_release_end(release, flags & MREMAP_DONTUNMAP ? ABI_NOTHING : ABI_MOVE_FROM, old,
			   old_size);
	record_mapping(call, flags & MREMAP_DONTUNMAP ? ABI_MAP : ABI_MOVE_TO, start, size);
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	struct release release = { 0 };
	void *start, *target = NULL;
	va_list arguments;
	struct hook_call call;

	va_start(arguments, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		target = va_arg(arguments, void *);
	va_end(arguments);
	if (!real_ready())
		return (void *)syscall(SYS_mremap, old, old_size, size, (long)flags, target);
	call = call_begin(ABI_MREMAP);
	if (is_wanted(&call, __builtin_return_address(0)))
		release = record_release_begin();
	start = real.mremap(old, old_size, size, flags, target);
	if (release.time && start != MAP_FAILED)
		record_move(&call, release, old, whole_pages(old_size), start, whole_pages(size),
			    flags);
	else
		record_release_end(release, ABI_NOTHING, old, 0);
	call_end(&call);
	return start;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
