// SPDX-License-Identifier: GPL-2.0
/* Finds the CPUs and the page descriptors, and walks lists that nothing locks. */
#include "kernel_memory.h"

#include <linux/kernel-page-flags.h>
#include <stdlib.h>

#include "util/base.h"

#define MAX_CPUS 65536
#define LIST_TRIES 4

uint64_t kernel_member(struct kernel_memory *kernel, uint64_t address,
		       const struct layout_member *member)
{
	struct layout_member alone = *member;
	uint64_t bytes = 0;

	alone.offset = 0;
	if (!kcore_read(&kernel->kcore, address + member->offset, &bytes,
			MIN(member->size, sizeof(bytes))))
		return 0;
	return layout_value(&alone, &bytes);
}

uint32_t kernel_int(struct kernel_memory *kernel, uint64_t address)
{
	uint32_t value;

	return kcore_read(&kernel->kcore, address, &value, sizeof(value)) ? value : 0;
}

/* Each step checks the link back, and a cycle that leaves out the head is found as Brent does. */
static int walk_list(struct kernel_memory *kernel, uint64_t head, uint64_t link_offset,
		     kernel_list_visitor *visit, void *context)
{
	uint64_t previous = head, node = kcore_word(&kernel->kcore, head), landmark = 0;

	for (uint64_t steps = 1; node != head; steps++) {
		struct {
			uint64_t next, prev;
		} link;
		int err;

		if (node == landmark || !kcore_read(&kernel->kcore, node, &link, sizeof(link)) ||
		    link.prev != previous)
			return -EAGAIN;
		err = visit(context, node - link_offset);
		if (err)
			return err;
		if (!(steps & (steps - 1)))
			landmark = node;
		previous = node;
		node = link.next;
	}
	return 0;
}

int kernel_list_visit(struct kernel_memory *kernel, uint64_t head, const struct layout_member *link,
		      kernel_list_visitor *visit, void *context)
{
	int err = -EAGAIN;

	for (int tries = 0; err == -EAGAIN && tries < LIST_TRIES; tries++)
		err = walk_list(kernel, head, link->offset, visit, context);
	return err;
}

struct kernel_thread_walk {
	struct kernel_memory *kernel;
	kernel_list_visitor *visit;
	void *context;
};

static int visit_threads(void *context, uint64_t leader)
{
	const struct kernel_thread_walk *walk = context;
	const struct kernel_layout *layout = walk->kernel->layout;
	uint64_t signal = kernel_member(walk->kernel, leader, &layout->task.signal);

	return unless_raced(kernel_list_visit(walk->kernel, signal + layout->task.threads.offset,
					      &layout->task.thread_node, walk->visit,
					      walk->context));
}

int kernel_tasks_visit(struct kernel_memory *kernel, kernel_list_visitor *visit, void *context)
{
	const struct kernel_layout *layout = kernel->layout;
	struct kernel_thread_walk walk = { kernel, visit, context };

	if (!layout_has(layout, PART_TASKS))
		return 0;
	return unless_raced(kernel_list_visit(kernel,
					      layout->symbol.init_task + layout->task.tasks.offset,
					      &layout->task.tasks, visit_threads, &walk));
}

struct kernel_area_walk {
	struct kernel_memory *kernel;
	kernel_list_visitor *visit_busy, *visit_free;
	void *context;
	bool has_raced;
};

static int visit_areas(struct kernel_area_walk *walk, uint64_t head, bool is_busy)
{
	int err = kernel_list_visit(walk->kernel, head, &walk->kernel->layout->vmap.list,
				    is_busy ? walk->visit_busy : walk->visit_free, walk->context);

	walk->has_raced |= is_busy && err;
	return unless_raced(err);
}

/* Later kernels spread the areas over nodes, each with pools of small free ones. */
static int visit_area_node(struct kernel_area_walk *walk, uint64_t node)
{
	const struct kernel_layout *layout = walk->kernel->layout;
	const struct layout_member *pools = &layout->vmap.pools;
	int err = visit_areas(walk, node + layout->vmap.busy.offset, true);

	if (!err)
		err = visit_areas(walk, node + layout->vmap.lazy.offset, false);
	for (size_t i = 0; i < pools->count && !err; i++)
		err = visit_areas(walk, node + pools->offset + i * pools->size, false);
	return err;
}

