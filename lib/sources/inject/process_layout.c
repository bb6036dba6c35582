// SPDX-License-Identifier: GPL-2.0
/* Reads what a process has mapped: its files, our own pieces, and the room between them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "inject_internal.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define MEMFD "/memfd:"
/* A jump reaches 2 GB, and an instruction that has moved must still reach the file's data. */
#define MAX_DISTANCE (1536 * MIB)
#define LOWEST_ADDRESS MIB
#define HIGHEST_ADDRESS (UINT64_C(1) << 47)
#define ISLAND_ALIGNMENT (2 * MIB)

struct layout_reader {
	struct inject *inject;
	struct mappings *mappings;
	struct process_layout *layout;
	struct stat program;
};

static int add_address(struct address_list *list, uint64_t address)
{
	return ARRAY_PUSH(list->items, list->count, list->capacity, address);
}

static int add_own(const struct layout_reader *reader, const struct mapping *mapping,
		   const char *access)
{
	const struct agent_image *image = &reader->inject->image;
	struct process_layout *layout = reader->layout;
	const char *name = mapping->path + strlen(MEMFD);
	uint64_t size = mapping->end - mapping->start, base = layout->agent;
	bool is_this_build = str_starts_with(name, image->name);

	layout->is_ours |= mapping->inode == reader->inject->control_inode;
	if (is_this_build && access[2] == 'x' && !mapping->file_offset)
		base = layout->agent = mapping->start;
	layout->has_tables |= base && mapping->end > base + image_tables_start(image) &&
			      mapping->start < base + image->size;
	if (!str_starts_with(name, AGENT_NAME)) {
		if (size != ABI_CONTROL_SIZE || mapping->inode == reader->inject->control_inode)
			return 0;
		return add_address(&layout->other_controls, mapping->start);
	}
	layout->has_any_agent = true;
	if (access[2] != 'x' || mapping->file_offset != IMAGE_ZEROS || size != THUNK_BLOCK_SIZE)
		return 0;
	if (add_address(&layout->blocks_of_any_build, mapping->start))
		return -ENOMEM;
	return is_this_build ? add_address(&layout->blocks, mapping->start) : 0;
}

static int add_file(const struct layout_reader *reader, const struct mapping *mapping,
		    const char *access)
{
	struct process_layout *layout = reader->layout;
	struct patch_plan *plan;
	struct mapped_code code;

	if (mappings_add(reader->mappings, mapping))
		return -ENOMEM;
	if (!mappings_code(reader->mappings, mapping->start, &code)) {
		if (!layout->unreadable && strstr(basename(mapping->path), ".so"))
			layout->unreadable = strdup(mapping->path);
		return 0;
	}
	plan = plan_of_code(&reader->inject->reader.heap.plans, &code, layout->tid);
	if (!plan || ARRAY_RESERVE(layout->files, layout->file_capacity, layout->file_count + 1))
		return -ENOMEM;
	layout->files[layout->file_count++] =
		(struct code_mapping){ mapping->start, mapping->end, code.bias, plan,
				       access[3] != 'p' };
	if (plan->file.status.st_ino == reader->program.st_ino &&
	    plan->file.status.st_dev == reader->program.st_dev)
		layout->program = plan;
	return 0;
}

static int add_mapping(void *context, const struct mapping *mapping, const char *access)
{
	const struct layout_reader *reader = context;
	struct process_layout *layout = reader->layout;
	bool is_agent = str_starts_with(mapping->path, MEMFD ABI_MEMORY_NAME);

	if (range_list_add(&layout->mapped, mapping->start, mapping->end) ||
	    (!is_agent && range_list_add(&layout->taken, mapping->start, mapping->end)))
		return -ENOMEM;
	if (!strcmp(mapping->path, "[stack]"))
		layout->stack_end = mapping->end;
	if (is_agent)
		return add_own(reader, mapping, access);
	return reader->mappings && access[2] == 'x' ? add_file(reader, mapping, access) : 0;
}

int layout_read(struct inject *inject, pid_t pid, struct mappings *mappings,
		struct process_layout *layout)
{
	struct layout_reader reader = { inject, mappings, layout };
	char exe[32];
	int err;

	*layout = (struct process_layout){ process_live_thread(pid) };
	snprintf(exe, sizeof(exe), "/proc/%d/exe", layout->tid);
	if (mappings)
		stat(exe, &reader.program);
	err = maps_file_visit(layout->tid, add_mapping, &reader);
	return err == -ENOENT ? -ESRCH : err;
}

void layout_release(struct process_layout *layout)
{
	range_list_release(&layout->mapped);
	range_list_release(&layout->taken);
	free(layout->files);
	free(layout->blocks.items);
	free(layout->blocks_of_any_build.items);
	free(layout->other_controls.items);
	free(layout->unreadable);
	*layout = (struct process_layout){ 0 };
}

bool layout_is_ours(struct inject *inject, pid_t pid)
{
	struct process_layout layout;
	bool is_ours = !layout_read(inject, pid, NULL, &layout) && layout.is_ours;

	layout_release(&layout);
	return is_ours;
}

uint64_t layout_mapping_end(const void *context, uint64_t address)
{
	const struct process_layout *layout = context;
	const struct address_range *range = range_list_find(&layout->mapped, address);

	return range ? range->end : 0;
}

static uint64_t distance_of(const struct code_mapping *file, uint64_t block)
{
	return block < file->start ? file->end - block : block + THUNK_BLOCK_SIZE - file->start;
}

