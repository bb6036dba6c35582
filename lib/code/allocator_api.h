/* The functions that allocators offer, and what their arguments mean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "code_file.h"

#define HEAP_ARGUMENTS 4

enum heap_action {
	HEAP_ALLOCATES, /* returns a block, in place of `old` if it has one */
	HEAP_STORES, /* puts the block where its first argument points, and returns 0 */
	HEAP_RESIZES, /* grows `old` in place, and returns the size that it has reached */
	HEAP_FREES,
	HEAP_NEWS, /* may throw, and may or may not call malloc() */
	HEAP_DELETES,
	HEAP_MAPS,
	HEAP_REMAPS,
	HEAP_UNMAPS,
};

struct heap_function {
	const char *name; /* without any prefix */
	enum heap_action action;
	uint8_t size, count, old, alignment; /* which argument, from 1; or 0 */
	const char *label; /* if it is not the name */
};

/* Ends with one that has no name. Of two names for one address, the earlier is reported. */
extern const struct heap_function heap_functions[];

struct heap_symbol {
	const struct heap_function *function; /* NULL if the name is none of them */
	const char *allocator; /* if the name identifies it; or NULL */
};

struct heap_symbol heap_symbol_of(const char *name);
/* Whether a stripped file has an allocator, which loses its symbols but keeps its messages. */
bool heap_is_hidden_in(const struct code_file *file);

/* A mask of the arguments that matter. */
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

static inline const char *heap_function_label(const struct heap_function *function)
{
	return function->label ? function->label : function->name;
}
