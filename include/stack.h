/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The stack table: interned frames, stacks and thread names, each with a dense id.
 *
 * What the table hands out never moves, so equal things are equal pointers. It lives as long as the
 * table, but for the stacks that a sweep frees. One thread interns. Names are looked up late, by
 * stack_name(), on one thread at a time, which may be another: interning never reads what naming
 * writes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "space.h"

#define STACK_MAX_DEPTH 4096
#define JIT_MODULE_PATH "[jit]" /* the module of code that no file holds */

struct frame;
struct stack_table;

/* A file of code: a program, a library, the kernel or one of its modules. */
struct module {
	const char *path; /* as users know it: "/usr/lib/libc.so.6", "[kernel.kallsyms]" */
	const char *build_id; /* in hex, or NULL */
	/*
	 * Fills in a frame's names, which must live as long as the module; NULL if it has none. It
	 * may clear frame->named, to be asked again by a later report.
	 */
	void (*name_frame)(struct module *module, struct frame *frame);
	/* A library's other names, which suppressions match. Each is NULL if unknown. */
	const char *soname;
	const char *loaded_as; /* the path that the loader opened, if it differs from `path` */
};

/* A place in the source. */
struct line {
	const char *function; /* demangled, or NULL */
	const char *file; /* or NULL */
	uint32_t number; /* or 0 */
	bool wrapper; /* the function takes a size and returns void *, as malloc() does */
	/*
	 * The function's name in valgrind's suppressions: its shortest symbol, mangled and with its
	 * version; of an inlined call, its bare name in the source. NULL if that is `function`.
	 */
	const char *symbol;
	const char *aliases; /* its other names, demangled and joined by newlines; or NULL */
};

struct frame {
	struct module *module; /* or NULL */
	uint64_t offset; /* within the module, so the same in every run */
	uint64_t address; /* where it was first seen, or 0 */
	uint32_t id;

	/* The rest is valid after stack_name(). */
	bool named;
	uint32_t line_count; /* 0 if nothing is known */
	const struct line *lines; /* inlined calls, innermost first, then the real function */
	uint64_t displacement; /* from the start of the real function */
};

/* Recordings hold these numbers: add new ones at the end. */
enum stack_detail {
	STACK_FULL,
	STACK_SITE_ONLY, /* no stack was taken: one frame names the call site, or the event */
	STACK_ADAPTIVE, /* as STACK_SITE_ONLY, since --stacks adaptive had switched stacks off */
	STACK_OVERFLOW, /* stands for every stack that no longer fitted in memory */
	STACK_UNTRACED, /* a scan found objects that had no event: one frame names their cache */
	STACK_DETAILS
};

struct stack {
	struct frame *const *frames; /* innermost first */
	struct frame *site; /* the allocator's caller, where the source tells; or NULL */
	uint32_t depth;
	uint32_t id;
	enum space_kind space;
	enum stack_detail detail;
	const char *cache; /* the slab cache, where it is known; or NULL. Interning copies it */
	bool reclaimable; /* the kernel can reclaim that cache's objects */
};

/* The name of a thread. Ids start at 1. */
struct comm {
	uint32_t id;
	char name[];
};

/* A frame as a file spells it out. Any part may be missing. */
struct frame_text {
	const char *module;
	const char *build_id;
	uint64_t offset;
	uint64_t address;
	uint64_t displacement;
	const struct line *lines;
	uint32_t line_count;
	uint32_t instance; /* tells apart modules of one path and build id */
	const char *soname, *loaded_as;
};

/* Past max_memory bytes (0: no limit), every new stack is its space's STACK_OVERFLOW stack. */
struct stack_table *stack_table_new(size_t max_memory);
void stack_table_free(struct stack_table *table);
size_t stack_table_memory(const struct stack_table *table);
/*
 * Returns the limit, or SIZE_MAX if there is none. The table does not refuse frames past it, so a
 * reader must stop making new ones by itself.
 */
size_t stack_table_limit(const struct stack_table *table);

/* Each of these returns NULL only when memory runs out. */

/* Returns a frame that is named later. The module must outlive every use of the frame. */
struct frame *stack_table_frame(struct stack_table *table, struct module *module, uint64_t offset,
				uint64_t address);
/*
 * Returns a frame that comes with its names, which are copied. Its address is no part of its
 * identity, unless nothing else tells it from other frames.
 */
struct frame *stack_table_import(struct stack_table *table, const struct frame_text *text);
/* Returns an imported frame that is nothing but a function's name. */
struct frame *stack_table_label(struct stack_table *table, const char *name);
/* Interns a copy of the model, whose id is ignored. */
const struct stack *stack_table_intern(struct stack_table *table, const struct stack *model);
/* These return the STACK_OVERFLOW stack of a space, and its one frame. */
const struct stack *stack_table_overflow(struct stack_table *table, enum space_kind space);
struct frame *stack_table_overflow_frame(struct stack_table *table);
const struct comm *stack_table_comm(struct stack_table *table, const char *name);
/* Interns length bytes, and ends them with a NUL. */
const char *stack_table_string(struct stack_table *table, const char *text, size_t length);

/*
 * Looks in a cache of recent stacks, whose key is a source's hash of all that made the stack.
 * Returns NULL on a miss.
 */
const struct stack *stack_table_recall(const struct stack_table *table, uint64_t hash);
/* Puts `stack` into that cache, and returns it. It may be NULL. */
const struct stack *stack_table_remember(struct stack_table *table, uint64_t hash,
					 const struct stack *stack);

/* Only the thread that interns may call these. An id that was never given out gives NULL. */
const struct stack *stack_table_find(const struct stack_table *table, uint32_t id);
const struct comm *stack_table_find_comm(const struct stack_table *table, uint32_t id);

size_t stack_table_count(const struct stack_table *table);
/* Frees each stack for which the test holds. Later stacks get their ids. The test may not intern.
 */
void stack_table_sweep(struct stack_table *table,
		       bool (*is_released)(void *context, const struct stack *stack),
		       void *context);
/* Visits the frames that are named late. A result other than 0 ends the walk, and is returned. */
int stack_table_visit_frames(const struct stack_table *table,
			     int (*visit)(void *context, struct frame *frame), void *context);

/* Looks up the names of those frames that have not been named yet. */
void stack_name(const struct stack *stack);

/* Returns the function whose code the frame lies in, or NULL. */
static inline const char *frame_function(const struct frame *frame)
{
	return frame->line_count ? frame->lines[frame->line_count - 1].function : NULL;
}
