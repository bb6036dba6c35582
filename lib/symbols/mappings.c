// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the executable ranges of a process, sorted and never overlapping.
 *
 * Code that no ELF file holds was compiled at run time, with one exception: programs copy their own
 * code to large pages, and map those in its place. That keeps the names of its file.
 */
#include "mappings.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dso.h"
#include "file_release.h"
#include "load_names.h"
#include "util/array.h"
#include "util/base.h"
#include "util/range.h"
#include "util/str.h"
#include "util/units.h"

#define LARGE_PAGE (2 * MIB)
#define MAX_LOOKS 16

struct code_range {
	uint64_t start, end;
	uint64_t bias; /* an address less this is the offset of its frame */
	struct dso *dso; /* NULL if no file holds the code */
	bool of_kernel; /* such as [vsyscall] and [uprobes] */
};

struct mappings {
	struct dsos *dsos;
	pid_t pid;
	uint64_t generation;
	struct code_range *ranges;
	size_t count, capacity;
	struct perf_map *perf_map; /* NULL until it is needed */
	bool has_jit_code;
	unsigned int looks; /* how often we have looked for such code in /proc/PID/maps */
};

struct mappings *mappings_new(struct dsos *dsos, pid_t pid)
{
	struct mappings *mappings = calloc(1, sizeof(*mappings));

	if (mappings)
		*mappings = (struct mappings){ dsos, pid, ++dsos->generations };
	return mappings;
}

struct mappings *mappings_fork(const struct mappings *parent, pid_t pid)
{
	struct mappings *child = mappings_new(parent->dsos, pid);

	if (!child || !parent->count)
		return child;
	if (parent->perf_map)
		child->perf_map = perf_map_new(&parent->dsos->perf_maps, pid, parent->perf_map);
	child->has_jit_code = parent->has_jit_code;
	if (ARRAY_RESERVE(child->ranges, child->capacity, parent->count)) {
		mappings_free(child);
		return NULL;
	}
	memcpy(child->ranges, parent->ranges, parent->count * sizeof(*child->ranges));
	child->count = parent->count;
	child->generation = parent->generation;
	return child;
}

void mappings_free(struct mappings *mappings)
{
	if (!mappings)
		return;
	if (mappings->perf_map)
		perf_map_end(mappings->perf_map);
	free(mappings->ranges);
	free(mappings);
}

static const struct code_range *find(const struct mappings *mappings, uint64_t address)
{
	return RANGE_FIND(mappings->ranges, mappings->count, address);
}

static uint64_t load_bias(const struct dso *dso, const struct mapping *mapping)
{
	uint64_t file_end = mapping->file_offset + (mapping->end - mapping->start);
	uint64_t file_bias = mapping->start - mapping->file_offset;

	/* Segments may share a page of the file, so only an executable one will do. */
	for (size_t i = 0; dso && i < dso->elf.segment_count; i++) {
		const struct elf_segment *segment = &dso->elf.segments[i];

		if (segment->executable && segment->file_offset < file_end &&
		    mapping->file_offset < segment->file_offset + segment->file_size)
			return file_bias + segment->file_offset - segment->address;
	}
	return file_bias;
}

static int insert(struct mappings *mappings, struct code_range range)
{
	size_t first = SEARCH_FIRST(i, mappings->count, mappings->ranges[i].end > range.start);
	size_t last = first, count = 0;
	struct code_range pieces[3], *ranges;

	if (ARRAY_RESERVE(mappings->ranges, mappings->capacity, mappings->count + 2))
		return -ENOMEM;
	ranges = mappings->ranges;
	while (last < mappings->count && ranges[last].start < range.end)
		last++;
	if (first < last && ranges[first].start < range.start) {
		pieces[count] = ranges[first];
		pieces[count++].end = range.start;
	}
	pieces[count++] = range;
	if (first < last && ranges[last - 1].end > range.end) {
		pieces[count] = ranges[last - 1];
		pieces[count++].start = range.end;
	}
	memmove(ranges + first + count, ranges + last, (mappings->count - last) * sizeof(*ranges));
	memcpy(ranges + first, pieces, count * sizeof(*ranges));
	mappings->count += count - (last - first);
	mappings->generation = ++mappings->dsos->generations;
	return 0;
}

static bool is_file(const char *path)
{
	/* perf calls anonymous memory "//anon". */
	return path && ((path[0] == '/' && path[1] != '/') || !strcmp(path, "[vdso]"));
}

/* These are the kernel's names for anonymous memory that is shared, or in huge pages. */
static bool is_memory_file(const char *path)
{
	return str_starts_with(path, "/memfd:") || str_starts_with(path, "/anon_hugepage") ||
	       str_starts_with(path, "/dev/zero") || str_starts_with(path, "/SYSV");
}

