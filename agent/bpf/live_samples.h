/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Remembers the sampled objects, and writes their allocations and frees to the perf rings.
 *
 * An object is in `live` exactly if its allocation has reached a ring, and its free has not been
 * seen. A counting filter stands in front of that map, so the free of any other object costs one
 * load. The key is a slab object's address, or that of a struct page.
 */
#pragma once

#define FILTER_BITS 16

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u32);
} live SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} allocations SEC(".maps"), frees SEC(".maps");

__u32 filter[1 << FILTER_BITS];

static __always_inline __u32 *filter_word(__u64 key)
{
	return &filter[(__u32)key * 0x9e3779b1U >> (32 - FILTER_BITS)];
}

static __always_inline bool may_be_sampled(__u64 key)
{
	return *(volatile __u32 *)filter_word(key);
}

/* Returns whether the object was a sampled one. */
static __always_inline bool forget(__u64 key)
{
	if (!bpf_map_lookup_elem(&live, &key) || bpf_map_delete_elem(&live, &key))
		return false;
	__sync_fetch_and_add(filter_word(key), -1);
	return true;
}

struct delivery {
	void *context;
	struct sampled_record *record;
	long result;
};

/* An event takes nothing unless its CPU and its cgroup are the target's, and it is switched on. */
static long try_output(__u32 index, struct delivery *delivery)
{
	__u32 output = bpf_get_smp_processor_id() * settings.outputs_per_cpu + index;

	delivery->result = bpf_perf_event_output(delivery->context, &allocations, output,
						 delivery->record, sizeof(*delivery->record));
	return !delivery->result || delivery->result == -ENOSPC;
}

/* If the key is live already, the tracer gets both allocations, and draws its conclusions. */
static __always_inline void report_allocation(void *context, __u64 key,
					      struct sampled_record *record)
{
	struct delivery delivery = { context, record };
	__u32 nothing = 0;
	long err;

	if (settings.has_tasks && !task_counts(bpf_get_current_task()))
		return;
	err = bpf_map_update_elem(&live, &key, &nothing, BPF_NOEXIST);
	if (err && err != -EEXIST) {
		COUNT_LOSS(without_room);
		return;
	}
	if (!err)
		__sync_fetch_and_add(filter_word(key), 1);
	bpf_loop(settings.outputs_per_cpu, try_output, &delivery, 0);
	if (!err && delivery.result)
		forget(key);
}

static __always_inline void report_free(void *context, struct sampled_record *record)
{
	long err =
		bpf_perf_event_output(context, &frees, BPF_F_CURRENT_CPU, record, sizeof(*record));

	if (err && err != -ENOSPC)
		COUNT_LOSS(without_ring);
}
