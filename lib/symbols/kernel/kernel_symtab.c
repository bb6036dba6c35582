// SPDX-License-Identifier: GPL-2.0
/* Keeps sorted arrays of kernel symbols. */
#include "kernel_symtab.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/search.h"
#include "util/slurp.h"

int symtab_add(struct symtab *table, uint64_t address, const char *name, enum symbol_kind kind)
{
	struct symtab_entry entry = { address, name, kind, (uint32_t)table->count + 1 };

	return name ? ARRAY_PUSH(table->entries, table->count, table->capacity, entry) : -ENOMEM;
}

static int compare_entries(const void *left, const void *right)
{
	const struct symtab_entry *a = left, *b = right;

	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	return a->kind != b->kind ? COMPARE(a->kind, b->kind) : COMPARE(b->serial, a->serial);
}

void symtab_sort(struct symtab *table)
{
	ARRAY_SORT(table->entries, table->count, compare_entries);
}

void symtab_release(struct symtab *table)
{
	free(table->entries);
	*table = (struct symtab){ 0 };
}

const struct symtab_entry *symtab_search(const struct symtab *table, uint64_t address)
{
	size_t low = SEARCH_FIRST(i, table->count, table->entries[i].address > address);

	return low ? &table->entries[low - 1] : NULL;
}

bool symtab_has_function(const struct symtab *table, const char *name, size_t length)
{
	for (size_t i = 0; i < table->count; i++) {
		const char *other = table->entries[i].name;

		if (!strncmp(other, name, length) && (!other[length] || other[length] == '.'))
			return true;
	}
	return false;
}

int symtab_read_sections(struct symtab *sections, const char *module, struct arena *arena)
{
	const struct dirent *file;
	char path[128];
	DIR *folder;
	int err = 0;

	snprintf(path, sizeof(path), "/sys/module/%s/sections", module);
	folder = opendir(path);
	while (folder && !err && (file = readdir(folder))) {
		char *text = slurp(dirfd(folder), NULL, "%s", file->d_name);
		uint64_t address = text ? strtoull(text, NULL, 16) : 0;

		if (address)
			err = symtab_add(sections, address, arena_string(arena, file->d_name),
					 strstr(file->d_name, ".text") ? SYMBOL_SECTION :
									 SYMBOL_DATA);
		free(text);
	}
	if (folder)
		closedir(folder);
	symtab_sort(sections);
	return err;
}

static const struct symtab_entry *find_named(const struct symtab *table, const char *name)
{
	for (size_t i = 0; i < table->count; i++) {
		if (!strcmp(table->entries[i].name, name))
			return &table->entries[i];
	}
	return NULL;
}

int symtab_add_moved(struct symtab *table, const struct symtab *sections,
		     const struct symtab *old_symbols, const struct symtab *old_sections)
{
	int err = 0;

	/* This goes backwards, so that the same alias is found again. */
	for (size_t i = old_symbols->count; i > 0 && !err; i--) {
		const struct symtab_entry *symbol = &old_symbols->entries[i - 1];
		const struct symtab_entry *from = symtab_search(old_sections, symbol->address);
		const struct symtab_entry *to = from ? find_named(sections, from->name) : NULL;

		if (to && symbol->kind == SYMBOL_FUNCTION)
			err = symtab_add(table, symbol->address - from->address + to->address,
					 symbol->name, symbol->kind);
	}
	return err;
}
