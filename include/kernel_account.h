/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the profile of a kernel's census has beyond its rows: where every page of RAM is, and what
 * the kernel's own lists say of its caches, its vmalloc areas and its cgroups.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A label starts with one of these, unless its objects are of a slab cache. */
#define DRIVER_PAGES_LABEL "pages"
#define VMALLOC_LABEL "vmalloc"
#define PERCPU_LABEL "percpu"

/* No page is in two parts, and the parts add up to MemTotal. */
enum kernel_part {
	/* /proc/meminfo has no line for these. */
	KERNEL_FREE_ON_CPUS,
	KERNEL_DRIVERS, /* These pages were taken straight from the page allocator. */
	KERNEL_OWNERLESS, /* These are on an LRU list, but no process, file or swap area has them.
			   */
	KERNEL_ZRAM,

	KERNEL_SLAB_UNRECLAIMABLE,
	KERNEL_SLAB_RECLAIMABLE,
	KERNEL_VMALLOC,
	KERNEL_STACKS, /* These are only the stacks that are not vmalloc areas. */
	KERNEL_PERCPU,
	KERNEL_PAGE_TABLES, /* These include the tables of KVM and of IOMMUs. */
	KERNEL_OTHER_RECLAIMABLE,
	KERNEL_GPU,
	KERNEL_ZSWAP,
	KERNEL_BALLOON, /* This is 0 if the balloon's pages have been taken off MemTotal. */
	KERNEL_CORRUPTED,

	KERNEL_PROCESSES, /* This is anonymous memory, with the swap cache. */
	KERNEL_SHARED,
	KERNEL_FILES,
	KERNEL_HUGETLB,
	KERNEL_FREE, /* This includes memory that a confidential guest has not accepted yet. */
	/* The counters are not exact, and are not read at one instant. This may be negative. */
	KERNEL_DRIFT,
	KERNEL_PARTS
};

/* This is a slab cache, or all vmalloc areas of one caller. */
struct kernel_user {
	/* A caller is a function, followed by its module in brackets if it has one. */
	const char *name;
	/* These are the other names of a merged cache, joined by spaces; or NULL. */
	const char *aliases;
	/* A cache's bytes are those of its slabs, with the free objects in them. */
	int64_t bytes, objects;
	bool reclaimable;
};

/* In a difference, every number is a change. */
struct kernel_account {
	int64_t parts[KERNEL_PARTS];
	/* The pages were counted one by one. Otherwise KERNEL_DRIVERS is what is left over. */
	bool is_counted;
	/* These lists go from the largest to the smallest. They are empty if we may not read them.
	 */
	struct kernel_user *caches, *vmalloc_callers;
	size_t cache_count, vmalloc_caller_count;
	/* These cgroups have been removed, and something still refers to them. */
	int64_t dying_cgroups;
	bool knows_dying_cgroups;
};

/* Orders users from the largest to the smallest, for qsort(). */
int kernel_user_compare(const void *left, const void *right);
