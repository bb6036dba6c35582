// SPDX-License-Identifier: GPL-2.0
/* Reads the symbols that an object can be named by from kallsyms. */
#include "symbol_starts.h"

#include <string.h>

#include "symbols/kernel/kallsyms_file.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/range.h"
#include "util/str.h"

/* A function's size is unknown if the next symbol is of another module. */
#define MAX_LAST_FUNCTION 4096

struct start_reader {
	struct symbol_starts *symbols;
	const struct kernel_layout *layout;
	const char *module;
};

/* These are the compiler's labels, and the padding before functions. */
static bool is_label(const char *name)
{
	return *name == '.' || str_starts_with(name, "__pfx_") ||
	       str_starts_with(name, "__func__") || str_starts_with(name, "__key.");
}

static int add_start(void *context, const struct kallsyms_line *line)
{
	struct start_reader *reader = context;
	struct symbol_starts *symbols = reader->symbols;
	const struct kernel_layout *layout = reader->layout;
	struct symbol_start symbol = { line->address, .is_constant = true };

	if (line->address < layout->symbol.text || is_label(line->name) ||
	    (!line->module && line->address >= layout->symbol.ro_after_init))
		return 0;
	if (line->module) {
		if (!str_equal(reader->module, line->module))
			reader->module = text_set_printf(&symbols->modules, "%s", line->module);
		symbol.module = reader->module;
		symbol.is_constant =
			strchr("tTrR", line->type) || !strcmp(line->name, "__this_module");
	}
	symbol.name = arena_string(symbols->names, line->name);
	if (!symbol.name || symbols->modules.out_of_memory)
		return -ENOMEM;
	return ARRAY_PUSH(symbols->items, symbols->count, symbols->capacity, symbol);
}

int symbol_starts_read(struct symbol_starts *symbols, const struct kernel_layout *layout)
{
	struct start_reader reader = { symbols, layout };
	struct kallsyms_file file;
	size_t sorted = 1;
	int err;

	symbols->names = arena_new();
	if (!symbols->names)
		return -ENOMEM;
	err = kallsyms_file_read_all(&file, add_start, &reader);
	kallsyms_file_close(&file);
	/* The kernel's own symbols are in order already, and the modules lie above them. */
	while (sorted < symbols->count && !symbols->items[sorted].module)
		sorted++;
	if (sorted < symbols->count)
		qsort(symbols->items + sorted, symbols->count - sorted, sizeof(*symbols->items),
		      compare_addresses);
	return err;
}

void symbol_starts_release(struct symbol_starts *symbols)
{
	free(symbols->items);
	arena_free(symbols->names);
	text_set_release(&symbols->modules);
}

uint64_t symbol_starts_find(const struct symbol_starts *symbols, const char *name)
{
	for (size_t i = symbols->count; i--;) {
		if (!strcmp(symbols->items[i].name, name))
			return symbols->items[i].address;
	}
	return 0;
}

static size_t count_up_to(const struct symbol_starts *symbols, uint64_t address)
{
	return SEARCH_FIRST(i, symbols->count, symbols->items[i].address > address);
}

const struct symbol_start *symbol_starts_search(const struct symbol_starts *symbols,
						uint64_t address)
{
	size_t count = count_up_to(symbols, address);

	return count && symbols->items[count - 1].address == address ? &symbols->items[count - 1] :
								       NULL;
}

/* A caller in a module that has been removed lies between two others, or after the last. */
const struct symbol_start *symbol_of_caller(const struct symbol_starts *symbols, uint64_t address)
{
	size_t count = count_up_to(symbols, address);
	const struct symbol_start *symbol = count ? &symbols->items[count - 1] : NULL;

	if (!symbol || !symbol->is_constant || count == symbols->count)
		return NULL;
	return symbol[1].module == symbol->module || address - symbol->address < MAX_LAST_FUNCTION ?
		       symbol :
		       NULL;
}
