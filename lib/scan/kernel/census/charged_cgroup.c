// SPDX-License-Identifier: GPL-2.0
/* Follows the memory controller's records from an object to the cgroup that pays for it. */
#include <stdio.h>
#include <string.h>

#include "ram_labels.h"
#include "util/base.h"

/* The low bits of a descriptor's word say what it points to. */
#define CHARGE_FLAGS 7
#define CHARGE_IS_KERNELS 2
#define MAX_CGROUP_DEPTH 32
#define MAX_CGROUP_NAME 255

/* A slab has an array of records, each of which starts with a pointer to an obj_cgroup. */
static uint64_t memcg_of_object(const struct ram_map *map, const struct ram_page *page,
				uint64_t address)
{
	struct kernel_memory *kernel = &map->search->kernel;
	uint64_t slab = (address & -RAM_PAGE_SIZE) - page->offset * RAM_PAGE_SIZE;
	uint64_t index = (address - slab) / map->shapes[page->shape].stride;
	uint64_t size = MAX(kernel->layout->charge.record.size, sizeof(uint64_t));
	uint64_t records = KERNEL_MEMBER(kernel, kernel_descriptor(kernel, slab), slab.charges);
	uint64_t charge = kcore_word(&kernel->kcore, (records & ~CHARGE_FLAGS) + index * size);

	return KERNEL_MEMBER(kernel, charge, charge.memcg);
}

static uint64_t memcg_of_block(struct kernel_memory *kernel, uint64_t address)
{
	uint64_t word = KERNEL_MEMBER(kernel, kernel_descriptor(kernel, address), page.charge);

	if (!(word & CHARGE_IS_KERNELS))
		return word & ~CHARGE_FLAGS;
	return KERNEL_MEMBER(kernel, word & ~CHARGE_FLAGS, charge.memcg);
}

static bool is_in_cache(const struct ram_map *map, uint64_t address)
{
	const struct ram_page *page = ram_map_page(map, ram_map_pfn(map, address));

	return page && page->kind == KIND_SLAB;
}

uint64_t charged_cgroup_of(const struct ram_map *map, uint64_t address)
{
	struct kernel_memory *kernel = &map->search->kernel;
	const struct ram_page *page = ram_map_page(map, ram_map_pfn(map, address));
	uint64_t memcg, cgroup;

	if (!page)
		return 0;
	memcg = page->kind == KIND_SLAB ? memcg_of_object(map, page, address) :
					  memcg_of_block(kernel, address);
	cgroup = KERNEL_MEMBER(kernel, memcg, charge.cgroup);
	/* A cgroup starts with a state that points back to it, as that of a mem_cgroup does. */
	if (!cgroup || KERNEL_MEMBER(kernel, cgroup, charge.cgroup) != cgroup)
		return 0;
	return is_in_cache(map, KERNEL_MEMBER(kernel, cgroup, charge.node)) ? cgroup : 0;
}

bool charged_cgroup_path(struct kernel_memory *kernel, uint64_t cgroup, char *path, size_t size)
{
	uint64_t nodes[MAX_CGROUP_DEPTH], node = KERNEL_MEMBER(kernel, cgroup, charge.node);
	size_t depth = 0, length = 0;

	for (; node && depth < ARRAY_SIZE(nodes); node = KERNEL_MEMBER(kernel, node, charge.parent))
		nodes[depth++] = node;
	if (node || !depth || !kernel->layout->charge.parent.size)
		return false;
	snprintf(path, size, "/");
	while (--depth && length < size) {
		char name[MAX_CGROUP_NAME + 1] = "";
		uint64_t text = KERNEL_MEMBER(kernel, nodes[depth - 1], charge.name);

		kcore_read(&kernel->kcore, text, name, MAX_CGROUP_NAME);
		length += (size_t)snprintf(path + length, size - length, "/%s", name);
	}
	return true;
}
