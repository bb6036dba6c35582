// SPDX-License-Identifier: GPL-2.0
/* Symbols come from libelf alone, since DWARF is slow to load and only a member's name needs it. */
#include "data_symbols.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dso.h"
#include "signature.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/search.h"

/* This bounds how deep scopes and members nest, since bad DWARF may have a cycle. */
#define MAX_NESTING 16

struct data_symbols {
	struct dso *dso;
	int debug_fd; /* or negative */
	struct data_symbol *symbols;
	size_t count, capacity, global_count;
	struct arena *arena;

	Dwarf *dwarf;
	bool dwarf_tried;
	struct hashmap variables; /* a Dwarf_Die for each address */
};

static int add_table(struct data_symbols *symbols, const struct elf_file *file, uint32_t table_type)
{
	ELF_FOREACH_SYMBOL(each, file, table_type) {
		struct data_symbol symbol = { each.entry.st_value,
					      each.entry.st_value + each.entry.st_size,
					      .is_thread_local = each.type == STT_TLS };

		if ((each.type != STT_OBJECT && each.type != STT_TLS) || !each.entry.st_size ||
		    !*each.name)
			continue;
		symbol.name = arena_copy(symbols->arena, each.name, strcspn(each.name, "@"));
		if (!symbol.name ||
		    ARRAY_PUSH(symbols->symbols, symbols->count, symbols->capacity, symbol))
			return -ENOMEM;
		symbols->global_count += !symbol.is_thread_local;
	}
	return 0;
}

static int add_tables(struct data_symbols *symbols, struct elf_file *file)
{
	if (elf_file_begin(file))
		return 0;
	return add_table(symbols, file, SHT_DYNSYM) ?: add_table(symbols, file, SHT_SYMTAB);
}

/* Of aliases, the one with the fewest underscores comes last, where a search ends. */
static int compare_symbols(const void *left, const void *right)
{
	const struct data_symbol *a = left, *b = right;
	int order = COMPARE(a->is_thread_local, b->is_thread_local) ?: COMPARE(a->start, b->start);

	order = order ?: COMPARE(a->end, b->end);
	order = order ?: COMPARE(strspn(b->name, "_"), strspn(a->name, "_"));
	return order ?: strcmp(b->name, a->name);
}

static int load_symbols(struct data_symbols *symbols, bool use_debug_file)
{
	struct dso *dso = symbols->dso;
	int err = add_tables(symbols, &dso->elf);

	if (!err && use_debug_file && !dso->elf.has_dwarf)
		symbols->debug_fd =
			elf_file_find_debug(&dso->elf, &dso->dsos->places, dso->path, dso->root);
	if (symbols->debug_fd >= 0) {
		struct elf_file debug = { .fd = symbols->debug_fd };

		err = add_tables(symbols, &debug);
		elf_file_release(&debug);
	}
	ARRAY_SORT(symbols->symbols, symbols->count, compare_symbols);
	return err;
}

struct data_symbols *data_symbols_open(struct module *module, bool use_debug_file)
{
	struct data_symbols *symbols = calloc(1, sizeof(*symbols));

	if (!symbols)
		return NULL;
	symbols->dso = container_of(module, struct dso, module);
	symbols->debug_fd = -1;
	symbols->arena = arena_new();
	if (!symbols->arena || load_symbols(symbols, use_debug_file)) {
		data_symbols_close(symbols);
		return NULL;
	}
	return symbols;
}

void data_symbols_close(struct data_symbols *symbols)
{
	if (!symbols)
		return;
	hashmap_clear(&symbols->variables, NULL);
	dwarf_end(symbols->dwarf);
	close_if_open(symbols->debug_fd);
	arena_free(symbols->arena);
	free(symbols->symbols);
	free(symbols);
}

const struct data_symbol *data_symbols_list(const struct data_symbols *symbols, size_t *count)
{
	*count = symbols->count;
	return symbols->symbols;
}

const struct data_symbol *data_symbols_find(const struct data_symbols *symbols, const char *name)
{
	for (size_t i = 0; i < symbols->count; i++) {
		if (!strcmp(symbols->symbols[i].name, name))
			return &symbols->symbols[i];
	}
	return NULL;
}

