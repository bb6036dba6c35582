// SPDX-License-Identifier: GPL-2.0
/* Turns a call into records, by its row of the allocator table. Both agents use this. */
#include "traced_calls.h"

#include <sys/mman.h>
#include <unistd.h>

#include "connection.h"
#include "raw_syscall.h"
#include "util/base.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

bool memory_may_be_copied(void)
{
	const struct abi_area *area = atomic_load(&attachment->area);

	return area && atomic_load(&area->may_copy);
}

bool may_ask_for_pages(void)
{
	const struct abi_area *area = atomic_load(&attachment->area);

	return area && atomic_load(&area->may_ask_for_pages);
}

void forgo_forbidden_calls(const struct sock_fprog *filter)
{
	static const struct filtered_call copy = ABI_COPY_CALL, pages = ABI_PAGES_CALL;
	bool copies = filter && seccomp_filter_allows(filter, &copy);
	bool asks = filter && seccomp_filter_allows(filter, &pages);
	struct abi_area *area = copies && asks ? NULL : connection_area();

	if (area && !copies)
		atomic_store(&area->may_copy, false);
	if (area && !asks)
		atomic_store(&area->may_ask_for_pages, false);
}

__attribute__((noinline)) void wait_at_exit(enum abi_exit_stage stage)
{
	struct abi_area *area = atomic_load(&attachment->area);
	uint32_t exiting;

	/* A child of vfork() has its parent's memory, and that is not about to go. */
	if (!area || atomic_load(&area->is_left_out) || atomic_load(&area->exit_is_followed) ||
	    attachment->pid != raw_syscall(SYS_getpid))
		return;
	atomic_store(&area->exit_stage, stage);
	atomic_store(&area->exiting, (uint32_t)raw_syscall(SYS_gettid));
	do
		exiting = atomic_load(&area->exiting);
	while (exiting && connection_await(&area->exiting, exiting));
}

bool call_is_inside(const struct hook_call *call, uintptr_t outer)
{
	return self.resolving || self.attaching || tracing_over ||
	       unwind_reaches(&call->registers, outer, &self.stack);
}

void new_served(const struct hook_call *call, const void *block, size_t size)
{
	struct pending_new *pending = &self.pending_new;

	pending->active = false;
	if (!block)
		return;
	pending->call.usable_size = call->usable_size;
	pending->call.kept = call->kept;
	/* The runtime asks for a byte in place of none, and rounds up to the alignment. */
	if (size >= pending->size && size - pending->size <= pending->alignment)
		count_allocation(&pending->call, block, pending->size);
	else
		count_allocation(call, block, size);
}

static uintptr_t call_real(const struct traced_call *call)
{
	const uintptr_t *argument = call->arguments;

	return call->real(argument[1], argument[2], argument[3], argument[4], argument[5],
			  argument[6]);
}

static size_t string_size(const unsigned char *string, size_t character)
{
	size_t size = 0;

	while (string[size] | string[size + character - 1])
		size += character;
	return size + character;
}

static uintptr_t trace_allocation(struct traced_call *call)
{
	const struct heap_function *row = call->row;
	bool stores = row->action == HEAP_STORES;
	void **place = (void **)call->arguments[1], *old = (void *)call->arguments[row->old],
	     *block;
	size_t size = heap_function_size(call->row, call->arguments);
	struct release release;
	uintptr_t result;

	if (stores && old)
		old = *place;
	call_enter(&call->hook);
	if (row->character || row == &heap_functions[HEAP_CALLOC])
		call->hook.kept = KEPT_ALL;
	release = resize_begin(&call->hook, old);
	result = call_real(call);
	if (stores) {
		block = (int)result ? NULL : *place;
	} else if (row->action == HEAP_RESIZES) {
		block = result >= size ? old : NULL;
		size += MIN(call->arguments[3], result - size);
	} else {
		block = call->arguments[row->buffer] ? NULL : (void *)result;
	}
	if (block && row->character)
		size = string_size(block, row->character);
	resize_end(&call->hook, release, old, block || !size || row->always_frees, block, size);
	return result;
}

static uintptr_t trace_release(const struct traced_call *call)
{
	uintptr_t block = call->arguments[call->row->old], result;

	count_free((void *)block, call->hook.usable_size);
	self.deleting = ~block;
	result = call_real(call);
	self.deleting = self.counted_free = 0;
	return result;
}

static uintptr_t trace_new(const struct traced_call *call)
{
	size_t size = heap_function_size(call->row, call->arguments);

	if (!new_begin(&call->hook, size, MAX(call->arguments[call->row->alignment], 1)))
		return call_real(call);
	return (uintptr_t)new_end(&call->hook, (void *)call_real(call), size);
}

static size_t whole_pages(size_t size)
{
	return roundup(size, (size_t)getpagesize());
}

static void record_move(const struct traced_call *call, struct release release, void *start)
{
	size_t size = whole_pages(call->arguments[3]);
	bool keeps_old = call->arguments[4] & MREMAP_DONTUNMAP;

	if (call->arguments[4] & MREMAP_FIXED)
		record_release_end((struct release){ release.time }, ABI_UNMAP, start, size);
	record_release_end(release, keeps_old ? ABI_NOTHING : ABI_MOVE_FROM,
			   (void *)call->arguments[1], whole_pages(call->arguments[2]));
	record_mapping(&call->hook, keeps_old ? ABI_MAP : ABI_MOVE_TO, start, size);
}

/* Only anonymous mappings count, and only under --mmap. */
static uintptr_t trace_mapping(struct traced_call *call)
{
	enum heap_action action = call->row->action;
	uintptr_t flags = call->arguments[4], result;
	struct release release = { 0 };
	void *start;
	size_t size;

	if (call->by_allocator || !connection_area() || !(control->flags & ABI_WANTS_MMAP))
		return call_real(call);
	call_enter(&call->hook);
	if (call->hook.nested)
		return call_real(call);
	if (action != HEAP_MAPS || flags & MAP_FIXED)
		release = record_release_begin();
	result = call_real(call);
	start = (void *)(action == HEAP_UNMAPS ? call->arguments[1] : result);
	size = whole_pages(heap_function_size(call->row, call->arguments));
	if (action == HEAP_UNMAPS ? (int)result != 0 : start == MAP_FAILED) {
		record_release_end(release, ABI_NOTHING, NULL, 0);
	} else if (action == HEAP_REMAPS) {
		record_move(call, release, start);
	} else {
		record_release_end(release, ABI_UNMAP, start, size);
		if (action == HEAP_MAPS && flags & MAP_ANONYMOUS)
			record_mapping(&call->hook, ABI_MAP, start, size);
	}
	call_end(&call->hook);
	return result;
}

uintptr_t trace_call(struct traced_call *call)
{
	switch (call->row->action) {
	case HEAP_FREES:
	case HEAP_DELETES:
		return trace_release(call);
	case HEAP_DESTROYS:
		record_blind_spot(ABI_HEAP_DESTROYED);
		return call_real(call);
	case HEAP_NEWS:
		return trace_new(call);
	case HEAP_MAPS:
	case HEAP_REMAPS:
	case HEAP_UNMAPS:
		return trace_mapping(call);
	default:
		return trace_allocation(call);
	}
}
