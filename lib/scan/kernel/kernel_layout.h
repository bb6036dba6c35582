/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds where the members of the kernel's structs lie, from its BTF, and where its variables do,
 * from kallsyms. Nothing here depends on the kernel's version.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "error.h"

#define MAX_DESCRIPTOR_SIZE 256
/* Each CPU has a stack for interrupts, for entry from user space, and for exceptions. */
#define CPU_STACKS 3

struct kernel_globals;

/*
 * These are the parts of what the scan knows about the kernel. It can do without all parts but the
 * first.
 */
enum layout_part {
	PART_CORE,
	PART_OPTIONAL, /* of some kernels only; whoever uses it checks */
	PART_CPU_SLABS,
	PART_SHEAVES,
	PART_KFREE_RCU,
	PART_FREE_PAGES,
	PART_TASKS,
	PART_VMALLOC,
	PART_PERCPU,
	PART_MODULES,
	PART_SKBS,
	PART_KERNFS,
	PART_DEAD_NAMESPACES,
	LAYOUT_PARTS
};

/* This is all zero if the kernel has no such member. */
struct layout_member {
	uint32_t offset;
	uint32_t size; /* of an array, that of one element */
	uint32_t count; /* of an array's elements; 1 for anything else */
	uint8_t shift, bits; /* of a bit field */
};

struct kernel_layout {
	struct {
		struct layout_member whole, list, refcount, order, mapping, pool_magic, charge;
	} page;
	struct {
		struct layout_member whole, map;
	} section;
	struct {
		struct layout_member cache, freelist, inuse, objects, frozen, charges;
	} slab;
	struct {
		struct layout_member record, memcg, cgroup, node, name, parent;
	} charge;
	struct {
		struct layout_member list, name, size, object_size, offset, red_left_pad, random;
		struct layout_member cpu_slab, cpu_sheaves, sheaf_capacity, nodes, barn, node_barn;
	} cache;
	struct {
		struct layout_member freelist, tid, slab;
	} cpu_slab;
	struct {
		struct layout_member main, spare, rcu_free, list, cache, size, objects;
		struct layout_member barn_full, barn_empty, barn_partial;
	} sheaf;
	struct {
		struct layout_member whole, head, blocks, batches, batch_head, batch_blocks;
		struct layout_member link, count, records, spare;
	} kfree_rcu;
	struct {
		struct layout_member count, slots;
	} napi_cache;
	struct {
		struct layout_member of_page, count, slots;
	} page_pool;
	struct {
		struct layout_member device, protocol, device_name, device_state;
	} skb;
	struct {
		struct layout_member users, links, owner;
	} kernfs;
	struct {
		struct layout_member whole, list, dead_link;
	} net;
	struct {
		struct layout_member whole, tasks, signal, threads, thread_node, pid, on_cpu, stack;
		struct layout_member stack_area, thread, sp, mm, stack_start, code_end;
		struct layout_member files, fd_table, fds, file_data;
	} task;
	struct layout_member cpu_stacks[CPU_STACKS];
	struct {
		struct layout_member start, end, list, vm, address, size, flags, pages, caller;
		struct layout_member node, pools, busy, lazy;
	} vmap;
	struct {
		struct layout_member list, base, alloc_map, bound_map, pages, start_gap, end_gap;
	} chunk;
	struct {
		struct layout_member list, name, table, symbols, count, names, types;
	} module;

	/* Each is 0 if the kernel has no such symbol. */
	struct {
		uint64_t top_table, text, text_end, rodata, ro_after_init, rodata_end, orc, orc_end;
		uint64_t ro_after_init_end, data, data_end, bss, bss_end, percpu, percpu_end,
			modules;
		uint64_t cpu_count, possible_cpus, cpu_offsets, node_count;
		uint64_t sections, caches, cache_of_caches, kfree_rcu, napi_cache, kernfs_cache;
		uint64_t dead_namespaces;
		uint64_t init_task, task_size, cached_stacks, cpu_stacks[CPU_STACKS];
		uint64_t busy_areas, lazy_areas, free_areas, vmap_nodes, vmap_node_count;
		uint64_t chunk_lists, chunk_list_count, first_chunk, reserved_chunk, unit_offsets,
			trace_buffers;
	} symbol;

	/* For each part, this names the first member or symbol that it lacks, or is "". */
	char missing[LAYOUT_PARTS][64];
};

/* Each of the two fills in its half of a zeroed layout. */
int kernel_layout_read_types(struct kernel_layout *layout, const char *btf_path,
			     struct error *error);
/* `globals` may be NULL. */
int kernel_layout_read_symbols(struct kernel_layout *layout, struct kernel_globals *globals,
			       struct error *error);
/* Fails if a scan could accuse an object wrongly. Says in `skipped` why it could miss one. */
int kernel_layout_check(struct kernel_layout *layout, struct error *skipped, struct error *error);

static inline bool layout_has(const struct kernel_layout *layout, enum layout_part part)
{
	return !layout->missing[part][0];
}

/* Modules lie above the kernel's image, and so does the code that BPF and ftrace generate. */
static inline bool layout_is_module_code(const struct kernel_layout *layout, uint64_t address)
{
	return layout->symbol.bss_end && address > layout->symbol.bss_end;
}

/* Returns the value of an integer or a pointer, in a copy of its struct. */
static inline uint64_t layout_value(const struct layout_member *member, const void *bytes)
{
	const unsigned char *place = (const unsigned char *)bytes + member->offset;
	uint64_t value = 0;

	/* A copy of a fixed size is one load, where any other is a call. */
	if (member->size >= sizeof(value))
		memcpy(&value, place, sizeof(value));
	for (uint32_t i = 0; member->size < sizeof(value) && i < member->size; i++)
		value |= (uint64_t)place[i] << 8 * i;
	return member->bits ? value >> member->shift & ((UINT64_C(1) << member->bits) - 1) : value;
}