int kernel_areas_visit(struct kernel_memory *kernel, kernel_list_visitor *visit_busy,
		       kernel_list_visitor *visit_free, void *context)
{
	const struct kernel_layout *layout = kernel->layout;
	struct kernel_area_walk walk = { kernel, visit_busy, visit_free, context };
	uint64_t nodes = kcore_word(&kernel->kcore, layout->symbol.vmap_nodes);
	uint32_t node_count = kernel_int(kernel, layout->symbol.vmap_node_count);
	int err = visit_areas(&walk, layout->symbol.free_areas, false);

	if (layout->symbol.busy_areas) {
		if (!err)
			err = visit_areas(&walk, layout->symbol.busy_areas, true);
		if (!err)
			err = visit_areas(&walk, layout->symbol.lazy_areas, false);
	} else {
		walk.has_raced = !node_count || !layout->vmap.busy.size;
		for (size_t i = 0; i < node_count && !err; i++)
			err = visit_area_node(&walk, nodes + i * layout->vmap.node.size);
	}
	return !err && walk.has_raced ? -EAGAIN : err;
}

static int find_cpus(struct kernel_memory *kernel)
{
	const struct kernel_layout *layout = kernel->layout;
	uint32_t count = kernel_int(kernel, layout->symbol.cpu_count);

	count = MIN(count, MAX_CPUS);
	kernel->cpus = calloc(count + 1, sizeof(*kernel->cpus));
	if (!kernel->cpus)
		return -ENOMEM;
	for (uint32_t cpu = 0; cpu < count; cpu++) {
		uint64_t mask = kcore_word(&kernel->kcore,
					   layout->symbol.possible_cpus + cpu / 64 * sizeof(mask));
		uint64_t place = layout->symbol.cpu_offsets + cpu * sizeof(place);

		if (mask >> cpu % 64 & 1)
			kernel->cpus[kernel->cpu_count++] =
				(struct kernel_cpu){ cpu, kcore_word(&kernel->kcore, place) };
	}
	kernel->node_count =
		layout->symbol.node_count ? kernel_int(kernel, layout->symbol.node_count) : 1;
	return 0;
}

/* The cache of caches lies in one of its own slabs, so one page's descriptor is known. */
static bool describes_slabs(struct kernel_memory *kernel)
{
	const struct kernel_layout *layout = kernel->layout;
	uint64_t cache = kcore_word(&kernel->kcore, layout->symbol.cache_of_caches), flags;
	uint64_t page = cache;

	if (!kcore_ram_at(&kernel->kcore, cache))
		return false;
	for (;; page -= kernel->kcore.page_size) {
		if (!kcore_read_flags(&kernel->kcore, kernel_pfn(kernel, page), &flags, 1))
			return false;
		if (!(flags >> KPF_COMPOUND_TAIL & 1))
			break;
	}
	return flags >> KPF_SLAB & 1 &&
	       KERNEL_MEMBER(kernel, kernel_descriptor(kernel, page), slab.cache) == cache;
}

/* Every section that is present holds the address of vmemmap, with flags in its low bits. */
static bool find_vmemmap(struct kernel_memory *kernel)
{
	const struct kernel_layout *layout = kernel->layout;
	struct kcore *kcore = &kernel->kcore;
	uint64_t roots = kcore_word(kcore, layout->symbol.sections), root = 0;

	for (; !root; roots += sizeof(root)) {
		if (!kcore_read(kcore, roots, &root, sizeof(root)))
			return false;
	}
	for (uint64_t at = 0; at < kcore->page_size; at += layout->section.whole.size) {
		kernel->descriptors.start =
			KERNEL_MEMBER(kernel, root + at, section.map) & -kcore->page_size;
		kernel->descriptors.end =
			kernel_descriptor(kernel, kcore_linear(kcore, kcore_ram_end(kcore)));
		if (kernel->descriptors.start)
			return describes_slabs(kernel);
	}
	return false;
}

int kernel_memory_open(struct kernel_memory *kernel, const struct kernel_layout *layout,
		       struct error *error)
{
	int err;

	*kernel = (struct kernel_memory){ .layout = layout };
	err = kcore_open(&kernel->kcore, error);
	if (!err)
		err = kcore_map(&kernel->kcore, layout->symbol.top_table, error);
	if (!err)
		err = find_cpus(kernel);
	if (!err && (!kernel->cpu_count || !find_vmemmap(kernel)))
		err = error_set(error, -ENOTSUP,
				"this kernel's memory is not laid out as we expect\n"
				"  it needs CONFIG_SLUB, CONFIG_SMP and CONFIG_SPARSEMEM_VMEMMAP");
	if (!err)
		kernel->kernfs_cache = kcore_word(&kernel->kcore, layout->symbol.kernfs_cache);
	return err;
}

void kernel_memory_close(struct kernel_memory *kernel)
{
	kcore_close(&kernel->kcore);
	free(kernel->cpus);
	kernel->cpus = NULL;
}
