/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the allocator in a file of code, for the engines that redirect its entries. */
#pragma once

#include <sys/types.h>

#include "allocator_api.h"
#include "elf/elf_file.h"
#include "error.h"

#define HIDDEN_ALLOCATOR "has an allocator linked in, and no symbols to find it by"
#define SYMBOLS_ADVICE "  give it its symbols back, or name their folder with --debug-dir"

/* Names that share an address share an entry. */
struct allocator_entry {
	const struct heap_function *function;
	struct code_function code;
	uint64_t usable_size; /* the address of the malloc_usable_size() for its blocks; or 0 */
	bool may_throw; /* one of its names is an operator new */
};

struct allocator_file {
	const char *allocator; /* "jemalloc", ...; NULL if the file has none */
	const char *flaw; /* why some of its allocations cannot be seen, as in "it ..."; or NULL */
	bool is_foreign, is_go, is_loader, is_self_contained;
	bool has_libc;
	bool is_unnamed; /* the allocator is none that we know */
	bool hides_frees;
	/* It has a stripped allocator, which is unused until it maps this much in one piece. */
	uint64_t dormant_until;
	struct allocator_entry *entries; /* the caller frees them */
	size_t entry_count, entry_capacity;
};

struct allocator_search {
	int fd;
	const char *path;
	pid_t pid; /* of a process that has the file mapped; or 0 */
	const struct debug_places *places;
	bool wants_mmap;
	code_function_visitor *also; /* optional: sees every function, in the same pass */
	void *context;
};

/*
 * Opens `file`, which the caller closes. A file that is no code for this processor has no entries.
 * Without an allocator, only the forms of operator new are kept. Fails only if memory runs out.
 */
int allocator_search(const struct allocator_search *options, struct elf_file *file,
		     struct allocator_file *found);

/* The C++ runtime's operators end in malloc() and free(). An allocator's own may not. */
bool allocator_has_own_operators(const struct allocator_file *found);

/* Tells whether a running process has a mapping that a dormant allocator may have made. */
bool allocator_may_be_awake(const struct allocator_file *found, pid_t pid);

/* Says what we miss if this file is a process's program, as in "it ...", or NULL. */
const char *allocator_program_flaw(const struct allocator_file *program);
const char *allocator_advice(const struct allocator_file *program);
/* Writes the error for a process in which no file has an allocator. */
int allocator_refuse(const struct allocator_file *program, const char *path, struct error *error);
/* Says what was found, and that a Go program has a heap of its own. */
void allocator_log(const struct allocator_file *found, const char *path, const struct log *notes,
		   const struct log *warnings);
