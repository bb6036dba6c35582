/* SPDX-License-Identifier: GPL-2.0 */
/* The words of a kernel's census that its screen and its page share. Names are from outside. */
#pragma once

#include "analysis/census/holdings.h"
#include "reports/wording.h"

/* These are some parts of the account of RAM, from the largest to the smallest. */
struct ram_section {
	const char *title;
	int64_t bytes;
	struct ram_line {
		int64_t bytes;
		const char *text;
	} lines[KERNEL_PARTS];
	size_t count;
};

struct ram_split {
	int64_t total;
	/* What /proc/meminfo leaves out comes first. */
	struct ram_section sections[3];
};

/* The lines leave out each part that is smaller than `least`. */
struct ram_split ram_split_make(const struct profile *profile, int64_t least);

/* Gives "1,200 objects of dentry, reclaimable", and for a merged cache "(also a, b and 3 more)". */
struct wording wording_cache(const struct profile *profile, const struct kernel_user *cache);
/* Gives "12 areas from copy_process". */
struct wording wording_vmalloc_caller(const struct profile *profile,
				      const struct kernel_user *caller);
/* This is empty if the number is unknown. */
struct wording wording_dying_cgroups(const struct profile *profile);

/* Puts a row's label into words: "objects of kmalloc-128, which point to my_ops [my_driver]". */
struct wording wording_kernel_group(const char *label, bool is_one);
/* Those words have only the first thing that the group shares. This returns the rest, or NULL. */
const char *kernel_group_details(const char *label);
/* Returns the part of a label that is the name of a cache, "vmalloc" or "pages of order N". */
struct wording wording_kernel_kind(const char *label);
/* Returns the space of the objects that head a lost group. */
enum space_kind holding_space(const struct holding *lost);
