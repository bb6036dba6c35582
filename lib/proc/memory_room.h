/* SPDX-License-Identifier: GPL-2.0 */
/* Tells how much more memory a process can have before the kernel kills for it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define NO_MEMORY_LIMIT UINT64_MAX

/* Both are the lowest from a cgroup up to its root, or NO_MEMORY_LIMIT. */
struct memory_room {
	uint64_t limit;
	uint64_t left; /* counting the caches that the kernel can reclaim */
};

struct memory_room memory_room_of(pid_t pid);
struct memory_room memory_room_of_machine(void);
/* Returns the memory that is left in the cgroups that hold both us and this process. */
uint64_t memory_left_in_common_cgroups(pid_t pid);
/* Returns that, or what is left in the machine if that is less. */
uint64_t memory_left_beside(pid_t pid);
/* Returns the file with the "oom_kill" line of its cgroup, which the caller frees; or NULL. */
char *memory_oom_counter_of(pid_t pid);

enum memory_neighbourhood {
	MEMORY_WITH_US,
	MEMORY_APART,
	MEMORY_OUT_OF_SIGHT, /* outside our cgroup namespace, so its limit is unknown */
};

enum memory_neighbourhood memory_neighbourhood_of(pid_t pid);
