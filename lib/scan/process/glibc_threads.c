/*
 * Offsets come from the constants that glibc exports for debuggers, so they follow its releases.
 * What has no such constant is checked before it is used.
 */
#include "glibc_threads.h"

#include <unistd.h>

#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define LIST_HEAD_SIZE (2 * WORD)
#define MAX_THREADS (1 << 20)
#define MAX_DESCRIPTOR_SIZE (16 * KIB)
/* In `cancelhandling`: the thread's routine and its destructors have run. */
#define EXITING_BIT 0x10

struct thread_walk {
	const struct memory *memory;
	void (*visit)(void *context, const struct glibc_thread *thread);
	void *context;
	uint32_t size;
	uint32_t list, flags, dtv, routine; /* offsets in a descriptor */
};

static bool read_offset(struct loaded_file *libc, const char *name, uint32_t *offset)
{
	struct {
		uint32_t bits, count, offset;
	} field = { 0 };
	bool found = loaded_file_constant(libc, name, &field, sizeof(field));

	*offset = field.offset;
	return found;
}

static bool read_layout(struct loaded_file *libc, struct thread_walk *walk)
{
	return loaded_file_constant(libc, "_thread_db_sizeof_pthread", &walk->size,
				    sizeof(walk->size)) &&
	       walk->size <= MAX_DESCRIPTOR_SIZE &&
	       read_offset(libc, "_thread_db_pthread_list", &walk->list) &&
	       read_offset(libc, "_thread_db_pthread_cancelhandling", &walk->flags) &&
	       read_offset(libc, "_thread_db_pthread_dtvp", &walk->dtv) &&
	       read_offset(libc, "_thread_db_pthread_start_routine", &walk->routine);
}

/* The descriptor has the start and the size of the mapping that it lies in. */
static struct address_range find_stack(const struct memory *memory, struct address_range descriptor)
{
	uint64_t page = (uint64_t)getpagesize(), start, size;

	for (uint64_t at = descriptor.start; at + WORD < descriptor.end; at += WORD) {
		if (memory_word(memory, at, &start) && start && start % page == 0 &&
		    start < descriptor.start && memory_word(memory, at + WORD, &size) &&
		    size <= 1024 * GIB && start + size >= descriptor.end)
			return (struct address_range){ start, start + size };
	}
	return (struct address_range){ 0 };
}

static void visit_thread(const struct thread_walk *walk, uint64_t start, bool owns_stack,
			 bool is_cached)
{
	struct glibc_thread thread = {
		.descriptor = { start, start + walk->size },
		.dtv_field = start + walk->dtv,
		.argument_field = start + walk->routine + WORD,
	};
	uint64_t flags = 0;

	memory_word(walk->memory, start + walk->flags, &flags);
	if (is_cached)
		thread.state = GLIBC_THREAD_CACHED;
	else if (flags & EXITING_BIT)
		thread.state = GLIBC_THREAD_ENDED;
	if (owns_stack)
		thread.stack = find_stack(walk->memory, thread.descriptor);
	walk->visit(walk->context, &thread);
}

/* Stops where the links in both directions disagree, as they do while a list is being changed. */
static void walk_list(const struct thread_walk *walk, uint64_t head, bool owns_stacks,
		      bool is_cache)
{
	uint64_t previous = head, node, next, back;

	if (!head || !memory_word(walk->memory, head, &node))
		return;
	for (int i = 0; i < MAX_THREADS && node != head && node % WORD == 0; i++) {
		if (!memory_word(walk->memory, node, &next) ||
		    !memory_word(walk->memory, node + WORD, &back) || back != previous)
			return;
		visit_thread(walk, node - walk->list, owns_stacks, is_cache);
		previous = node;
		node = next;
	}
}

/* A static program has libc in it. */
static bool has_libc(const struct process_file *file)
{
	return file->file->role == FILE_LIBC ||
	       (file->is_program && !file->file->code.summary.interpreted);
}

/* Returns 0 if there is none. */
static uint64_t find_global(const struct process_files *files, const char *name)
{
	for (const struct process_file *in = files->files; in < files->files + files->count; in++) {
		const struct data_symbols *symbols =
			has_libc(in) ? loaded_file_symbols(in->file) : NULL;
		const struct data_symbol *symbol =
			symbols ? data_symbols_find(symbols, name) : NULL;

		if (symbol)
			return in->bias + symbol->start;
	}
	return 0;
}

void glibc_threads_visit(const struct process_files *files, const struct memory *memory,
			 void (*visit)(void *context, const struct glibc_thread *thread),
			 void *context)
{
	struct thread_walk walk = { memory, visit, context };
	struct loaded_file *libc = NULL;
	uint64_t loader, used, user, cache;
	uint32_t used_offset, user_offset;

	for (size_t i = 0; !libc && i < files->count; i++) {
		if (has_libc(&files->files[i]) && read_layout(files->files[i].file, &walk))
			libc = files->files[i].file;
	}
	if (!libc)
		return;
	loader = find_global(files, "_rtld_global");
	if (loader && read_offset(libc, "_thread_db_rtld_global__dl_stack_used", &used_offset) &&
	    read_offset(libc, "_thread_db_rtld_global__dl_stack_user", &user_offset)) {
		used = loader + used_offset;
		user = loader + user_offset;
		/* The three lists are declared in a row. */
		cache = user == used + LIST_HEAD_SIZE ? user + LIST_HEAD_SIZE : 0;
	} else {
		used = find_global(files, "_dl_stack_used");
		user = find_global(files, "_dl_stack_user");
		cache = find_global(files, "_dl_stack_cache");
	}
	walk_list(&walk, user, false, false);
	walk_list(&walk, used, true, false);
	walk_list(&walk, cache, true, true);
}
