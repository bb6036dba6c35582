// SPDX-License-Identifier: GPL-2.0
/*
 * The scan opens files for itself, so that it shares no handle with the thread that names frames.
 */
#include "process_files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proc/maps_file.h"
#include "symbols/file_release.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/str.h"

#define TIDY_PERIOD (2 * SECOND)

int file_cache_init(struct file_cache *cache, const char *const *debug_dirs, size_t debug_dir_count)
{
	*cache = (struct file_cache){ dsos_new(debug_dirs, debug_dir_count, NULL) };
	return cache->dsos ? 0 : -ENOMEM;
}

static void free_file(void *item)
{
	struct loaded_file *file = item;

	data_symbols_close(file->symbols);
	free(file->exit_code.functions.ranges);
	free(file->wait_code.functions.ranges);
	free(file->rust_globals.ranges);
	free(file->rust_thread_locals.ranges);
	free(file);
}

void file_cache_release(struct file_cache *cache)
{
	hashmap_clear(&cache->by_module, free_file);
	dsos_free(cache->dsos);
}

void file_cache_tidy(struct file_cache *cache, uint64_t now)
{
	const struct debug_places *places = dsos_places(cache->dsos);
	struct file_cache empty;

	if (now < cache->tidied + TIDY_PERIOD)
		return;
	if (dsos_have_stale_files(cache->dsos, now) &&
	    !file_cache_init(&empty, places->dirs, places->dir_count)) {
		file_cache_release(cache);
		*cache = empty;
	}
	cache->tidied = now;
}

static void widen(struct address_range *range, const GElf_Phdr *segment)
{
	range->start = range->end ? MIN(range->start, segment->p_vaddr) : segment->p_vaddr;
	range->end = MAX(range->end, segment->p_vaddr + segment->p_memsz);
}

static void read_segments(struct loaded_file *file)
{
	struct address_range relro = { 0 };
	GElf_Phdr segment;

	ELF_FOREACH_SEGMENT(segment, file->code) {
		if (segment.p_type == PT_LOAD)
			widen(&file->image, &segment);
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_W)
			widen(&file->data, &segment);
		if (segment.p_type == PT_GNU_RELRO)
			widen(&relro, &segment);
		if (segment.p_type == PT_TLS)
			file->tls_size = segment.p_memsz + segment.p_align;
	}
	if (range_holds(relro, file->data.start))
		file->data.start = MIN(relro.end, file->data.end);
}

/* A file that cannot be read has an empty image. Returns NULL if memory runs out. */
static struct loaded_file *open_file(struct file_cache *cache, const struct mapped_code *code)
{
	struct loaded_file *file =
		hashmap_obtain(&cache->by_module, (uintptr_t)code->module, sizeof(*file));

	if (!file || file->module)
		return file;
	file->module = code->module;
	file->role = file_role_of(code->module->path);
	file->is_libpthread = file_has_traits(code->module->path, FILE_IS_LIBPTHREAD);
	file->code = code->file;
	read_segments(file);
	return file;
}

struct file_search {
	struct process_files *files;
	struct file_cache *cache;
	struct mappings *mappings;
	bool all;
	char program[PATH_MAX];
	bool has_program;
	struct hashmap headers; /* the addresses at which the start of a file is mapped */
};

/*
 * A piece of a file's code may be mapped a second time, as V8 and the inject engine do. Taken for
 * the whole file, it would hide its neighbours. A program may have moved its start to large pages.
 */
static bool is_loaded(const struct file_search *search, const struct process_file *in)
{
	uint64_t start = (in->bias + in->file->image.start) & -(uint64_t)getpagesize();

	return (in->is_program && !search->has_program) || hashmap_get(&search->headers, start);
}

static int add_mapping(void *context, const struct mapping *mapping, const char *access)
{
	struct file_search *search = context;
	struct process_files *files = search->files;
	bool is_program = !strcmp(mapping->path, search->program);
	struct process_file found;
	struct mapped_code code;

	if (mapping->path[0] == '/' && !mapping->file_offset &&
	    hashmap_put(&search->headers, mapping->start, search))
		return -ENOMEM;
	if (!strchr(access, 'x') || mapping->path[0] != '/' ||
	    process_files_at(files, mapping->start) ||
	    !(search->all || is_program || file_role_of(mapping->path) != FILE_OF_USER))
		return 0;
	if (mappings_add(search->mappings, mapping))
		return -ENOMEM;
	if (!mappings_code(search->mappings, mapping->start, &code))
		return 0;
	found = (struct process_file){ open_file(search->cache, &code), code.bias, is_program };
	if (!found.file)
		return -ENOMEM;
	if (!is_loaded(search, &found))
		return 0;
	search->has_program |= is_program;
	return ARRAY_PUSH(files->files, files->count, files->capacity, found);
}

