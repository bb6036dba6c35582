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

struct area_walk {
	struct kernel_search *search;
	bool busy; /* the list is of areas in use */
	bool raced;
};

static struct candidate *suspect_at(const struct candidate_list *list, uint64_t address)
{
	struct candidate *found = candidate_at(list, address);

	return found && found->state == CANDIDATE_SUSPECT ? found : NULL;
}

static int exclude_member(struct kernel_search *search, uint64_t address,
			  const struct layout_member *member)
{
	return search_exclude(search, address + member->offset, member->size);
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
static bool is_of_module(struct kernel_search *search, uint64_t vm)
{
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	uint64_t caller = KERNEL_MEMBER(kernel, vm, vmap.caller);

	if (!caller || !layout->symbol.text_end || !search->stack_area_size ||
	    KERNEL_MEMBER(kernel, vm, vmap.size) == search->stack_area_size)
		return false;
	return caller < layout->symbol.text || caller >= layout->symbol.text_end;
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
		err = exclude_member(search, area, &layout->vmap.start);
	return err ?: exclude_member(search, area, &layout->vmap.vm);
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
		suspect->state = CANDIDATE_REACHED;
		suspect->sightings++;
		return 0;
	}
	if (record) {
		record->state = CANDIDATE_REACHED;
		record->sightings++;
	}
	suspect->sighted = true;
	suspect->size = MIN(suspect->size, end - suspect->address);
	err = is_of_module(search, vm) ? 0 : search_add_handle(search, suspect, vm, 1);
	if (!err)
		err = search_add_block(search, suspect, suspect->address, suspect->size);
	if (!err)
		err = exclude_member(search, vm, &layout->vmap.address);
	return err ?: exclude_member(search, area, &layout->vmap.vm);
}

static int visit_area(void *context, uint64_t area)
{
	const struct area_walk *walk = context;
	struct kernel_search *search = walk->search;
	struct kernel_memory *kernel = &search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	const struct candidate_list *list = &search->spaces[IN_VMALLOC];
	uint64_t start = KERNEL_MEMBER(kernel, area, vmap.start);
	uint64_t end = KERNEL_MEMBER(kernel, area, vmap.end);
	struct candidate *own = suspect_at(list, start);
	int err = 0;

	if (search->untraced_areas || suspect_at(list, end))
		err = exclude_member(search, area, &layout->vmap.end);
	if (!err && search->untraced_areas && walk->busy)
		return add_untraced_area(search, area, start, end);
	if (err || !own || !walk->busy || own->sighted)
		return err;
	err = exclude_member(search, area, &layout->vmap.start);
	return err ?: add_area(search, own, area, end);
}

static int visit_list(struct area_walk *walk, uint64_t head, bool busy)
{
	struct kernel_memory *kernel = &walk->search->kernel;
	int err;

	walk->busy = busy;
	err = kernel_list_visit(kernel, head, &kernel->layout->vmap.list, visit_area, walk);
	walk->raced |= busy && err;
	return unless_raced(err);
}

/* Later kernels spread the areas over nodes, each with pools of small free ones. */
static int visit_node(struct area_walk *walk, uint64_t node)
{
	const struct kernel_layout *layout = walk->search->kernel.layout;
	const struct layout_member *pools = &layout->vmap.pools;
	int err = visit_list(walk, node + layout->vmap.busy.offset, true) ?:
			  visit_list(walk, node + layout->vmap.lazy.offset, false);

	for (size_t i = 0; i < pools->count && !err; i++)
		err = visit_list(walk, node + pools->offset + i * pools->size, false);
	return err;
}

static int visit_lists(struct area_walk *walk)
{
	struct kernel_memory *kernel = &walk->search->kernel;
	const struct kernel_layout *layout = kernel->layout;
	uint64_t nodes = kcore_word(&kernel->kcore, layout->symbol.vmap_nodes);
	uint32_t node_count = kernel_int(kernel, layout->symbol.vmap_node_count);
	int err = visit_list(walk, layout->symbol.free_areas, false);

	if (!err && layout->symbol.busy_areas)
		return visit_list(walk, layout->symbol.busy_areas, true) ?:
			       visit_list(walk, layout->symbol.lazy_areas, false);
	walk->raced |= !node_count || !layout->vmap.busy.size;
	for (size_t i = 0; i < node_count && !err; i++)
		err = visit_node(walk, nodes + i * layout->vmap.node.size);
	return err;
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
	struct area_walk walk = { search };
	size_t suspects = 0;
	int err;

	SUSPECT_FOREACH(suspect, list)
		suspects++;
	if (!(suspects || search->untraced_areas) ||
	    !layout_has(search->kernel.layout, PART_VMALLOC))
		return 0;
	err = visit_lists(&walk);
	SUSPECT_FOREACH(suspect, list) {
		if (!err && !walk.raced && !suspect->sighted)
			suspect->state = CANDIDATE_FREED;
	}
	return err;
}
