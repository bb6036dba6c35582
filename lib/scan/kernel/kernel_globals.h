/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lists the variables of the kernel and of its modules, by address, to name what holds an object.
 */
#pragma once

#include "kernel_memory.h"
#include "symbols/kernel/kallsyms_file.h"

struct kernel_global {
	uint64_t address, size; /* for a percpu variable, the address is its __percpu pointer */
	const char *name;
	bool percpu;
};

/* A zeroed list is empty. */
struct kernel_globals {
	struct kernel_global *items;
	size_t count, capacity;
	struct arena *names;
};

/* Takes the lines of kallsyms in order, with the layout as far as those lines have filled it. */
int kernel_globals_add_line(struct kernel_globals *globals, const struct kernel_layout *layout,
			    const struct kallsyms_line *line);
/* Adds the variables of the modules that are loaded now, as "name (module)". */
int kernel_globals_add_modules(struct kernel_globals *globals, struct kernel_memory *kernel);
void kernel_globals_release(struct kernel_globals *globals);