bool layout_reaches(const struct code_mapping *file, uint64_t block)
{
	return distance_of(file, block) < MAX_DISTANCE;
}

/*
 * A block goes to the top of a gap, as the kernel would put it, so that the heap can grow. Under
 * the stack it goes to the bottom, so that the stack can grow. A page stays free at either end of
 * the gap, since remote_begin() maps one first, wherever the kernel likes.
 */
int layout_plan_block(struct process_layout *layout, const struct code_mapping *file)
{
	struct address_range *best = NULL;
	uint64_t below = LOWEST_ADDRESS, block = 0;

	for (size_t i = 0; i < layout->mapped.count; i++) {
		struct address_range *above = &layout->mapped.ranges[i];
		bool is_stack = above->end == layout->stack_end;
		uint64_t place = is_stack ? below + INJECT_PAGE :
					    above->start - INJECT_PAGE - THUNK_BLOCK_SIZE;

		if (above->start >= below + INJECT_PAGE + THUNK_BLOCK_SIZE + INJECT_PAGE &&
		    layout_reaches(file, place) &&
		    (!best || distance_of(file, place) < distance_of(file, block))) {
			best = above;
			block = place;
		}
		if (is_stack)
			break;
		below = MAX(below, above->end);
	}
	if (!best)
		return -ENOSPC;
	if (range_list_add(&layout->taken, block, block + THUNK_BLOCK_SIZE))
		return -ENOMEM;
	if (best->end == layout->stack_end)
		best[-1].end = block + THUNK_BLOCK_SIZE;
	else
		best->start = block;
	return add_address(&layout->blocks, block);
}

/*
 * The kernel fills the address space from its ends, and the largest gap has terabytes. So the room
 * that the tables leave there at a detach is still free at the next attach.
 */
uint64_t layout_find_island(const struct process_layout *layout)
{
	uint64_t below = LOWEST_ADDRESS, start = 0, size = 0, random = 0;

	for (size_t i = 0;
	     i < layout->mapped.count && layout->mapped.ranges[i].end != layout->stack_end; i++) {
		const struct address_range *above = &layout->mapped.ranges[i];

		if (above->start > below + size && above->start < HIGHEST_ADDRESS) {
			start = below;
			size = above->start - below;
		}
		below = MAX(below, above->end);
	}
	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) != sizeof(random))
		random = clock_now();
	return (start + size / 4 + random % (size / 2 + 1)) & -ISLAND_ALIGNMENT;
}

bool layout_is_left_to_us(const struct process_layout *layout, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < layout->taken.count; i++) {
		if (layout->taken.ranges[i].start < end && layout->taken.ranges[i].end > start)
			return false;
	}
	return true;
}

static struct inject_module module_of(const struct code_mapping *file)
{
	const struct patch_plan *plan = file->plan;
	bool allocates = plan->file.found.allocator && strstr(basename(plan->file.path), ".so");

	return (struct inject_module){
		.start = file->start,
		.end = file->end,
		.unwind_index = plan->unwind_index ? file->bias + plan->unwind_index : 0,
		.eh_frame = plan->eh_frame ? file->bias + plan->eh_frame : 0,
		.eh_frame_size = plan->eh_frame_size,
		.flags = (allocates ? MODULE_ALLOCATES : 0) |
			 (plan->file.found.dormant_until ? MODULE_DORMANT : 0),
	};
}

static size_t table_size(size_t count)
{
	return offsetof(struct inject_modules, items) + count * sizeof(struct inject_module);
}

static bool has_lost_modules(const struct inject_modules *old, const struct inject_modules *table)
{
	for (size_t i = 0; i < old->count; i++) {
		const struct inject_module *same =
			bsearch(&old->items[i], table->items, table->count, sizeof(*same),
				compare_addresses);

		if (!same || memcmp(same, &old->items[i], sizeof(*same)) != 0)
			return true;
	}
	return false;
}

int layout_publish(const struct inject *inject, const struct process_layout *layout,
		   struct injected_process *process)
{
	size_t count = MIN(layout->file_count + 1, INJECT_MAX_MODULES);
	struct inject_modules *table = malloc(sizeof(*table)), *old = process->modules;
	uint64_t base = process->agent;
	struct inject_agent header;
	int err;

	if (!table)
		return -ENOMEM;
	table->count = count;
	table->items[0] = (struct inject_module){ base, base + inject->image.data,
						  base + inject->image.unwind_index };
	for (size_t i = 1; i < count; i++)
		table->items[i] = module_of(&layout->files[i - 1]);
	qsort(table->items, count, sizeof(*table->items), compare_addresses);
	err = remote_read(process->memory, base + inject->image.header_at, &header, sizeof(header));
	if (!err)
		err = remote_write(process->memory,
				   base + inject->image.header.module_tables +
					   (header.module_generation + 1) % 2 * sizeof(*table),
				   table, table_size(count));
	if (!err && old && has_lost_modules(old, table))
		err = remote_write(process->memory, AGENT_FIELD(inject, base, has_lost_modules),
				   &(uint8_t){ true }, 1);
	if (!err)
		err = remote_write(process->memory, AGENT_FIELD(inject, base, module_generation),
				   &(uint32_t){ header.module_generation + 1 }, sizeof(uint32_t));
	free(old);
	process->modules = realloc(table, table_size(count)) ?: table;
	return err;
}
