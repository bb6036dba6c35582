// SPDX-License-Identifier: GPL-2.0
/* Finds the globals and the threads of an image, and what to call them. */
#include "named_roots.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "symbols/demangle.h"
#include "util/base.h"
#include "util/str.h"

/* This is no less than glibc's struct pthread, which has the values of pthread_setspecific(). */
#define DESCRIPTOR_SIZE 2432

static const char *name_symbol(const struct named_roots *roots, const struct process_file *in,
			       const struct data_symbol *symbol, const char *members)
{
	char *readable = demangle(symbol->name);
	const char *name = readable ?: symbol->name, *text;
	/* Compilers add suffixes, as in "cache.0" and "names[abi:cxx11]". */
	size_t length = readable ? strlen(name) : strcspn(name, ".");
	const char *tag = strrchr(name, '[');

	if (str_starts_with(tag, "[abi:") && strchr(tag, ']') == name + length - 1)
		length = (size_t)(tag - name);
	text = text_set_printf(roots->texts, "%.*s%s (%s)", (int)MIN(length, MAX_SET_TEXT / 2),
			       name, members, basename(in->file->module->path));
	free(readable);
	return text;
}

const char *named_roots_global(const struct named_roots *roots, uint64_t address, uint64_t *end)
{
	const struct process_file *in = process_files_at(&roots->image->files, address);
	const struct data_symbols *symbols = in ? loaded_file_symbols(in->file) : NULL;
	const struct data_symbol *symbol;

	if (!symbols)
		return NULL;
	symbol = data_symbols_at(symbols, address - in->bias, end);
	*end = MIN(*end, in->file->data.end) + in->bias;
	return symbol ? name_symbol(roots, in, symbol, "") :
			text_set_printf(roots->texts, UNNAMED_GLOBALS_HOLDER " (%s)",
					basename(in->file->module->path));
}

const char *named_roots_member(const struct named_roots *roots, uint64_t address)
{
	const struct process_file *in = process_files_at(&roots->image->files, address);
	struct data_symbols *symbols = in ? loaded_file_symbols(in->file) : NULL;
	const struct data_symbol *symbol;
	char members[MAX_SET_TEXT / 4];
	uint64_t end;

	if (!symbols)
		return NULL;
	symbol = data_symbols_at(symbols, address - in->bias, &end);
	if (!symbol)
		return text_set_printf(roots->texts, UNNAMED_GLOBAL_HOLDER "0x%" PRIx64 " (%s)",
				       address - in->bias, basename(in->file->module->path));
	if (in->file->role != FILE_OF_USER)
		return NULL;
	data_symbols_members(symbols, symbol, address - in->bias, members, sizeof(members));
	return name_symbol(roots, in, symbol, members);
}

/* The storage lies on one side of the thread pointer, and the descriptor on the other. */
static struct address_range storage_of(const struct named_roots *roots,
				       const struct thread_regs *thread)
{
	uint64_t pointer = thread->thread_pointer, tls_size = 0;
	const struct region *region = memory_image_region(roots->image, pointer);
	bool is_below = arch_native() == &arch_x86_64;

	if (!region)
		return (struct address_range){ 0 };
	for (size_t i = 0; i < roots->image->files.count; i++)
		tls_size += roots->image->files.files[i].file->tls_size;
	return (struct address_range){
		pointer - MIN(is_below ? tls_size : DESCRIPTOR_SIZE, pointer - region->start),
		pointer + MIN(is_below ? DESCRIPTOR_SIZE : tls_size, region->end - pointer),
	};
}

/* Empty if the thread runs on a stack of the program's own making. */
static struct address_range stack_of(const struct named_roots *roots,
				     const struct thread_regs *thread)
{
	const struct region *region = memory_image_region(roots->image, thread->stack_pointer);
	uint64_t start = thread->stack_pointer - RED_ZONE;

	if (region && region->traits & REGION_STACK)
		return (struct address_range){ start, region->end };
	if (region && region_holds(region, thread->thread_pointer) &&
	    !(region->traits & (REGION_BREAK | REGION_UNRESERVED)))
		return (struct address_range){ start, storage_of(roots, thread).start };
	return (struct address_range){ 0 };
}

int named_roots_list(const struct named_roots *roots, struct range_list *list)
{
	const struct memory_image *image = roots->image;
	int err = process_files_ranges(&image->files, list);

	for (size_t i = 0; !err && i < image->thread_count; i++) {
		struct address_range stack = stack_of(roots, &image->threads[i].regs);
		struct address_range storage = storage_of(roots, &image->threads[i].regs);

		err = range_list_add(list, stack.start, stack.end);
		if (!err)
			err = range_list_add(list, storage.start, storage.end);
	}
	return err;
}

static void add_root(struct holders *holders, struct address_range range, const char *name)
{
	holders_add_root(holders, range.start, range.end, name);
}

static void add_globals(const struct named_roots *roots, struct holders *holders, bool of_user)
{
	const struct process_files *files = &roots->image->files;

	for (size_t i = 0; i < files->count; i++) {
		if ((files->files[i].file->role == FILE_OF_USER) == of_user)
			add_root(holders, process_file_globals(&files->files[i]), NULL);
	}
}

static void add_round_numbers(const struct named_roots *roots, struct holders *holders)
{
	const struct process_files *files = &roots->image->files;

	for (size_t i = 0; i < files->count; i++) {
		struct address_range globals = process_file_globals(&files->files[i]);

		holders_add_round_numbers(holders, globals.start, globals.end);
	}
}

static void add_thread_locals(const struct named_roots *roots, struct holders *holders)
{
	for (size_t i = 0; i < roots->image->thread_count; i++)
		add_root(holders, storage_of(roots, &roots->image->threads[i].regs),
			 "thread-local storage");
}

static void add_threads(const struct named_roots *roots, struct holders *holders)
{
	const struct memory_image *image = roots->image;

	for (size_t i = 0; i < image->thread_count; i++) {
		const struct thread_regs *thread = &image->threads[i].regs;
		const char *name = text_set_printf(roots->texts, THREAD_STACK_HOLDER "%d",
						   image->threads[i].tid);

		add_root(holders, stack_of(roots, thread), name);
		holders_add_bytes(holders, thread->bytes, thread->general_size, name);
	}
}

bool named_roots_search(const struct named_roots *roots, struct holders *holders)
{
	const struct memory_image *image = roots->image;

	add_globals(roots, holders, true);
	if (!holders_search(holders))
		return false;
	add_thread_locals(roots, holders);
	/* A stale word on a stack would take most of a list that a variable holds. */
	holders_follow_lists(holders);
	add_threads(roots, holders);
	if (!holders_search(holders))
		return false;
	add_globals(roots, holders, false);
	holders_add_bytes(holders, image->words, image->word_count * sizeof(*image->words),
			  "an epoll set or a timer");
	if (!holders_search(holders))
		return false;
	add_round_numbers(roots, holders);
	return holders_search(holders);
}
