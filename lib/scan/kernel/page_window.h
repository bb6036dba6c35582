/* SPDX-License-Identifier: GPL-2.0 */
/* Tells what each page of an aligned piece of RAM is used for. No slab crosses such a window. */
#pragma once

#include <linux/kernel-page-flags.h>

#include "kernel_memory.h"

#define WINDOW_BYTES (UINT64_C(4) << 20)
#define MAX_WINDOW_PAGES 1024
#define PAGE_FLAG(name) (UINT64_C(1) << KPF_##name)
/* The kernel has always given these bits, but its header for user space does not name them. */
#define KPF_RESERVED 32
#define KPF_PRIVATE 35
/* Only an object that is larger than this gets a larger slab. */
#define USUAL_SLAB_BYTES 32768

enum page_use {
	PAGE_FREE, /* or absent, offline or poisoned */
	PAGE_USER, /* page cache, anonymous memory, page tables: only its descriptor has pointers */
	PAGE_KERNEL,
	PAGE_KERNEL_HEAD, /* of a compound page */
	PAGE_KERNEL_TAIL,
	PAGE_SLAB,
	PAGE_SLAB_TAIL,
};

struct page_window {
	uint64_t start, end; /* linear addresses */
	size_t count;
	uint8_t uses[MAX_WINDOW_PAGES];
};

/* Reads the window around a linear address. Returns false if that is no RAM, or cannot be read. */
bool page_window_read(struct page_window *window, struct kernel_memory *kernel, uint64_t linear);
/* Does the same, and gives the KPF_ bits of each of the window's pages too. */
bool page_window_read_flags(struct page_window *window, struct kernel_memory *kernel,
			    uint64_t linear, uint64_t *flags);

/* Moves `index` from a tail back to its head, and returns the pages of that compound page. */
size_t page_window_compound(const struct page_window *window, size_t *index);

/*
 * The page allocator resets all words of a descriptor but one, which a slab uses for its freelist.
 * So that word points to whatever has taken the place of an old slab. This zeroes it in a copy of
 * the descriptor, unless it may be a driver's own pointer. No user's page, page table or tail
 * holds an object by this word alone.
 */
static inline void page_erase_stale_word(const struct kernel_layout *layout, uint64_t page,
					 enum page_use use, unsigned char *descriptor)
{
	const struct layout_member *word = &layout->slab.freelist;

	if (use == PAGE_USER || use == PAGE_KERNEL_TAIL ||
	    layout_value(word, descriptor) - page < USUAL_SLAB_BYTES)
		memset(descriptor + word->offset, 0, sizeof(uint64_t));
}

/* page_pool signs its pages with a poison value. Later kernels keep an index in its middle bits. */
static inline bool is_pool_signature(uint64_t magic)
{
	return (magic & UINT64_C(0xffff0000000000fc)) == UINT64_C(0xdead000000000040);
}

/* Reads the use of one page afresh. It cannot tell a tail from a head. */
enum page_use page_use_now(struct kernel_memory *kernel, uint64_t linear);
