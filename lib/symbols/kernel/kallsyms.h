/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Names kernel addresses, as of any moment of the run. A module keeps its names after it is
 * removed, and has the same frames however often, and wherever, it is loaded again.
 */
#pragma once

#include "error.h"
#include "stack.h"

struct dsos;
struct kallsyms;

struct kernel_symbol {
	const char *name;
	const char *module; /* NULL in the kernel itself */
	uint64_t address;
};

/* Where the kernel hides its addresses there are no names, and a note says so. */
int kallsyms_open(struct kallsyms **result, struct stack_table *stacks, struct dsos *dsos,
		  const struct log *notes);
void kallsyms_close(struct kallsyms *kallsyms);

/* Returns false if the address has no name. Any thread may ask. */
bool kallsyms_find(const struct kallsyms *kallsyms, uint64_t address, uint64_t time,
		   struct kernel_symbol *result);
/*
 * Tells whether the kernel or a module has a function whose name is these bytes, up to any ".".
 * This is slow.
 */
bool kallsyms_has_function(const struct kallsyms *kallsyms, const char *name, size_t length);
bool kallsyms_is_core(const struct kallsyms *kallsyms, uint64_t address);

/*
 * `returned_to` is false for the one frame that is no return address. Returns NULL if memory runs
 * out.
 */
struct frame *kallsyms_frame(struct kallsyms *kallsyms, uint64_t address, uint64_t time,
			     bool returned_to);

/* The caller tells of modules in time order, and then has the new ones read. */
int kallsyms_module_loaded(struct kallsyms *kallsyms, const char *name, uint64_t time);
void kallsyms_module_removed(struct kallsyms *kallsyms, const char *name, uint64_t time);
int kallsyms_read_new_modules(struct kallsyms *kallsyms);
/* Gets ready to read new modules quickly: at once, or a little with each call. */
void kallsyms_expect_modules(struct kallsyms *kallsyms, bool at_once);

/*
 * Returns a key for caches, which changes whenever an address may have changed its meaning. The
 * time must not fall from one call to the next.
 */
uint64_t kallsyms_generation(struct kallsyms *kallsyms, uint64_t time);
