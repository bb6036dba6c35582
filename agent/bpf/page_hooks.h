/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The programs on the page allocator.
 *
 * A block may be split, and freed page by page. So a sampled block is known by one of its pages,
 * which is picked at random, and lives as long as that page does. On average, that leaves it with
 * just the bytes that are still allocated.
 */
#pragma once

#define MIGRATE_UNMOVABLE 0
#define MAX_SECTIONS (1 << 22)
#define SECTION_FLAGS 0xfffULL
#define MAX_PENDING_SLOTS 8192

/* The address that the struct page of frame 0 would have, or 0 if it is not known. */
__u64 first_page;

/*
 * While a bulk allocation is under way, this has the address of each chosen slot of its array. One
 * more key, the array's address plus 1, has the number of slots that were empty.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PENDING_SLOTS);
	__type(key, __u64);
	__type(value, __u32);
} pending_slots SEC(".maps");

static __always_inline __u64 struct_page_size(void)
{
	return bpf_core_type_size(struct page);
}

/* Every section that has pages holds the address that is wanted. */
static long look_at_section(__u32 index, void *unused __attribute__((unused)))
{
	__u64 size = bpf_core_type_size(struct mem_section), per_root = settings.page_size / size;
	__u64 root = word_at(word_at(settings.memory_sections) + index / per_root * sizeof(__u64));
	struct mem_section *section = (void *)(root + index % per_root * size);

	if (root)
		first_page = BPF_CORE_READ(section, section_mem_map) & ~SECTION_FLAGS;
	return first_page != 0;
}

/* The loader runs this once. */
SEC("raw_tp")
int pp_find_pages(void *context __attribute__((unused)))
{
	if (settings.memory_sections)
		bpf_loop(MAX_SECTIONS, look_at_section, NULL, 0);
	return 0;
}

static __always_inline __u64 frame_of(__u64 page)
{
	return (page - first_page) / struct_page_size();
}

static __noinline int report_pages(void *context, __u64 head, __u32 order, __u32 gfp)
{
	__u64 page = head + (bpf_get_prandom_u32() & ((1U << order) - 1)) * struct_page_size();
	struct sampled_record record = { frame_of(page), .gfp = gfp, .kind = SAMPLED_PAGE_ALLOC,
					 .order = (__u16)order };

	report_allocation(context, page, &record);
	return 0;
}

SEC("raw_tp")
int pp_page_alloc(void *context)
{
	__u32 order = (__u32)ARGUMENT(context, HOOK_ORDER);
	__u64 page = ARGUMENT(context, HOOK_PAGE);

	if ((__u32)ARGUMENT(context, HOOK_MIGRATE_TYPE) == MIGRATE_UNMOVABLE && page &&
	    is_chosen(settings.page_size << order))
		report_pages(context, page, order, (__u32)ARGUMENT(context, HOOK_GFP));
	return 0;
}

static __noinline int release_page(void *context, __u64 page)
{
	if (forget(page)) {
		struct sampled_record record = { frame_of(page), .kind = SAMPLED_PAGE_FREE };

		report_free(context, &record);
	}
	return 0;
}

struct freed_pages {
	void *context;
	__u64 head;
};

static long release_from_block(__u32 index, struct freed_pages *block)
{
	__u64 page = block->head + index * struct_page_size();

	if (may_be_sampled(page))
		release_page(block->context, page);
	return 0;
}

FREE_PROGRAMS("raw_tp", page_free)
{
	struct freed_pages block = { context, ARGUMENT(context, HOOK_PAGE) };
	__u32 order = (__u32)ARGUMENT(context, HOOK_ORDER);

	if (order)
		bpf_loop(1U << order, release_from_block, &block, 0);
	else if (may_be_sampled(block.head))
		release_page(context, block.head);
}

/*
 * A bulk allocation fills the empty slots of an array, and only its entry can tell which those are.
 * So the slots are chosen there, and their pages are reported at the return.
 */
struct page_batch {
	void *context;
	__u64 array;
	__u32 gfp;
	__u32 empty_slots;
	bool is_reported;
};

static __always_inline void add_pending(__u64 key, __u32 value)
{
	if (bpf_map_update_elem(&pending_slots, &key, &value, BPF_ANY))
		COUNT_LOSS(without_room);
}

static long choose_slot(__u32 index, struct page_batch *batch)
{
	__u64 slot = batch->array + index * sizeof(__u64);
	bool is_empty = !word_at(slot);

	batch->empty_slots += is_empty;
	if (is_chosen(settings.page_size) && is_empty)
		add_pending(slot, 0);
	return 0;
}

SEC("fentry")
int pp_pages_enter(void *context)
{
	struct page_batch batch = { .array = FUNCTION_ARGUMENT(context, HOOK_ARRAY) };
	__s32 count = (__s32)ARGUMENT(context, HOOK_COUNT);

	if (!batch.array || count <= 0 || ARGUMENT(context, HOOK_GFP) & settings.gfp_mobility ||
	    passes_unsampled(own_countdown(), (__u32)count * settings.page_size))
		return 0;
	bpf_loop((__u32)count, choose_slot, &batch, 0);
	add_pending(batch.array + 1, batch.empty_slots);
	return 0;
}

static long count_empty_slot(__u32 index, struct page_batch *batch)
{
	batch->empty_slots += !word_at(batch->array + index * sizeof(__u64));
	return 0;
}

static long report_slot(__u32 index, struct page_batch *batch)
{
	__u64 slot = batch->array + index * sizeof(__u64), page = word_at(slot);

	if (!bpf_map_delete_elem(&pending_slots, &slot) && page && batch->is_reported)
		report_pages(batch->context, page, 0, batch->gfp);
	return 0;
}

SEC("fexit")
int pp_pages_leave(void *context)
{
	struct page_batch batch = { context, FUNCTION_ARGUMENT(context, HOOK_ARRAY),
				    (__u32)ARGUMENT(context, HOOK_GFP) };
	__u32 count = (__u32)ARGUMENT(context, HOOK_COUNT), empty_before;
	__u64 key = batch.array + 1;
	__u32 *pending = bpf_map_lookup_elem(&pending_slots, &key);

	if (!pending)
		return 0;
	empty_before = *pending;
	bpf_map_delete_elem(&pending_slots, &key);
	bpf_loop(count, count_empty_slot, &batch, 0);
	/* A lone page has come from the usual allocator, and has had its chance there. */
	batch.is_reported = empty_before - batch.empty_slots > 1;
	bpf_loop(count, report_slot, &batch, 0);
	return 0;
}