static bool has_elf(const struct code_range *range)
{
	return range->dso && range->dso->fd >= 0;
}

static int make_range(struct mappings *mappings, const struct mapping *mapping,
		      struct code_range *range)
{
	*range = (struct code_range){ mapping->start, mapping->end };
	if (!is_file(mapping->path)) {
		range->of_kernel = str_starts_with(mapping->path, "[") &&
				   !str_starts_with(mapping->path, "[anon");
		return 0;
	}
	range->dso = dsos_open(mappings->dsos, mappings->pid, mapping);
	if (!range->dso)
		return -ENOMEM;
	if (!has_elf(range) && is_memory_file(mapping->path))
		range->dso = NULL;
	else
		range->bias = load_bias(range->dso, mapping);
	return 0;
}

/* We must find where the runtime keeps its names while the process lives. */
static int need_perf_map(struct mappings *mappings)
{
	if (!mappings->perf_map)
		mappings->perf_map = perf_map_new(&mappings->dsos->perf_maps, mappings->pid, NULL);
	return mappings->perf_map ? 0 : -ENOMEM;
}

static int add_range(struct mappings *mappings, struct code_range range)
{
	const struct code_range *old = find(mappings, range.start);

	if (old && old->end >= range.end && old->dso == range.dso && old->bias == range.bias)
		return 0;
	if (!range.dso && !range.of_kernel) {
		mappings->has_jit_code = true;
		if (need_perf_map(mappings))
			return -ENOMEM;
	}
	return insert(mappings, range);
}

/* Tells whether the range lies where this file, if it is loaded with this bias, has its code. */
static bool covers_code(const struct code_range *range, const struct dso *dso, uint64_t bias)
{
	for (size_t i = 0; i < dso->elf.segment_count; i++) {
		const struct elf_segment *segment = &dso->elf.segments[i];
		uint64_t start = bias + segment->address, end = start + segment->file_size;

		if (segment->executable && range->start < end && start < range->end &&
		    range->start + LARGE_PAGE > start && range->end < end + LARGE_PAGE)
			return true;
	}
	return false;
}

/*
 * Gives the range to the file that is mapped next to it, if it fills the place of that file's code.
 */
static void adopt_moved_code(struct mappings *mappings, struct code_range *range,
			     const struct mapping *neighbour, bool executable)
{
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	struct code_range file;

	if (neighbour->start > range->end + LARGE_PAGE ||
	    neighbour->end + LARGE_PAGE < range->start || make_range(mappings, neighbour, &file) ||
	    !has_elf(&file))
		return;
	for (size_t i = 0; !executable; i++) {
		const struct elf_segment *segment = &file.dso->elf.segments[i];

		if (i == file.dso->elf.segment_count)
			return;
		file.bias = neighbour->start - (segment->address - segment->address % page);
		if (!segment->executable &&
		    segment->file_offset / page == neighbour->file_offset / page)
			break;
	}
	if (covers_code(range, file.dso, file.bias)) {
		range->dso = file.dso;
		range->bias = file.bias;
	}
}

struct maps_walk {
	struct mappings *mappings;
	/* Code with no ELF file waits here for the next file. The range is empty otherwise. */
	struct code_range unknown;
	struct mapping file; /* the last one before it */
	bool file_is_executable;
	char path[PATH_MAX];
};

static int add_unknown(struct maps_walk *walk)
{
	struct code_range range = walk->unknown;

	walk->unknown.end = 0;
	return range.end ? add_range(walk->mappings, range) : 0;
}

static int take_listed(void *context, const struct mapping *mapping, const char *access)
{
	struct maps_walk *walk = context;
	bool executable = strchr(access, 'x');
	struct code_range range = { 0 };
	int err = executable ? make_range(walk->mappings, mapping, &range) : 0;

	if (err || (!executable && !is_file(mapping->path)))
		return err;
	if (executable && !has_elf(&range)) {
		if (walk->file.path)
			adopt_moved_code(walk->mappings, &range, &walk->file,
					 walk->file_is_executable);
		err = add_unknown(walk);
		walk->unknown = range;
		return err;
	}
	if (walk->unknown.end && !has_elf(&walk->unknown))
		adopt_moved_code(walk->mappings, &walk->unknown, mapping, executable);
	snprintf(walk->path, sizeof(walk->path), "%s", mapping->path);
	walk->file = *mapping;
	walk->file.path = walk->path;
	walk->file_is_executable = executable;
	err = add_unknown(walk);
	return !err && executable ? add_range(walk->mappings, range) : err;
}

static bool lacks_load_name(const struct code_range *range)
{
	return has_elf(range) && !range->dso->load_name_is_final;
}

