/* SPDX-License-Identifier: GPL-2.0 */
/* The programs on the slab allocator. */
#pragma once

#define ZERO_SIZE_PTR 16
#define SLAB_ACCOUNT_BEFORE_6_9 0x04000000U
#define NO_NODE (-1)
#define CHUNK_LENGTH 16

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u32);
} sizes SEC(".maps");

static __always_inline bool is_large(__u64 size)
{
	return size > 2 * settings.page_size;
}

static __always_inline void report_object(void *context, struct sampled_record *record)
{
	bool has_no_cache = record->kind == SAMPLED_KMALLOC && is_large(record->bytes_alloc);
	__u64 key = sampled_size_key(record->kind, has_no_cache ? 0 : record->bytes_alloc);

	if (record->address > ZERO_SIZE_PTR &&
	    (!settings.has_sizes || bpf_map_lookup_elem(&sizes, &key)))
		report_allocation(context, record->address, record);
}

static __always_inline void name_cache(struct sampled_record *record, struct kmem_cache *cache)
{
	bpf_probe_read_kernel_str(record->cache, sizeof(record->cache), BPF_CORE_READ(cache, name));
}

static __always_inline void describe_cache_object(struct sampled_record *record, __u64 address)
{
	struct kmem_cache *cache = (void *)address;
	__u32 account = SLAB_ACCOUNT_BEFORE_6_9;

	if (bpf_core_enum_value_exists(enum _slab_flag_bits, _SLAB_ACCOUNT))
		account = 1U << bpf_core_enum_value(enum _slab_flag_bits, _SLAB_ACCOUNT);
	record->kind = SAMPLED_CACHE_ALLOC;
	record->bytes_req = BPF_CORE_READ(cache, object_size);
	record->bytes_alloc = BPF_CORE_READ(cache, size);
	record->accounted =
		(BPF_CORE_READ(cache, flags) & account) || (record->gfp & settings.gfp_account);
	name_cache(record, cache);
}

static __noinline int offer_kmalloc(void *context, struct sampled_record *record)
{
	__u64 size = record->bytes_alloc;

	if (is_large(size) ? is_large_block_chosen(record->address, size) : is_chosen(size))
		report_object(context, record);
	return 0;
}

/* This is a constant, and a lower bound, so that the usual path need not read the page size. */
#define SURELY_NOT_LARGE 8192

SEC("raw_tp")
int pp_kmalloc(void *context)
{
	struct countdown *countdown = own_countdown();
	__u64 size = ARGUMENT(context, HOOK_BYTES_ALLOC);

	if (size > SURELY_NOT_LARGE || !passes_unsampled(countdown, size)) {
		struct sampled_record record = {
			.kind = SAMPLED_KMALLOC,
			.address = ARGUMENT(context, HOOK_POINTER),
			.call_site = ARGUMENT(context, HOOK_CALL_SITE),
			.bytes_req = ARGUMENT(context, HOOK_BYTES_REQ),
			.bytes_alloc = size,
			.gfp = (__u32)ARGUMENT(context, HOOK_GFP),
			.node = (__s32)ARGUMENT(context, HOOK_NODE),
		};

		offer_kmalloc(context, &record);
	}
	return 0;
}

static __noinline int offer_cache_object(void *context, struct sampled_record *record, __u64 cache)
{
	describe_cache_object(record, cache);
	if (is_chosen(record->bytes_alloc))
		report_object(context, record);
	return 0;
}

/* A program that is typed by BTF may read the cache's size with no call of a helper. */
SEC("tp_btf")
int pp_cache_alloc(void *context)
{
	struct countdown *countdown = own_countdown();
	struct kmem_cache *cache = (void *)ARGUMENT(context, HOOK_CACHE);

	if (!passes_unsampled(countdown, cache->size)) {
		struct sampled_record record = {
			.address = COPIED_ARGUMENT(context, HOOK_POINTER),
			.call_site = ARGUMENT(context, HOOK_CALL_SITE),
			.gfp = (__u32)ARGUMENT(context, HOOK_GFP),
			.node = (__s32)ARGUMENT(context, HOOK_NODE),
		};

		offer_cache_object(context, &record, COPIED_ARGUMENT(context, HOOK_CACHE));
	}
	return 0;
}

