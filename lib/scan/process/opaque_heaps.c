// SPDX-License-Identifier: GPL-2.0
/* Each library is known by its variables, and its settings by the environment at the start. */
#include "opaque_heaps.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "util/slurp.h"
#include "util/str.h"

/* The release of GLib 2 from which g_slice_alloc() is malloc(). */
#define GLIB_WITHOUT_SLICES 76

static bool is_set(const struct memory *memory, const struct process_file *in, const char *name)
{
	const struct data_symbol *symbol = data_symbols_find(in->file->symbols, name);
	uint64_t word;

	return symbol && memory_word(memory, in->bias + symbol->start, &word) && word;
}

/* A stripped library still exports the profiler's options. */
static bool has_profiler(const struct data_symbols *symbols)
{
	size_t count;
	const struct data_symbol *list = data_symbols_list(symbols, &count);

	for (size_t i = 0; i < count; i++) {
		if (strstr(list[i].name, "FLAGS_heap_profile_"))
			return true;
	}
	return false;
}

static bool environment_starts_profiler(struct memory_image *copy)
{
	static const char variable[] = "\0HEAPPROFILE=";
	const struct region *stack = memory_image_region(copy, copy->main_stack_end);
	struct memory memory = memory_image_memory(copy);
	uint64_t at = copy->main_stack_end;
	struct extent extent;

	while (stack && memory_next(&memory, &at, stack->end, &extent)) {
		const char *found = memmem(extent.bytes, extent.end - extent.start, variable,
					   sizeof(variable) - 1);

		if (found)
			return found[sizeof(variable) - 1];
	}
	return false;
}

const char *opaque_heaps_find_table(struct memory_image *copy, const struct process_files *files)
{
	struct memory memory = memory_image_memory(copy);
	bool asked = environment_starts_profiler(copy);

	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		if (!(in->is_program || in->file->role == FILE_ALLOCATOR) ||
		    !loaded_file_symbols(in->file))
			continue;
		if (is_set(&memory, in, "_ZN11MallocBlock10alloc_map_E"))
			return "tcmalloc's debug build points to every block, which hides any leak\n"
			       "  link or preload its ordinary build";
		if (is_set(&memory, in, "_ZL12heap_profile") ||
		    (asked && has_profiler(in->file->symbols)))
			return "tcmalloc's heap profiler points to every block, which hides any leak\n"
			       "  stop the profiler, or start the program without HEAPPROFILE";
	}
	return NULL;
}

/*
 * GLib takes a list of flags, in which "all" turns on those that are not named. With
 * "debug-blocks" it keeps a table that points to every object.
 */
static bool asks_for_malloc(char *flags)
{
	bool all = false, plain = false, table = false;

	for (const char *flag; (flag = strsep(&flags, ":;, \t"));) {
		all |= !strcasecmp(flag, "all");
		table |= !strcasecmp(flag, "debug-blocks") || !strcasecmp(flag, "debug_blocks");
		plain |= !strcasecmp(flag, "always-malloc") || !strcasecmp(flag, "always_malloc");
	}
	return all != plain && all == table;
}

/* GLib reads the variable as it is loaded, so a later setenv() is of no account. */
static bool has_slices_off(pid_t tid)
{
	static const char variable[] = "G_SLICE=";
	size_t size = 0;
	char *text = slurp(AT_FDCWD, &size, "/proc/%d/environ", tid), *entry = text;
	bool is_off;

	if (!text)
		return false;
	while (entry < text + size && !str_starts_with(entry, variable))
		entry += strlen(entry) + 1;
	is_off = entry < text + size && asks_for_malloc(entry + strlen(variable));
	free(text);
	return is_off;
}

const char *opaque_heaps_find_slices(const struct process_files *files, pid_t tid)
{
	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		uint32_t release;

		if ((in->is_program || strstr(basename(in->file->module->path), "libglib-2.0")) &&
		    loaded_file_constant(in->file, "glib_minor_version", &release,
					 sizeof(release)) &&
		    release < GLIB_WITHOUT_SLICES && !has_slices_off(tid))
			return "its GLib keeps objects in slabs of its own, which hides their leaks\n"
			       "  start it with G_SLICE=always-malloc, or use GLib 2.76 or later";
	}
	return NULL;
}
