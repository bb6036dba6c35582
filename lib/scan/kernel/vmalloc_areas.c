// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the suspects among vmalloc's areas. Its own records name every area, by its start and by
 * its neighbour's end, so those words are dead. A pointer to the vm_struct from anywhere else
 * does hold the area: that is how the kernel keeps spare stacks. But no exported function gives a
 * module that pointer, so for a module's area it is stale.
 *
 * Where vmalloc is not traced, the slab has still seen each area's vm_struct. The area is then made
 * part of that suspect, so that a lost area shows as a lost vm_struct.
 */
#include "kernel_search.h"
#include "util/base.h"

static struct candidate *suspect_at(const struct candidate_list *list, uint64_t address)
{
	struct candidate *found = candidate_at(list, address);

	return found && found->state == CANDIDATE_SUSPECT ? found : NULL;
}

/*
 * Code, and mappings of other people's pages or of devices, get no verdict. For those, this returns
 * 0.
 */
static uint64_t own_bytes(struct kernel_memory *kernel, uint64_t vm, uint64_t start)
{
	const struct kcore_segment *space = &kernel->kcore.vmalloc;

	if (start - space->address >= space->size ||
	    KERNEL_MEMBER(kernel, vm, vmap.address) != start)
		return 0;
	return KERNEL_MEMBER(kernel, vm, vmap.pages) * kernel->kcore.page_size;
}

/* Under a livepatch or a BPF trampoline, the caller of a thread's stack can look like a module. */
bool vmalloc_area_is_of_module(const struct kernel_search *search, uint64_t caller, uint64_t size)
{
	return layout_is_module_code(search->kernel.layout, caller) && search->stack_area_size &&
	       size != search->stack_area_size;
}

static bool is_of_module(struct kernel_search *search, uint64_t vm)
{
	uint64_t caller = KERNEL_MEMBER(&search->kernel, vm, vmap.caller);

	return vmalloc_area_is_of_module(search, caller,
					 KERNEL_MEMBER(&search->kernel, vm, vmap.size));
}

static int add_untraced_area(struct kernel_search *search, uint64_t area, uint64_t start,
			     uint64_t end)
{
	const struct kernel_layout *layout = search->kernel.layout;
	uint64_t vm = kernel_member(&search->kernel, area, &layout->vmap.vm);
	struct candidate *record = suspect_at(&search->spaces[IN_SLAB], vm);
	uint64_t size = record ? own_bytes(&search->kernel, vm, start) : 0;
	int err;

	if (!size || size > end - start)
		return 0;
	record->has_area = true;
	record->of_module = is_of_module(search, vm);
	err = search_add_block(search, record, start, size);
	if (!err)
		err = search_exclude_member(search, area, &layout->vmap.start);
	return err ?: search_exclude_member(search, area, &layout->vmap.vm);
}

static int add_area(struct kernel_search *search, struct candidate *suspect, uint64_t area,
		    uint64_t end)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	uint64_t vm = KERNEL_MEMBER(kernel, area, vmap.vm);
	struct candidate *record = suspect_at(&search->spaces[IN_SLAB], vm);
	int err;

	if (!own_bytes(kernel, vm, suspect->address)) {
		search_clear(search, suspect, CANDIDATE_REACHED);
		suspect->sightings++;
		return 0;
	}
	if (record) {
		search_clear(search, record, CANDIDATE_REACHED);
		record->sightings++;
	}
	suspect->sighted = true;
	suspect->size = MIN(suspect->size, end - suspect->address);
	err = is_of_module(search, vm) ? 0 : search_add_handle(search, suspect, vm, 1);
	if (!err)
		err = search_add_block(search, suspect, suspect->address, suspect->size);
	if (!err)
		err = search_exclude_member(search, vm, &layout->vmap.address);
	return err ?: search_exclude_member(search, area, &layout->vmap.vm);
}

/* One range's end is the next one's start. */
static int exclude_end(void *context, uint64_t area)
{
	struct kernel_search *search = context;
	struct kernel_memory *kernel = &search->kernel;

	if (!search->untraced_areas &&
	    !suspect_at(&search->spaces[IN_VMALLOC], KERNEL_MEMBER(kernel, area, vmap.end)))
		return 0;
	return search_exclude_member(search, area, &kernel->layout->vmap.end);
}

static int visit_busy_area(void *context, uint64_t area)
{
	struct kernel_search *search = context;
	struct kernel_memory *kernel = &search->kernel;
	uint64_t start = KERNEL_MEMBER(kernel, area, vmap.start);
	uint64_t end = KERNEL_MEMBER(kernel, area, vmap.end);
	struct candidate *own = suspect_at(&search->spaces[IN_VMALLOC], start);
	int err = exclude_end(search, area);

	if (!err && search->untraced_areas)
		return add_untraced_area(search, area, start, end);
	if (err || !own || own->sighted)
		return err;
	err = search_exclude_member(search, area, &kernel->layout->vmap.start);
	return err ?: add_area(search, own, area, end);
}

uint64_t vmalloc_area_of(struct kernel_search *search, const struct candidate *record,
			 uint64_t *start)
{
	*start = kernel_member(&search->kernel, record->address,
			       &search->kernel.layout->vmap.address);
	return own_bytes(&search->kernel, record->address, *start);
}

int vmalloc_areas_confirm(struct kernel_search *search)
{
	struct candidate_list *list = &search->spaces[IN_VMALLOC];
	size_t suspects = 0;
	int err;

	SUSPECT_FOREACH(suspect, list)
		suspects++;
	if (!(suspects || search->untraced_areas) ||
	    !layout_has(search->kernel.layout, PART_VMALLOC))
		return 0;
	err = kernel_areas_visit(&search->kernel, visit_busy_area, exclude_end, search);
	SUSPECT_FOREACH(suspect, list) {
		if (!err && !suspect->sighted)
			suspect->state = CANDIDATE_FREED;
	}
	return unless_raced(err);
}