int process_files_load(struct process_files *files, struct file_cache *cache, pid_t tid, bool all)
{
	struct file_search search = { files, cache, mappings_new(cache->dsos, tid), all };
	char link[32];
	int err;

	if (!search.mappings)
		return -ENOMEM;
	files->count = 0;
	snprintf(link, sizeof(link), "/proc/%d/exe", tid);
	if (readlink(link, search.program, sizeof(search.program) - 1) < 0)
		err = error_from_errno();
	else
		err = maps_file_visit(tid, add_mapping, &search);
	mappings_free(search.mappings);
	hashmap_clear(&search.headers, NULL);
	return err;
}

int process_files_add(struct process_files *files, struct file_cache *cache,
		      const struct mapped_code *code)
{
	struct process_file found = { open_file(cache, code), code->bias };

	return found.file ? ARRAY_PUSH(files->files, files->count, files->capacity, found) :
			    -ENOMEM;
}

void process_files_release(struct process_files *files)
{
	free(files->files);
	*files = (struct process_files){ 0 };
}

const struct process_file *process_files_at(const struct process_files *files, uint64_t address)
{
	for (size_t i = 0; i < files->count; i++) {
		if (range_holds(files->files[i].file->image, address - files->files[i].bias))
			return &files->files[i];
	}
	return NULL;
}

int process_files_ranges(const struct process_files *files, struct range_list *list)
{
	int err = 0;

	for (size_t i = 0; !err && i < files->count; i++) {
		const struct process_file *in = &files->files[i];

		if (in->file->image.end)
			err = range_list_add(list, in->bias + in->file->image.start,
					     in->bias + in->file->image.end);
	}
	return err;
}

/*
 * The variables lie below the thread pointer on x86-64, and above it and two reserved words on
 * arm64.
 */
struct address_range process_files_thread_locals(const struct process_files *files,
						 uint64_t thread_pointer)
{
	uint64_t size = 2 * sizeof(uint64_t);

	for (size_t i = 0; i < files->count; i++)
		size += roundup(files->files[i].file->tls_size, sizeof(uint64_t));
	if (arch_native() == &arch_x86_64)
		return (struct address_range){ thread_pointer - MIN(size, thread_pointer),
					       thread_pointer };
	return (struct address_range){ thread_pointer, thread_pointer + size };
}

bool process_file_imports(const struct process_file *in, const char *name)
{
	const struct elf_file *file = in->file->code;
	struct elf_symbol symbols = elf_file_symbols(file, SHT_DYNSYM);
	GElf_Sym symbol;

	for (int i = 1; gelf_getsym(symbols.table, i, &symbol); i++) {
		if (symbol.st_shndx == SHN_UNDEF &&
		    str_equal(elf_strptr(file->elf, symbols.strings, symbol.st_name), name))
			return true;
	}
	return false;
}

bool process_file_has_libc(const struct process_file *in)
{
	return in->file->role == FILE_LIBC || in->file->is_libpthread ||
	       (in->is_program && !in->file->code->interpreted);
}

uint64_t process_files_libc_global(const struct process_files *files, const char *name)
{
	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		const struct data_symbols *symbols =
			process_file_has_libc(in) ? loaded_file_symbols(in->file) : NULL;
		const struct data_symbol *symbol =
			symbols ? data_symbols_find(symbols, name) : NULL;

		if (symbol)
			return in->bias + symbol->start;
	}
	return 0;
}

struct data_symbols *loaded_file_symbols(struct loaded_file *file)
{
	if (!file->symbols)
		file->symbols = data_symbols_open(file->module, file->role == FILE_OF_USER ||
									file->is_libpthread);
	return file->symbols;
}

bool loaded_file_constant(struct loaded_file *file, const char *name, void *value, size_t size)
{
	const struct data_symbols *symbols = loaded_file_symbols(file);
	const struct data_symbol *symbol = symbols ? data_symbols_find(symbols, name) : NULL;

	return symbol && symbol->end - symbol->start == size &&
	       elf_file_read(file->code, symbol->start, value, size);
}
