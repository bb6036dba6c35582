// SPDX-License-Identifier: GPL-2.0
/*
 * Every allocator in a process counts, whichever the loader has bound its calls to: an entry that
 * is never reached costs nothing, and a program may well use two.
 */
#include "allocator_search.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abi/known_files.h"
#include "code/probe_points.h"
#include "proc/maps_file.h"
#include "proc/proc.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

#define MAX_FAMILIES 8

struct found_symbol {
	struct heap_symbol symbol;
	struct code_function code;
};

struct symbol_search {
	const struct allocator_search *options;
	struct elf_file *file;
	struct allocator_file *found;
	struct found_symbol *symbols;
	size_t symbol_count, symbol_capacity;
	struct {
		const char *malloc_name;
		uint64_t address;
	} usable_sizes[MAX_FAMILIES];
	size_t usable_size_count;
	bool is_program, allocates, frees;
};

static bool is_libc(const char *allocator)
{
	return str_equal(allocator, "glibc") || str_equal(allocator, "musl");
}

bool allocator_has_own_operators(const struct allocator_file *found)
{
	return found->allocator && !is_libc(found->allocator);
}

static int add_entry(struct allocator_file *found, const struct heap_function *function,
		     struct code_function code, uint64_t usable_size)
{
	struct allocator_entry *entry = found->entries;

	while (entry < found->entries + found->entry_count && entry->code.address != code.address)
		entry++;
	if (entry == found->entries + found->entry_count) {
		entry = ARRAY_APPEND(found->entries, found->entry_count, found->entry_capacity);
		if (!entry)
			return -ENOMEM;
		*entry = (struct allocator_entry){ function, code };
	}
	entry->function = MIN(entry->function, function);
	entry->usable_size = entry->usable_size ?: usable_size;
	entry->may_throw |= function->action == HEAP_NEWS;
	return 0;
}

static int add_choices(struct symbol_search *search, const struct heap_function *function,
		       const struct code_function *resolver)
{
	struct probe_points choices;
	int err = 0;

	if (!probe_points_find_choices(search->file, resolver, &choices)) {
		search->found->flaw = "chooses its allocator through an ifunc that we cannot read";
		return 0;
	}
	for (size_t i = 0; i < choices.count && !err; i++)
		err = add_entry(search->found, function,
				(struct code_function){ choices.addresses[i] }, 0);
	return err;
}

static int take_symbol(void *context, const char *name, const struct code_function *code)
{
	struct heap_symbol symbol = heap_symbol_of(name);
	struct symbol_search *search = context;
	const struct allocator_search *options = search->options;
	int err = options->also ? options->also(options->context, name, code) : 0;
	const char *family = code->indirect ? NULL : heap_usable_size_family(name);

	if (family && search->usable_size_count < MAX_FAMILIES) {
		search->usable_sizes[search->usable_size_count].malloc_name = family;
		search->usable_sizes[search->usable_size_count++].address = code->address;
	}
	/* glibc's loader has a malloc() for its own start-up, which frees nothing. */
	if (err || search->found->is_loader || (!symbol.function && !symbol.allocator))
		return err;
	return ARRAY_PUSH(search->symbols, search->symbol_count, search->symbol_capacity,
			  (struct found_symbol){ symbol, *code });
}

/* A lone reallocarray() or tc_new() only shares a name with an allocator's. */
static bool has_family(const struct symbol_search *search, const char *malloc_name)
{
	for (size_t i = 0; i < search->symbol_count; i++) {
		const struct heap_symbol *symbol = &search->symbols[i].symbol;

		if (symbol->function && !strcmp(symbol->malloc_name, malloc_name) &&
		    (symbol->function == &heap_functions[HEAP_MALLOC] ||
		     !strcmp(symbol->function->name, "mallocx")))
			return true;
	}
	return false;
}

static void name_allocator(struct symbol_search *search)
{
	struct allocator_file *found = search->found;

	for (size_t i = 0; i < search->symbol_count; i++) {
		const struct heap_symbol *symbol = &search->symbols[i].symbol;

		found->has_libc |= is_libc(symbol->allocator);
		if (!has_family(search, symbol->malloc_name))
			continue;
		search->allocates = true;
		search->frees |= symbol->function && symbol->function->action == HEAP_FREES;
		if (symbol->allocator && (!found->allocator || is_libc(found->allocator)))
			found->allocator = symbol->allocator;
	}
}

static bool is_needed(const struct symbol_search *search, const struct heap_symbol *symbol)
{
	const struct heap_function *function = symbol->function;

	if (!function)
		return false;
	if (heap_function_maps(function))
		return search->options->wants_mmap && search->allocates;
	/* The C++ runtime has operators, and no malloc(). */
	if (*function->name == '_' &&
	    (function->action == HEAP_NEWS || function->action == HEAP_DELETES))
		return function->action == HEAP_NEWS || allocator_has_own_operators(search->found);
	return has_family(search, symbol->malloc_name) &&
	       (function->action != HEAP_COPIES || allocator_has_own_operators(search->found));
}

