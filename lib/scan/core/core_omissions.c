// SPDX-License-Identifier: GPL-2.0
/*
 * Finds what a core lacks. Any writable memory that is left out may have held the only pointer to
 * a block, so a block in such a core cannot be called lost. The gravest omission is the one told.
 */
#include <inttypes.h>

#include "core_dump.h"
#include "util/base.h"
#include "util/search.h"
#include "util/str.h"

#define WORD sizeof(uint64_t)
#define GLIBC_HEAP_SIZE (64 * MIB)
#define MAX_GAP (1024 * GIB)
#define DUMP_ALL "  take the core with gcore -a, or a census of the running process"

static bool is_truncated(struct core_dump *core, struct error *missing)
{
	uint64_t dumped = 0, lost = 0;

	for (size_t i = 0; i < core->segment_count; i++) {
		dumped += core->segments[i].dumped;
		lost += core->segments[i].dumped - core->segments[i].size;
	}
	if (lost)
		error_write(missing, false,
			    "the core is truncated, and lacks %s of its %s of memory",
			    units_size((int64_t)lost).text, units_size((int64_t)dumped).text);
	if (core->damage[0])
		error_append(missing, "%s%s\n  copy it again, or take another",
			     lost ? ": " : "the core is damaged: ", core->damage);
	else if (lost)
		error_append(
			missing,
			"\n  raise ulimit -c, or ProcessSizeMax and ExternalSizeMax in coredump.conf,"
			" and make room on the disk");
	return missing->text[0];
}

/*
 * The first stack and each thread's control block are always written to. gcore leaves zeros for the
 * rest of a mapping that it has failed to read.
 */
static bool lacks_stacks(struct core_dump *core, struct error *missing)
{
	const struct memory_image *image = core->image;

	if (!memory_image_run(image, core->auxv.random)) {
		error_write(missing, false,
			    "the core lacks the process's private memory\n"
			    "  write 0x33 to /proc/PID/coredump_filter before the core is taken");
		return true;
	}
	for (size_t i = 0; i < image->thread_count; i++) {
		uint64_t pointer = image->threads[i].regs.thread_pointer;
		struct address_range block = { pointer - MIN(pointer, core->page),
					       pointer + core->page };

		if (!pointer || memory_image_written(image, block))
			continue;
		error_write(
			missing, false,
			"the core lacks the stack of thread %d\n"
			"  take a core with the kernel or a newer gcore, or a census of the running process",
			image->threads[i].tid);
		return true;
	}
	return false;
}

/* The finders look for an allocator in the globals of these files. */
static bool lacks_files(struct core_dump *core, struct error *missing)
{
	const struct core_segment *entry = core_segment_at(core, core->auxv.entry);

	if (!core->lists_files) {
		error_write(
			missing, false,
			"the core has no list of files, which the kernel leaves out if it is long\n"
			"  raise kernel.core_file_note_size_limit, or take the core with gcore");
		return true;
	}
	if (!entry || !entry->path || process_files_at(&core->image->files, entry->start))
		return false;
	error_write(missing, false, "the core lacks the ELF header of ");
	core_append_path(missing, entry->path);
	error_append(missing, ", so its globals cannot be found\n"
			      "  write 0x33 to /proc/PID/coredump_filter before the core is taken");
	return true;
}

/* MADV_DONTDUMP on a few globals would have cut them out as a mapping of their own. */
static bool is_whole_bss(const struct core_segment *before, const struct core_segment *segment)
{
	return before->binary && before->end == segment->start &&
	       before->binary->writable.end == segment->end;
}

/*
 * The kernel dumps nothing of a mapping that was never written to, nor of one with MADV_DONTDUMP,
 * and the core does not tell the two apart. What is in a file on a disk is not the process's own.
 */
static bool may_hide_pointers(const struct core_dump *core, size_t index)
{
	const struct core_segment *segment = &core->segments[index];

	if (segment->dumped || core->image->regions[index].traits & REGION_RINGS)
		return false;
	if (core_segment_is_shared(segment))
		return segment->is_deleted && (segment->flags & PF_W || segment->has_no_header);
	return !segment->path && segment->flags & PF_W &&
	       !(index && is_whole_bss(segment - 1, segment));
}

