/* SPDX-License-Identifier: GPL-2.0 */
/* A table holds kernel symbols, or a module's sections, by address. The names are borrowed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena;

/* Of entries at one address, a search finds the kind that comes last here. */
enum symbol_kind {
	SYMBOL_DATA, /* it only marks the end of the code before it */
	SYMBOL_SECTION, /* of code; it stands in for functions whose names were missed */
	SYMBOL_FUNCTION,
};

struct symtab_entry {
	uint64_t address;
	const char *name;
	enum symbol_kind kind;
	uint32_t serial; /* among aliases, the first added is found */
};

struct symtab {
	struct symtab_entry *entries;
	size_t count, capacity;
};

int symtab_add(struct symtab *table, uint64_t address, const char *name, enum symbol_kind kind);
void symtab_sort(struct symtab *table);
void symtab_release(struct symtab *table);

/* Returns the last entry at or before an address, in a sorted table, or NULL. */
const struct symtab_entry *symtab_search(const struct symtab *table, uint64_t address);

/* Works as kallsyms_has_function() does, for one table. */
bool symtab_has_function(const struct symtab *table, const char *name, size_t length);

/*
 * Reads from sysfs where a loaded module's sections lie, and sorts them. One that is gone has none.
 */
int symtab_read_sections(struct symtab *sections, const char *module, struct arena *arena);

/* Adds the symbols of an earlier load of the same module, each moved as its section has. */
int symtab_add_moved(struct symtab *table, const struct symtab *sections,
		     const struct symtab *old_symbols, const struct symtab *old_sections);
