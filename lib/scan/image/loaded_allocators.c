// SPDX-License-Identifier: GPL-2.0
/* An allocator may be a library or linked in, and may have lost its symbols. */
#include "loaded_allocators.h"

#include "allocators/allocator_api.h"
#include "util/base.h"
#include "util/str.h"

static int names_allocator(void *context, const char *name, const struct code_function *code UNUSED)
{
	return str_equal(heap_symbol_of(name).allocator, context);
}

static const char *find_allocator(struct elf_file *code)
{
	static const char *const names[] = { "jemalloc", "mimalloc" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (elf_file_visit_functions(code, NULL, NULL, -1, names_allocator,
					     (void *)names[i]) > 0)
			return names[i];
	}
	return heap_is_hidden_in(code);
}

const char *loaded_file_allocator(struct loaded_file *file)
{
	if (!file->image.end || (file->role != FILE_OF_USER && file->role != FILE_ALLOCATOR))
		return NULL;
	if (!file->allocator_is_known)
		file->allocator = find_allocator(file->code);
	file->allocator_is_known = true;
	return file->allocator;
}

bool allocator_is_loaded(const struct process_files *files, const char *allocator)
{
	for (size_t i = 0; i < files->count; i++) {
		if (str_equal(loaded_file_allocator(files->files[i].file), allocator))
			return true;
	}
	return false;
}