/* A static program may have two allocators, and an operator new that takes from neither. */
static uint64_t usable_size_for(const struct symbol_search *search,
				const struct heap_symbol *symbol)
{
	if (search->is_program && str_starts_with(symbol->function->name, "_Z"))
		return 0;
	for (size_t i = 0; i < search->usable_size_count; i++) {
		if (!strcmp(search->usable_sizes[i].malloc_name, symbol->malloc_name))
			return search->usable_sizes[i].address;
	}
	return 0;
}

static int add_entries(struct symbol_search *search)
{
	int err = 0;

	for (size_t i = 0; i < search->symbol_count && !err; i++) {
		const struct found_symbol *each = &search->symbols[i];

		if (!is_needed(search, &each->symbol))
			continue;
		if (each->code.indirect)
			err = add_choices(search, each->symbol.function, &each->code);
		else
			err = add_entry(search->found, each->symbol.function, each->code,
					usable_size_for(search, &each->symbol));
	}
	return err;
}

static void judge(struct symbol_search *search)
{
	struct allocator_file *found = search->found;
	const char *hidden;

	name_allocator(search);
	found->is_unnamed = search->allocates && !found->allocator;
	/* Link-time optimisation can leave no copy of a function that it has inlined. */
	found->hides_frees = allocator_has_own_operators(found) && !search->frees;
	if (found->is_unnamed)
		found->allocator = "a malloc of its own";
	if (found->hides_frees)
		found->flaw = "has an allocator linked in, and no symbol for its free";
	hidden = search->is_program && !found->allocator ? heap_is_hidden_in(search->file) : NULL;
	found->dormant_until = hidden && !found->is_self_contained ? heap_first_mapping(hidden) : 0;
	if (hidden && !found->dormant_until)
		found->flaw = HIDDEN_ALLOCATOR;
}

int allocator_search(const struct allocator_search *options, struct elf_file *file,
		     struct allocator_file *found)
{
	const char *name = basename(options->path);
	struct symbol_search search = { options, file, found, .is_program = !strstr(name, ".so") };
	int root, err;

	*found = (struct allocator_file){ .is_loader = file_has_traits(
						  name, FILE_OF_GLIBC | FILE_IS_LOADER) };
	if (elf_file_init(file, options->fd, arch_native())) {
		found->is_foreign = file->machine != 0;
		if (found->is_foreign)
			found->flaw = "is built for another kind of processor than we are";
		return 0;
	}
	found->is_go = elf_file_is_go(file);
	found->is_self_contained = !file->interpreted && !found->is_loader;
	root = process_open(options->pid, "root", O_PATH | O_DIRECTORY);
	err = elf_file_visit_functions(file, search.is_program ? options->places : NULL,
				       options->path, root, take_symbol, &search);
	close_if_open(root);
	judge(&search);
	if (!err)
		err = add_entries(&search);
	free(search.symbols);
	return err;
}

/* An allocator that can be dormant aligns its mappings to their size, as few others do. */
static int is_segment(void *context, const struct mapping *mapping, const char *access)
{
	uint64_t size = *(const uint64_t *)context;

	return !*mapping->path && access[1] == 'w' && mapping->start % size == 0 &&
	       mapping->end - mapping->start >= size;
}

bool allocator_may_be_awake(const struct allocator_file *found, pid_t pid)
{
	uint64_t size = found->dormant_until;

	return size && maps_file_visit(pid, is_segment, &size) > 0;
}

static const char *why_no_allocator(const struct allocator_file *program)
{
	return program->is_go ? "is a Go program, whose heap does not come from malloc" :
				"is statically linked, and has no symbol for malloc";
}

const char *allocator_program_flaw(const struct allocator_file *program)
{
	if (program->flaw || !program->is_self_contained || program->allocator)
		return program->flaw;
	return why_no_allocator(program);
}

const char *allocator_advice(const struct allocator_file *program)
{
	if (program->is_foreign)
		return "  trace a build of it for this processor";
	return program->is_go ? "  Go's own profiler, runtime/pprof, sees that heap" :
				SYMBOLS_ADVICE;
}

int allocator_refuse(const struct allocator_file *program, const char *path, struct error *error)
{
	return error_set(error, -ENOEXEC, "cannot trace %s: it %s\n%s", path,
			 program->flaw ?: why_no_allocator(program), allocator_advice(program));
}

void allocator_log(const struct allocator_file *found, const char *path, const struct log *notes,
		   const struct log *warnings)
{
	if (found->allocator)
		log_printf(notes, "found %s in %s", found->allocator, path);
	if (found->is_go)
		log_printf(warnings,
			   "%s is a Go program: only what it has from C's malloc is traced", path);
}