struct object_batch {
	void *context;
	__u64 array;
	struct sampled_record record;
};

static long offer_from_batch(__u32 index, struct object_batch *batch)
{
	if (is_chosen(batch->record.bytes_alloc)) {
		batch->record.address = word_at(batch->array + index * sizeof(__u64));
		report_object(batch->context, &batch->record);
	}
	return 0;
}

/* kmem_cache_alloc_bulk() gives all that it was asked for, or nothing. */
SEC("fexit")
int pp_bulk_alloc(void *context)
{
	struct countdown *countdown = own_countdown();
	struct kmem_cache *cache = (void *)ARGUMENT(context, HOOK_CACHE);
	__u64 count = ARGUMENT(context, HOOK_COUNT);

	if (ARGUMENT(context, HOOK_RESULT) & settings.bulk_result_mask &&
	    !passes_unsampled(countdown, count * cache->size)) {
		struct object_batch batch = {
			context,
			FUNCTION_ARGUMENT(context, HOOK_ARRAY),
			{ .gfp = (__u32)ARGUMENT(context, HOOK_GFP), .node = NO_NODE },
		};

		describe_cache_object(&batch.record, FUNCTION_ARGUMENT(context, HOOK_CACHE));
		bpf_loop((__u32)count, offer_from_batch, &batch, 0);
	}
	return 0;
}

/* The call site and the cache may each be 0. */
static __noinline int release_object(void *context, __u64 address, __u64 call_site, __u64 cache)
{
	if (forget(address)) {
		struct sampled_record record = { address, call_site, .kind = SAMPLED_KFREE };

		if (cache) {
			record.kind = SAMPLED_CACHE_FREE;
			name_cache(&record, (void *)cache);
		}
		report_free(context, &record);
	}
	return 0;
}

FREE_PROGRAMS("raw_tp", kfree)
{
	__u64 address = ARGUMENT(context, HOOK_POINTER);

	if (may_be_sampled(address))
		release_object(context, address, ARGUMENT(context, HOOK_CALL_SITE), 0);
}

FREE_PROGRAMS("raw_tp", cache_free)
{
	__u64 address = ARGUMENT(context, HOOK_POINTER);

	if (may_be_sampled(address))
		release_object(context, address, ARGUMENT(context, HOOK_CALL_SITE),
			       ARGUMENT(context, HOOK_CACHE));
}

struct freed_batch {
	void *context;
	__u64 array, count;
};

/* A call of the helper costs more than the words that it copies, so it takes many at a time. */
static long release_chunk(__u32 chunk, struct freed_batch *batch)
{
	__u64 addresses[CHUNK_LENGTH], first = (__u64)chunk * CHUNK_LENGTH,
				       count = batch->count - first;

	if (count > CHUNK_LENGTH)
		count = CHUNK_LENGTH;
	bpf_probe_read_kernel(addresses, count * sizeof(__u64), (__u64 *)batch->array + first);
	for (__u64 i = 0; i < count; i++) {
		if (may_be_sampled(addresses[i]))
			release_object(batch->context, addresses[i], 0, 0);
	}
	return 0;
}

FREE_PROGRAMS("fentry", bulk_free)
{
	struct freed_batch batch = { context, FUNCTION_ARGUMENT(context, HOOK_ARRAY),
				     ARGUMENT(context, HOOK_COUNT) };

	bpf_loop((__u32)((batch.count + CHUNK_LENGTH - 1) / CHUNK_LENGTH), release_chunk, &batch,
		 0);
}

/* Before 6.3 the second argument is the offset of the rcu_head; since then, the pointer. */
static __always_inline void release_by_rcu(void *context)
{
	__u64 address = FUNCTION_ARGUMENT(context, HOOK_POINTER);

	if (address < settings.page_size)
		address = FUNCTION_ARGUMENT(context, HOOK_RCU_HEAD) - address;
	if (may_be_sampled(address))
		release_object(context, address, 0, 0);
}

FREE_PROGRAMS("fentry", rcu_free)
{
	release_by_rcu(context);
}

FREE_PROGRAMS("fentry", rcu_nolock)
{
	release_by_rcu(context);
}