static bool lacks_mappings(struct core_dump *core, struct error *missing)
{
	uint64_t size = 0, first = 0;

	for (size_t i = 0; i < core->segment_count; i++) {
		if (!may_hide_pointers(core, i))
			continue;
		first = first ?: core->segments[i].start;
		size += core->segments[i].end - core->segments[i].start;
	}
	if (size)
		error_write(missing, false,
			    "the core leaves out %s of writable memory, the first at %#" PRIx64
			    ", which is unused or has MADV_DONTDUMP\n" DUMP_ALL,
			    units_size((int64_t)size).text, first);
	return size;
}

/* Neither a static program nor a file that was not found tells what it calls. */
static bool may_call_madvise(const struct core_binary *binary)
{
	const struct process_file *in = &binary->loaded;

	return in->file->role == FILE_OF_USER && (!binary->is_found || process_file_has_libc(in) ||
						  process_file_imports(in, "madvise"));
}

/*
 * The kernel puts a new mapping right below an older one, so it lies a little below the next. Small
 * numbers are taken for sizes.
 */
static bool lies_in_gap(const struct core_dump *core, uint64_t address)
{
	size_t at = SEARCH_FIRST(i, core->segment_count, core->segments[i].end > address);

	return at && at < core->segment_count && address > UINT32_MAX &&
	       address < core->segments[at].start && core->segments[at].start - address <= MAX_GAP;
}

/* Returns a page between the mappings that one of a file's globals points to, or 0. */
static uint64_t find_unmapped_target(struct core_dump *core, const struct process_file *in)
{
	struct address_range globals = process_file_globals(in);
	struct memory memory = memory_image_memory(core->image);
	uint64_t at = roundup(globals.start, WORD), word;
	struct extent extent;

	while (at >= globals.start && memory_next(&memory, &at, globals.end, &extent)) {
		for (size_t i = 0; i + WORD <= extent.end - extent.start; i += WORD) {
			memcpy(&word, extent.bytes + i, WORD);
			/* glibc remembers the unmapped place where its next heap may fit. */
			if (process_file_has_libc(in) && word % GLIBC_HEAP_SIZE == 0)
				continue;
			if (word && word % core->page == 0 && lies_in_gap(core, word))
				return word;
		}
	}
	return 0;
}

/*
 * gcore leaves out a mapping with MADV_DONTDUMP, and does not even list it. The sign of one is a
 * file that calls madvise(), with a global that points to a page which seems not to be mapped.
 */
static bool lacks_unlisted_mapping(struct core_dump *core, struct error *missing)
{
	for (size_t i = 0; core->is_from_gdb && i < core->binary_count; i++) {
		const struct process_file *in = &core->binaries[i].loaded;
		uint64_t target;

		if (!may_call_madvise(&core->binaries[i]))
			continue;
		target = find_unmapped_target(core, in);
		if (!target)
			continue;
		error_write(missing, false, "gcore may have left out memory with MADV_DONTDUMP: ");
		core_append_path(missing, basename(in->file->module->path));
		error_append(missing,
			     " points to %#" PRIx64 ", which is not in the core\n" DUMP_ALL,
			     target);
		return true;
	}
	return false;
}

/* The core does not say whether a mapping of a file that it has left out was a shared one. */
static int open_omitted_files(struct core_dump *core)
{
	int err = 0;

	for (size_t i = 0; !err && i < core->segment_count; i++) {
		const struct core_segment *segment = &core->segments[i];
		struct address_range part = {
			segment->path_offset, segment->path_offset + (segment->end - segment->start)
		};

		if (segment->path && !segment->dumped && !segment->binary && !segment->is_deleted &&
		    (segment->flags & PF_W || segment->has_no_header) &&
		    !(core->image->regions[i].traits & REGION_REQUESTS))
			err = shared_files_add(&core->image->shared_files,
					       core_open_named(segment->path), part,
					       !segment->has_no_header);
	}
	return err;
}

int core_omissions_find(struct core_dump *core)
{
	static bool (*const checks[])(struct core_dump * core, struct error * missing) = {
		is_truncated, lacks_stacks, lacks_files, lacks_mappings, lacks_unlisted_mapping,
	};
	struct core_facts *facts = core->facts;

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (checks[i](core, &facts->missing))
			break;
	}
	return open_omitted_files(core);
}
