// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel's own variables come from kallsyms, once. A module's come from the symbol table that
 * the kernel keeps for it, which is far quicker to reach and has their sizes.
 */
#include "kernel_globals.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

#define MAX_NAME 128
#define MAX_MODULE_NAME 56
#define MAX_MODULE_SYMBOLS (1 << 20)
#define SYMBOLS_PER_READ 128
/* Modules' percpu variables follow the kernel's, within this distance. */
#define MAX_PERCPU_RESERVE (UINT64_C(1) << 20)

struct module_walk {
	struct kernel_globals *globals;
	struct kernel_memory *kernel;
	char module[MAX_MODULE_NAME + 1];
	uint64_t names, types;
};

static int add_global(struct kernel_globals *globals, struct kernel_global global)
{
	if (!globals->names)
		globals->names = arena_new();
	global.name = globals->names ? arena_string(globals->names, global.name) : NULL;
	if (!global.name)
		return -ENOMEM;
	return ARRAY_PUSH(globals->items, globals->count, globals->capacity, global);
}

/* Tells whether kallsyms has passed the start of a section and not its end. */
static bool is_within(uint64_t start, uint64_t end)
{
	return start && !end;
}

int kernel_globals_add_line(struct kernel_globals *globals, const struct kernel_layout *layout,
			    const struct kallsyms_line *line)
{
	struct kernel_global *last = globals->count ? &globals->items[globals->count - 1] : NULL;
	/* Where percpu variables are offsets, they start at 0. */
	bool percpu = (layout->symbol.percpu || !layout->symbol.text) && !layout->symbol.percpu_end;

	if (last && !last->size)
		last->size = line->address - last->address;
	if (!percpu && !is_within(layout->symbol.ro_after_init, layout->symbol.ro_after_init_end) &&
	    !is_within(layout->symbol.data, layout->symbol.data_end) &&
	    !is_within(layout->symbol.bss, layout->symbol.bss_end))
		return 0;
	/* These mark sections, and the pages of some have gone to the allocator. */
	if (str_starts_with(line->name, "__start_") || str_starts_with(line->name, "__end_"))
		return 0;
	/* Of two names for one address, one that starts with '_' is the linker's. */
	if (last && !last->size && *line->name == '_')
		return 0;
	globals->count -= last && !last->size;
	return add_global(globals, (struct kernel_global){ line->address, 0, line->name, percpu });
}

static int add_module_symbol(struct module_walk *walk, const Elf64_Sym *symbol, char type)
{
	const struct kernel_layout *layout = walk->kernel->layout;
	char name[MAX_NAME + 1] = "", text[sizeof(name) + sizeof(walk->module) + 2];
	/* The percpu section is not loaded with the others, and its symbols get no type. */
	bool percpu = symbol->st_value - layout->symbol.percpu_end < MAX_PERCPU_RESERVE;

	if (!symbol->st_size || !(percpu || (type && strchr("bBdD", type))))
		return 0;
	/* The table may end sooner, and then part of the name has been read. */
	kcore_read(&walk->kernel->kcore, walk->names + symbol->st_name, name, MAX_NAME);
	snprintf(text, sizeof(text), "%s (%s)", name, walk->module);
	return add_global(walk->globals, (struct kernel_global){ symbol->st_value, symbol->st_size,
								 text, percpu });
}

static int add_module(void *context, uint64_t module)
{
	struct module_walk *walk = context;
	struct kernel_memory *kernel = walk->kernel;
	const struct kernel_layout *layout = kernel->layout;
	uint64_t table = KERNEL_MEMBER(kernel, module, module.table);
	uint64_t symbols = KERNEL_MEMBER(kernel, table, module.symbols);
	uint64_t count = KERNEL_MEMBER(kernel, table, module.count);
	int err = 0;

	walk->names = KERNEL_MEMBER(kernel, table, module.names);
	walk->types = KERNEL_MEMBER(kernel, table, module.types);
	if (count > MAX_MODULE_SYMBOLS ||
	    !kcore_read(&kernel->kcore, module + layout->module.name.offset, walk->module,
			MAX_MODULE_NAME))
		return -EAGAIN;
	for (uint64_t first = 0; first < count && !err; first += SYMBOLS_PER_READ) {
		size_t batch = MIN(count - first, SYMBOLS_PER_READ);
		Elf64_Sym entries[SYMBOLS_PER_READ];
		char types[SYMBOLS_PER_READ];

		if (!kcore_read(&kernel->kcore, symbols + first * sizeof(*entries), entries,
				batch * sizeof(*entries)) ||
		    !kcore_read(&kernel->kcore, walk->types + first, types, batch))
			return -EAGAIN;
		for (size_t i = 0; i < batch && !err; i++)
			err = add_module_symbol(walk, &entries[i], types[i]);
	}
	return err;
}

int kernel_globals_add_modules(struct kernel_globals *globals, struct kernel_memory *kernel)
{
	const struct kernel_layout *layout = kernel->layout;
	struct module_walk walk = { globals, kernel };

	if (!layout_has(layout, PART_MODULES))
		return 0;
	return unless_raced(kernel_list_visit(kernel, layout->symbol.modules, &layout->module.list,
					      add_module, &walk));
}

void kernel_globals_release(struct kernel_globals *globals)
{
	free(globals->items);
	arena_free(globals->names);
}
