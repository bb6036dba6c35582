// SPDX-License-Identifier: GPL-2.0
/* Sorts pages by the flags of /proc/kpageflags, which mean the same in every kernel. */
#include "page_window.h"

#include <string.h>

#include "util/base.h"

static enum page_use use_of(uint64_t flags, enum page_use previous)
{
	bool follows_head = previous != PAGE_FREE && previous != PAGE_KERNEL;

	if (flags &
	    (PAGE_FLAG(NOPAGE) | PAGE_FLAG(BUDDY) | PAGE_FLAG(OFFLINE) | PAGE_FLAG(HWPOISON)))
		return PAGE_FREE;
	/* Older kernels show a compound page's flags on its head alone. */
	if (flags & PAGE_FLAG(COMPOUND_TAIL) && follows_head) {
		if (previous == PAGE_USER)
			return PAGE_USER;
		return previous >= PAGE_SLAB ? PAGE_SLAB_TAIL : PAGE_KERNEL_TAIL;
	}
	if (flags & PAGE_FLAG(SLAB))
		return PAGE_SLAB;
	if (flags & (PAGE_FLAG(LRU) | PAGE_FLAG(SWAPBACKED) | PAGE_FLAG(HUGE) | PAGE_FLAG(THP) |
		     PAGE_FLAG(PGTABLE)))
		return PAGE_USER;
	return flags & PAGE_FLAG(COMPOUND_HEAD) ? PAGE_KERNEL_HEAD : PAGE_KERNEL;
}

static bool is_buddy(struct kernel_memory *kernel, uint64_t linear)
{
	uint64_t flags;

	return kcore_read_flags(&kernel->kcore, kernel_pfn(kernel, linear), &flags, 1) &&
	       flags & PAGE_FLAG(BUDDY);
}

/* The flags of a free page are the dearest, since the kernel searches for the head of its block. */
static bool is_one_free_block(const struct page_window *window, struct kernel_memory *kernel)
{
	const struct layout_member *order = &kernel->layout->page.order;

	return order->size && window->end - window->start == WINDOW_BYTES &&
	       kernel_member(kernel, kernel_descriptor(kernel, window->start), order) ==
		       (uint64_t)__builtin_ctzll(window->count) &&
	       is_buddy(kernel, window->start) &&
	       is_buddy(kernel, window->end - kernel->kcore.page_size);
}

bool page_window_read_flags(struct page_window *window, struct kernel_memory *kernel,
			    uint64_t linear, uint64_t *flags)
{
	struct kcore *kcore = &kernel->kcore;
	const struct kcore_segment *ram = kcore_ram_at(kcore, linear);
	uint64_t start;
	enum page_use use = PAGE_FREE;

	window->start = window->end = window->count = 0;
	if (!ram)
		return false;
	start = linear - (linear - ram->address + ram->physical) % WINDOW_BYTES;
	window->start = MAX(start, ram->address);
	window->end = MIN(start + WINDOW_BYTES, ram->address + ram->size);
	window->count = (window->end - window->start) >> kcore->page_shift;
	if (is_one_free_block(window, kernel)) {
		memset(window->uses, PAGE_FREE, window->count);
		for (size_t i = 0; i < window->count; i++)
			flags[i] = PAGE_FLAG(BUDDY);
		return true;
	}
	if (!kcore_read_flags(kcore, kernel_pfn(kernel, window->start), flags, window->count)) {
		window->start = window->end = window->count = 0;
		return false;
	}
	for (size_t i = 0; i < window->count; i++)
		window->uses[i] = use = use_of(flags[i], use);
	return true;
}

bool page_window_read(struct page_window *window, struct kernel_memory *kernel, uint64_t linear)
{
	uint64_t flags[MAX_WINDOW_PAGES];

	return page_window_read_flags(window, kernel, linear, flags);
}

enum page_use page_use_now(struct kernel_memory *kernel, uint64_t linear)
{
	uint64_t flags;

	if (!kcore_read_flags(&kernel->kcore, kernel_pfn(kernel, linear), &flags, 1))
		return PAGE_FREE;
	return use_of(flags, PAGE_FREE);
}

static bool is_tail(const struct page_window *window, size_t index)
{
	return window->uses[index] == PAGE_SLAB_TAIL || window->uses[index] == PAGE_KERNEL_TAIL;
}

size_t page_window_compound(const struct page_window *window, size_t *index)
{
	size_t end = *index + 1;

	while (*index && is_tail(window, *index))
		--*index;
	while (end < window->count && is_tail(window, end))
		end++;
	return end - *index;
}
