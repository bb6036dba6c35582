/* SPDX-License-Identifier: GPL-2.0 */
/* The members of the kernel's types that the programs read. libbpf finds their places in BTF. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kmem_cache {
	unsigned int flags, size, object_size;
	const char *name;
};

struct page {
	int unused;
};

struct mem_section {
	unsigned long section_mem_map;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct task_struct {
	struct task_struct *group_leader;
	struct pid *thread_pid;
};

#pragma clang attribute pop

enum _slab_flag_bits {
	_SLAB_ACCOUNT
};
