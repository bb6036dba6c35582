/* The executable ranges of a process, sorted and never overlapping. */
#include "mappings.h"

#include <stdlib.h>
#include <string.h>

#include "dso.h"
#include "maps_file.h"
#include "util/array.h"
#include "util/base.h"

struct range {
	uint64_t start, end;
	uint64_t bias; /* an address less this is the offset of its frame */
	struct dso *dso; /* NULL for code that was made at run time */
};

struct mappings {
	struct dsos *dsos;
	pid_t pid;
	uint64_t generation;
	struct range *ranges;
	size_t count, capacity;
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
	if (ARRAY_RESERVE(child->ranges, child->capacity, parent->count)) {
		free(child);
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
	free(mappings->ranges);
	free(mappings);
}

/* The index of the first range that ends after the address. */
static size_t position(const struct mappings *mappings, uint64_t address)
{
	size_t low = 0, high = mappings->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (mappings->ranges[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static const struct range *find(const struct mappings *mappings, uint64_t address)
{
	size_t i = position(mappings, address);

	return i < mappings->count && mappings->ranges[i].start <= address ? &mappings->ranges[i] :
									     NULL;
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

static int insert(struct mappings *mappings, struct range range)
{
	size_t first = position(mappings, range.start), last = first, count = 0;
	struct range pieces[3], *ranges;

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

int mappings_add(struct mappings *mappings, const struct mapping *mapping)
{
	const struct range *old = find(mappings, mapping->start);
	struct range range = { mapping->start, mapping->end };

	if (mapping->start >= mapping->end)
		return 0;
	if (is_file(mapping->path)) {
		range.dso = dsos_open(mappings->dsos, mappings->pid, mapping);
		if (!range.dso)
			return -ENOMEM;
		range.bias = load_bias(range.dso, mapping);
	}
	if (old && old->end >= range.end && old->dso == range.dso && old->bias == range.bias)
		return 0;
	return insert(mappings, range);
}

static int add_if_executable(void *context, const struct mapping *mapping, const char *access)
{
	return strchr(access, 'x') ? mappings_add(context, mapping) : 0;
}

int mappings_load(struct mappings *mappings)
{
	return maps_file_visit(mappings->pid, add_if_executable, mappings);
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
	const struct range *range = find(mappings, address);

	if (!range || !range->dso || range->dso->fd < 0)
		return false;
	*code = (struct mapped_code){ &range->dso->module, range->dso->fd, range->bias };
	return true;
}

struct frame *mappings_frame(struct mappings *mappings, struct stack_table *stacks,
			     uint64_t address)
{
	const struct range *range = find(mappings, address - 1);

	if (!range || !range->dso)
		return stack_table_frame(stacks, NULL, address, address);
	return stack_table_frame(stacks, &range->dso->module, address - range->bias, address);
}
