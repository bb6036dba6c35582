// SPDX-License-Identifier: GPL-2.0
/*
 * The BPF programs of kmemleak --sample, as one object. They sit on raw tracepoints and on the
 * entries and returns of functions, where the kernel builds no record for them, and where they
 * cannot drop another tracer's events. The object suits every processor and every layout.
 */
#include <linux/bpf.h>
#include <linux/errno.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>

#include "abi/kernel_sampler_abi.h"
#include "hook_arguments.h"
#include "kernel_types.h"

char LICENSE[] SEC("license") = "GPL";

const volatile struct kernel_sampler_settings settings;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sampled_losses);
} losses SEC(".maps");

#define COUNT_LOSS(counter)                                                                \
	({                                                                                 \
		struct sampled_losses *lost = bpf_map_lookup_elem(&losses, &(__u32){ 0 }); \
		if (lost)                                                                  \
			__sync_fetch_and_add(&lost->counter, 1);                           \
	})

/*
 * The kernel skips a program that is already running on the CPU. An interrupt that catches one may
 * free a whole batch of objects for RCU, and each skipped free would be a false leak. So every
 * program on a free has a twin, which runs in that case. See bpf_programs.c for when it comes.
 */
#define FREE_PROGRAMS(section, name)                          \
	static __always_inline void on_##name(void *context); \
	SEC(section) int pp_##name(void *context)             \
	{                                                     \
		on_##name(context);                           \
		return 0;                                     \
	}                                                     \
	SEC(section) int pp_##name##_2(void *context)         \
	{                                                     \
		on_##name(context);                           \
		return 0;                                     \
	}                                                     \
	static __always_inline void on_##name(void *context)

/* Each of these uses those above it. */
#include "sample_choice.h"

#include "target_tasks.h"

#include "live_samples.h"

#include "page_hooks.h"
#include "slab_hooks.h"