const struct data_symbol *data_symbols_at(const struct data_symbols *symbols, uint64_t address,
					  uint64_t *end)
{
	size_t low = SEARCH_FIRST(i, symbols->global_count, symbols->symbols[i].start > address);

	*end = low < symbols->global_count ? symbols->symbols[low].start : UINT64_MAX;
	if (!low || address >= symbols->symbols[low - 1].end)
		return NULL;
	*end = MIN(*end, symbols->symbols[low - 1].end);
	return &symbols->symbols[low - 1];
}

static bool fixed_address(Dwarf_Die *variable, Dwarf_Addr *address)
{
	Dwarf_Attribute location, indexed;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_attr(variable, DW_AT_location, &location) ||
	    dwarf_getlocation(&location, &ops, &count) || count != 1)
		return false;
	*address = ops->number;
	if (ops->atom == DW_OP_addrx)
		return !dwarf_getlocation_attr(&location, ops, &indexed) &&
		       !dwarf_formaddr(&indexed, address);
	return ops->atom == DW_OP_addr;
}

/* If memory runs out here, a variable merely goes without the names of its members. */
static void index_variables(struct data_symbols *symbols, Dwarf_Die *scope, int depth)
{
	Dwarf_Addr address;
	Dwarf_Die die;

	DIE_FOREACH_CHILD(&die, scope) {
		int tag = dwarf_tag(&die);
		Dwarf_Die *copy;

		if (depth < MAX_NESTING && (tag == DW_TAG_namespace || tag == DW_TAG_subprogram))
			index_variables(symbols, &die, depth + 1);
		if (tag != DW_TAG_variable || !fixed_address(&die, &address))
			continue;
		copy = arena_copy(symbols->arena, &die, sizeof(die));
		if (copy)
			hashmap_put(&symbols->variables, address, copy);
	}
}

static void load_dwarf(struct data_symbols *symbols)
{
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	symbols->dwarf_tried = true;
	symbols->dwarf = dwarf_begin(symbols->debug_fd >= 0 ? symbols->debug_fd : symbols->dso->fd,
				     DWARF_C_READ);
	while (symbols->dwarf &&
	       !dwarf_get_units(symbols->dwarf, unit, &unit, NULL, NULL, &die, NULL))
		index_variables(symbols, &die, 0);
}

static bool is_plain_struct(Dwarf_Die *type)
{
	const char *name = dwarf_diename(type);

	return (dwarf_tag(type) == DW_TAG_structure_type || dwarf_tag(type) == DW_TAG_class_type) &&
	       !(name && strchr(name, '<'));
}

/* Finds the member or base class at an offset, and makes the offset relative to it. */
static bool enter_member(Dwarf_Die *type, uint64_t *offset, Dwarf_Die *member)
{
	DIE_FOREACH_CHILD(member, type) {
		Dwarf_Attribute attribute;
		Dwarf_Word start, size;
		Dwarf_Die inner;

		if (!dwarf_formudata(dwarf_attr(member, DW_AT_data_member_location, &attribute),
				     &start) &&
		    die_type(member, &inner) && !dwarf_aggregate_size(&inner, &size) &&
		    size >= sizeof(uint64_t) && *offset - start < size) {
			*offset -= start;
			return true;
		}
	}
	return false;
}

void data_symbols_members(struct data_symbols *symbols, const struct data_symbol *symbol,
			  uint64_t address, char *text, size_t size)
{
	uint64_t offset = address - symbol->start;
	const Dwarf_Die *variable;
	Dwarf_Die die, type;
	size_t length = 0;

	*text = '\0';
	if (symbol->end - symbol->start <= sizeof(uint64_t))
		return;
	if (!symbols->dwarf_tried)
		load_dwarf(symbols);
	variable = hashmap_get(&symbols->variables, symbol->start);
	if (!variable)
		return;
	die = *variable;
	for (int depth = 0; depth < MAX_NESTING && length < size && die_type(&die, &type) &&
			    is_plain_struct(&type) && enter_member(&type, &offset, &die);
	     depth++) {
		const char *name = dwarf_diename(&die);

		if (name)
			length += (size_t)snprintf(text + length, size - length, ".%s", name);
	}
}
