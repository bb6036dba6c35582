// SPDX-License-Identifier: GPL-2.0
/*
 * Offsets come from the constants that glibc exports for debuggers, so they follow its releases.
 * What has no such constant is checked before it is used.
 */
#include "glibc_threads.h"

#include "thread_stacks.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define LIST_HEAD_SIZE (2 * WORD)
#define MAX_THREADS (1 << 20)
#define MAX_DESCRIPTOR_SIZE (16 * KIB)
/* This bit of `cancelhandling` says that the thread's routine and its destructors have run. */
#define EXITING_BIT 0x10

/*
 * These list the threads on stacks that glibc has made, the threads on the user's stacks, and the
 * stacks that are kept for reuse.
 */
struct thread_lists {
	uint64_t used, user, cache;
};

struct thread_walk {
	const struct process_files *files;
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
	thread.owns_stack = owns_stack;
	if (owns_stack)
		thread.stack = thread_stack_recorded(walk->memory, walk->files, thread.descriptor);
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

/* Both links of a list are pointers, even while it is being changed. */
static bool is_list(const struct memory *memory, uint64_t head)
{
	uint64_t next, previous, ignored;

	return head && memory_word(memory, head, &next) &&
	       memory_word(memory, head + WORD, &previous) && (next | previous) % WORD == 0 &&
	       memory_word(memory, next, &ignored) && memory_word(memory, previous, &ignored);
}

/* The lists have moved from libpthread to the loader: two in 2.33, and the cache in 2.34. */
static struct thread_lists find_lists(const struct process_files *files, struct loaded_file *libc)
{
	uint64_t loader = process_files_libc_global(files, "_rtld_global");
	struct thread_lists lists = { 0 };
	uint32_t used, user;

	if (loader && read_offset(libc, "_thread_db_rtld_global__dl_stack_used", &used) &&
	    read_offset(libc, "_thread_db_rtld_global__dl_stack_user", &user)) {
		lists.used = loader + used;
		lists.user = loader + user;
		if (libc->is_libpthread)
			lists.cache = process_files_libc_global(files, "stack_cache");
		else if (user == used + LIST_HEAD_SIZE) /* The three are declared in a row. */
			lists.cache = lists.user + LIST_HEAD_SIZE;
		return lists;
	}
	lists.used = process_files_libc_global(files, "_dl_stack_used");
	if (lists.used) {
		lists.user = process_files_libc_global(files, "_dl_stack_user");
		lists.cache = process_files_libc_global(files, "_dl_stack_cache");
	} else {
		lists.used = process_files_libc_global(files, "stack_used");
		lists.user = process_files_libc_global(files, "__stack_user");
	}
	if (!lists.cache)
		lists.cache = process_files_libc_global(files, "stack_cache");
	return lists;
}

bool glibc_threads_visit(const struct process_files *files, const struct memory *memory,
			 void (*visit)(void *context, const struct glibc_thread *thread),
			 void *context)
{
	struct thread_walk walk = { files, memory, visit, context };
	struct loaded_file *libc = NULL;
	struct thread_lists lists;

	for (size_t i = 0; !libc && i < files->count; i++) {
		if (process_file_has_libc(&files->files[i]) &&
		    read_layout(files->files[i].file, &walk))
			libc = files->files[i].file;
	}
	if (!libc)
		return false;
	lists = find_lists(files, libc);
	walk_list(&walk, lists.user, false, false);
	walk_list(&walk, lists.used, true, false);
	walk_list(&walk, lists.cache, true, true);
	return is_list(memory, lists.user) && is_list(memory, lists.used) &&
	       is_list(memory, lists.cache);
}