static void take_load_name(void *context, uint64_t bias, const char *path)
{
	const struct mappings *mappings = context;

	for (size_t i = 0; i < mappings->count; i++) {
		const struct code_range *range = &mappings->ranges[i];

		if (range->bias == bias && lacks_load_name(range))
			dso_offer_load_name(range->dso, mappings->pid, path);
	}
}

static void find_load_names(struct mappings *mappings)
{
	for (size_t i = 0; mappings->dsos->wants_load_names && i < mappings->count; i++) {
		if (lacks_load_name(&mappings->ranges[i])) {
			load_names_visit(mappings->pid, take_load_name, mappings);
			return;
		}
	}
}

int mappings_load(struct mappings *mappings)
{
	struct maps_walk walk = { mappings };
	int err = maps_file_visit(mappings->pid, take_listed, &walk) ?: add_unknown(&walk);

	if (!err)
		find_load_names(mappings);
	return err;
}

/* No event tells of an unmapping, so a library may have gone; a program cannot have. */
static bool is_still_loaded(const struct mappings *mappings, const struct code_range *old,
			    uint64_t address)
{
	struct mappings now = { mappings->dsos, mappings->pid, .perf_map = mappings->perf_map };
	const struct code_range *range;
	bool loaded;

	if (old->dso->elf.interpreted || !old->bias)
		return true;
	range = mappings_load(&now) ? NULL : find(&now, address);
	loaded = range && range->dso == old->dso && range->bias == old->bias;
	free(now.ranges);
	return loaded;
}

int mappings_add(struct mappings *mappings, const struct mapping *mapping)
{
	const struct code_range *old =
		find(mappings, mapping->start) ?: find(mappings, mapping->end - 1);
	struct code_range range;

	if (mapping->start >= mapping->end)
		return 0;
	if (make_range(mappings, mapping, &range))
		return -ENOMEM;
	if (!has_elf(&range) && old && has_elf(old) && covers_code(&range, old->dso, old->bias) &&
	    is_still_loaded(mappings, old, MAX(range.start, old->start)))
		return 0;
	return add_range(mappings, range);
}

void mappings_note_use(const struct mappings *mappings, uint64_t now)
{
	for (size_t i = 0; i < mappings->count; i++) {
		if (mappings->ranges[i].dso)
			mappings->ranges[i].dso->last_mapped = now;
	}
}

uint64_t mappings_generation(const struct mappings *mappings)
{
	return mappings->generation;
}

bool mappings_contain(const struct mappings *mappings, uint64_t address)
{
	return find(mappings, address) != NULL;
}

bool mappings_code(const struct mappings *mappings, uint64_t address, struct mapped_code *code)
{
	const struct code_range *range = find(mappings, address);

	if (!range || !has_elf(range))
		return false;
	*code = (struct mapped_code){ &range->dso->module, range->dso->fd, range->bias,
				      &range->dso->elf };
	if (code->file->arch && code->file->arch == arch_native())
		elf_file_begin(code->file);
	return true;
}

/*
 * Takes a fresh look, for an address that is in no range. A source that reads /proc/PID/maps does
 * not hear of new code.
 */
static bool may_be_jit_code(struct mappings *mappings)
{
	struct mappings now = { mappings->dsos, mappings->pid, .perf_map = mappings->perf_map };

	if (mappings->has_jit_code || perf_map_exists(mappings->perf_map))
		return true;
	if (mappings->looks == MAX_LOOKS)
		return false;
	mappings->looks++;
	mappings->has_jit_code = !mappings_load(&now) && now.has_jit_code;
	free(now.ranges);
	return mappings->has_jit_code;
}

struct frame *mappings_frame(struct mappings *mappings, struct stack_table *stacks,
			     uint64_t address)
{
	const struct code_range *range = find(mappings, address - 1);

	/* Once a frame points into the module, the thread that names frames may read it. */
	if (range && lacks_load_name(range)) {
		find_load_names(mappings);
		range->dso->load_name_is_final = true;
	}
	if (range && range->dso)
		return stack_table_frame(stacks, &range->dso->module, address - range->bias,
					 address);
	if (need_perf_map(mappings))
		return NULL;
	if (range ? !range->of_kernel : may_be_jit_code(mappings))
		return perf_map_frame(mappings->perf_map, stacks, address);
	return stack_table_frame(stacks, NULL, address, address);
}

int dsos_adopt(struct dsos *dsos, const char *path, int fd, struct mapped_code *code)
{
	struct dso *dso = dso_new(dsos, &dsos->all, path, fd);

	if (!dso)
		return -ENOMEM;
	code->module = &dso->module;
	code->fd = dso->fd;
	code->file = &dso->elf;
	return dso->fd < 0 ? -ENOEXEC : elf_file_begin(&dso->elf);
}

const struct debug_places *dsos_places(const struct dsos *dsos)
{
	return &dsos->places;
}
