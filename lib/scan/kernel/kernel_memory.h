/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the running kernel as data structures: its structs, lists, CPUs and page descriptors. */
#pragma once

#include "kcore.h"
#include "kernel_layout.h"
#include "util/range.h"

#define MAX_STACK_BYTES (UINT64_C(256) << 10)
#define LIST_HEAD_SIZE (2 * sizeof(uint64_t))
/* list_del() leaves this in a link back. */
#define LIST_POISON2 UINT64_C(0xdead000000000122)

struct kernel_cpu {
	uint32_t number;
	uint64_t offset; /* makes an address of a __percpu pointer */
};

struct kernel_memory {
	struct kcore kcore;
	const struct kernel_layout *layout;
	struct kernel_cpu *cpus; /* every possible one */
	size_t cpu_count, node_count;
	/* This is vmemmap. It starts where the descriptor of page 0 is, or would be. */
	struct address_range descriptors;
	/* This is the address of the cache of kernfs_node, or 0. */
	uint64_t kernfs_cache;
};

/* Checks the layout against the memory. Close it even on failure. */
int kernel_memory_open(struct kernel_memory *kernel, const struct kernel_layout *layout,
		       struct error *error);
void kernel_memory_close(struct kernel_memory *kernel);

/*
 * These read a member of the struct at `address`, and an int. Both give 0 for what cannot be read.
 */
uint64_t kernel_member(struct kernel_memory *kernel, uint64_t address,
		       const struct layout_member *member);
/* This takes the member by its name in struct kernel_layout, as in "task.mm". */
#define KERNEL_MEMBER(kernel, address, name) kernel_member(kernel, address, &(kernel)->layout->name)
uint32_t kernel_int(struct kernel_memory *kernel, uint64_t address);

static inline uint64_t kernel_pfn(const struct kernel_memory *kernel, uint64_t linear)
{
	const struct kcore *kcore = &kernel->kcore;

	return (linear - kcore->ram->address + kcore->ram->physical) >> kcore->page_shift;
}

/* Returns the address of the struct page for a linear address. */
static inline uint64_t kernel_descriptor(const struct kernel_memory *kernel, uint64_t linear)
{
	return kernel->descriptors.start +
	       kernel_pfn(kernel, linear) * kernel->layout->page.whole.size;
}

/* Returns 0 to go on, -EAGAIN if the entry cannot belong to the list, or another error. */
typedef int kernel_list_visitor(void *context, uint64_t entry);

/*
 * Visits the structs on a list_head. If the list changes under the walk, that starts again, so an
 * entry may be visited more than once. Fails with -EAGAIN if no walk reached the end.
 */
int kernel_list_visit(struct kernel_memory *kernel, uint64_t head, const struct layout_member *link,
		      kernel_list_visitor *visit, void *context);

/* Visits the task_struct of every thread, as far as the lists allow. */
int kernel_tasks_visit(struct kernel_memory *kernel, kernel_list_visitor *visit, void *context);

/*
 * Visits the vmap_area of each range that is in use, and of each that is free. Fails with -EAGAIN
 * if it may have missed one in use.
 */
int kernel_areas_visit(struct kernel_memory *kernel, kernel_list_visitor *visit_busy,
		       kernel_list_visitor *visit_free, void *context);

/* Forgives a list that kept changing, for a caller that can do with a part of it. */
static inline int unless_raced(int err)
{
	return err == -EAGAIN ? 0 : err;
}
