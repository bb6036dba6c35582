/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Describes the functions that allocators offer, and what their arguments mean. Every engine works
 * from this table: a function is traced by adding a row. It is linked into the agent too, so it
 * allocates nothing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * A row can name this many arguments. No function has more than six, and all are passed in
 * registers.
 */
#define HEAP_ARGUMENTS 4

struct elf_file;

enum heap_action {
	HEAP_ALLOCATES, /* returns a block, in place of `old` if it has one */
	HEAP_STORES, /* puts the block where its first argument points, and returns 0 */
	HEAP_RESIZES, /* grows `old` in place, and returns the size that it has reached */
	HEAP_COPIES, /* returns a new string. libc's own call malloc(), and need no tracing */
	HEAP_FREES,
	HEAP_DESTROYS, /* frees a whole heap, with no call for each block */
	HEAP_NEWS, /* may throw, and may or may not call malloc() */
	HEAP_DELETES,
	HEAP_MAPS,
	HEAP_REMAPS,
	HEAP_UNMAPS,
};

struct heap_function {
	const char *name; /* without any prefix, unless it only exists with one */
	enum heap_action action;
	/*
	 * Each is the number of an argument, from 1, or is 0. With HEAP_STORES, `old` points to the
	 * old block's address.
	 */
	uint8_t size, count, old, alignment;
	uint8_t buffer; /* an argument that, unless it is NULL, is used in place of a new block */
	uint8_t character; /* if the block is a string, whose length gives the size: 1 or 2 bytes */
	bool always_frees; /* `old` is freed even if the call fails */
	const char *label; /* if it is not the name */
};

/* Code refers to these rows by name. Records in the agent's rings hold the index of any row. */
enum heap_row {
	HEAP_MALLOC,
	HEAP_CALLOC,
	HEAP_REALLOC,
	HEAP_REALLOCARRAY,
	HEAP_POSIX_MEMALIGN,
	HEAP_ALIGNED_ALLOC,
	HEAP_MEMALIGN,
	HEAP_VALLOC,
	HEAP_PVALLOC,
	HEAP_NEW,
	HEAP_NEW_ARRAY,
	HEAP_MMAP,
	HEAP_MREMAP,
	HEAP_MUNMAP,
};

/*
 * The table ends with a row that has no name. Of two names for one address, the earlier is
 * reported.
 */
extern const struct heap_function heap_functions[];
extern const unsigned int heap_function_count;

struct heap_symbol {
	const struct heap_function *function; /* NULL if the name is none of them */
	const char *allocator; /* if the name identifies it; or NULL */
	/*
	 * This names the malloc() of its family. A file that lacks that is no allocator, and only
	 * shares a name with one.
	 */
	const char *malloc_name;
};

struct heap_symbol heap_symbol_of(const char *name);
/*
 * Returns the name of the function that gives the usable size of the blocks of this malloc()'s
 * family.
 */
const char *heap_usable_size_name(const char *malloc_name);
/* Takes a name that heap_usable_size_name() gives, and returns that family's malloc(), or NULL. */
const char *heap_usable_size_family(const char *name);

/* Names the allocator in a file that has lost its symbols but kept its strings, or NULL. */
const char *heap_is_hidden_in(const struct elf_file *file);
/*
 * A program may hold an allocator that it never uses, as Python holds mimalloc. Returns how many
 * bytes an allocator maps in one piece before it hands anything out. Returns 0 if there is no such
 * sign.
 */
uint64_t heap_first_mapping(const char *allocator);

/* Returns a mask of the arguments that matter. */
unsigned int heap_function_arguments(const struct heap_function *function);

static inline bool heap_function_releases(const struct heap_function *function)
{
	return function->action == HEAP_FREES || function->action == HEAP_DELETES ||
	       function->action == HEAP_UNMAPS;
}

static inline bool heap_function_maps(const struct heap_function *function)
{
	return function->action >= HEAP_MAPS;
}

/* Returns the size that a call asks for, or SIZE_MAX if that overflows. Arguments count from 1. */
static inline size_t heap_function_size(const struct heap_function *function,
					const uint64_t *arguments)
{
	size_t size = arguments[function->size];

	if (function->count && __builtin_mul_overflow(size, arguments[function->count], &size))
		return SIZE_MAX;
	return size;
}

static inline const char *heap_function_label(const struct heap_function *function)
{
	return function->label ? function->label : function->name;
}
