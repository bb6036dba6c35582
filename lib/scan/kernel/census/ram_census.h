/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The part of the kernel's census that reads RAM, through /proc/kcore. It sorts every page by its
 * use, and marks slab objects, vmalloc and percpu areas, and drivers' pages from the kernel's
 * roots.
 *
 * Each row's stack is a path of holders, as in census_account.h, and has the space of the row's own
 * objects: slab, vmalloc, percpu or pages. Its innermost frame is named "KIND" or "KIND: WHAT THEY
 * SHARE". The kind is a cache's name, "vmalloc", "percpu" or "pages of order N". That frame's
 * module is the kernel module that the group points to, if there is one.
 *
 * A row with VERDICT_UNREACHABLE lies under LOST_HOLDER. A group that no pointer leads to, but that
 * is as small as what the kernel loses at boot, lies under UNKNOWN_HOLDER. It is only retained,
 * since a row with no verdict would leave every gate unsettled.
 */
#pragma once

#include "error.h"
#include "profile.h"

/* Each page of RAM is in one class. All but the last add up to MemTotal. */
enum ram_class {
	RAM_FREE,
	RAM_FREE_ON_CPUS,
	RAM_SLAB,
	RAM_VMALLOC, /* These include the threads' stacks, and the modules. */
	RAM_PERCPU,
	RAM_PAGE_TABLES,
	RAM_USER, /* These are the page cache, processes' memory and huge pages. */
	RAM_OWNERLESS, /* These are on an LRU list, but no process, file or swap area has them. */
	RAM_LOOSE, /* Drivers took these straight from the page allocator. */
	RAM_RESERVED,
	RAM_CLASSES
};

struct ram_census_options {
	struct stack_table *stacks;
	uint64_t max_memory;
	/* Without this, no byte of the kernel's data gets into the profile. */
	bool shows_text;
	/* This log gets the time of each step. It may be NULL. */
	const struct log *details;
};

struct ram_census_totals {
	int64_t bytes[RAM_CLASSES];
};

/* Fails, with the cause and the way out, if this kernel's RAM cannot be read. It reads no RAM. */
int ram_census_check(struct error *error);

/*
 * Adds rows to a profile, and notes there what evidence is missing. The caller finishes the
 * profile. After a failure the totals are void, and no row has been added. It changes nothing
 * outside our own memory, so a signal may end the program at any moment.
 */
int ram_census_take(const struct ram_census_options *options, struct profile *profile,
		    struct ram_census_totals *totals, struct error *error);
