/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A lookup fills the caches of dentries and inodes, and with them go objects of unreclaimable slab
 * caches: a security blob, a file system's handle. They are freed when the inode is reclaimed.
 */
#pragma once

#include "stack.h"

/* Tells whether a named stack allocates what comes with a dentry or an inode of those caches. */
bool stack_fills_vfs_caches(const struct stack *stack);
