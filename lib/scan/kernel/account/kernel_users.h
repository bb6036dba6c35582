/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the kernel's lists of who uses its memory into the account of a profile. */
#pragma once

#include "error.h"
#include "profile.h"
#include "ram_counters.h"

/*
 * These two take root. They fail with the errno of their file, and then leave their list empty.
 * `slab_bytes` is the line Slab of meminfo, of which the large kmalloc blocks are in no cache.
 */
int kernel_users_read_caches(struct profile *profile, struct stack_table *stacks,
			     int64_t slab_bytes);
int kernel_users_read_vmalloc(struct profile *profile, struct stack_table *stacks,
			      struct vmalloc_totals *totals);

/* This leaves the number unknown if the kernel does not tell it. */
void kernel_users_count_dying_cgroups(struct kernel_account *account);
