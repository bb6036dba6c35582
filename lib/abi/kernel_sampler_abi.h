/* SPDX-License-Identifier: GPL-2.0 */
/* What the BPF programs of kmemleak --sample share with the source that loads them. */
#pragma once

#include <linux/types.h>

/* The programs' arithmetic has room for no longer interval. */
#define KERNEL_SAMPLER_MAX_INTERVAL (1ULL << 40)
#define SAMPLED_NAME_SIZE 64

/*
 * A program names the arguments of its hook by these roles, and knows none of their positions. It
 * is compiled with the number HOOK_MARK + role, which the loader replaces with what BTF says.
 */
#define HOOK_MARK 0x7e00

enum hook_argument {
	HOOK_CALL_SITE,
	HOOK_POINTER,
	HOOK_BYTES_REQ,
	HOOK_BYTES_ALLOC,
	HOOK_GFP,
	HOOK_NODE,
	HOOK_CACHE,
	HOOK_COUNT,
	HOOK_ARRAY,
	HOOK_RCU_HEAD,
	HOOK_PAGE,
	HOOK_ORDER,
	HOOK_MIGRATE_TYPE,
	HOOK_TASK,
	HOOK_CHILD,
	HOOK_RESULT, /* what the function has returned */
	HOOK_ARGUMENTS
};

/* These are the programs' constants, which are set before they are loaded. */
struct kernel_sampler_settings {
	__u64 interval; /* the mean number of bytes between two samples */
	__u64 page_size;
	__u64 bulk_result_mask; /* the bits that count in the result of kmem_cache_alloc_bulk() */
	__u64 memory_sections; /* the address of the kernel's mem_section, or 0 */
	__u32 gfp_mobility; /* a page is unmovable if it was asked for with none of these flags */
	__u32 gfp_account;
	__u32 outputs_per_cpu; /* allocations have one perf event for each cgroup of the target */
	__u32 pid_namespace; /* the inode of the namespace in which the target's ids hold */
	__u32 has_tasks; /* only the tasks in the map `tasks` count */
	__u32 has_sizes; /* only the slab objects in the map `sizes` count */
};

/* Each is named for the tracepoint whose record it will be given as. */
enum sampled_kind {
	SAMPLED_KMALLOC,
	SAMPLED_CACHE_ALLOC,
	SAMPLED_PAGE_ALLOC,
	SAMPLED_KFREE,
	SAMPLED_CACHE_FREE,
	SAMPLED_PAGE_FREE,
	SAMPLED_KINDS
};

/* This is the raw part of a perf sample. The kernel adds the time, the thread and the stack. */
struct sampled_record {
	__u64 address; /* of a slab object; or the frame number of one page of a block */
	__u64 call_site; /* or 0 */
	__u64 bytes_req, bytes_alloc;
	__u32 gfp;
	__s32 node;
	__u32 kind;
	__u16 order;
	__u16 accounted;
	char cache[SAMPLED_NAME_SIZE];
};

/* The one value of the map `losses` counts what has reached no ring. A ring counts the rest. */
struct sampled_losses {
	__u64 without_room; /* allocations that a full map could not take */
	__u64 without_ring; /* frees on a CPU that had just come online */
	__u64 tasks; /* children of the target that a full map could not take */
};

/* A key of the map `tasks` is an id with one of these bits, or the address of a task_struct. */
#define SAMPLED_PROCESS (1ULL << 32)
#define SAMPLED_THREAD (1ULL << 33)

enum sampled_task_state {
	SAMPLED_TASK_AWAITS_EXEC,
	SAMPLED_TASK_COUNTS,
};

/* Returns a key of the map `sizes`. Every kmalloc above two pages has the size 0 there. */
static inline __u64 sampled_size_key(enum sampled_kind kind, __u64 size)
{
	return size * SAMPLED_KINDS + kind;
}
