/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lists the variables of one mapped file. Addresses are the file's own. It is for one thread at a
 * time.
 */
#pragma once

#include "stack.h"

struct data_symbols;

struct data_symbol {
	uint64_t start, end; /* of a thread-local one: within the file's block of such storage */
	const char *name; /* mangled */
	bool is_thread_local;
};

/*
 * Takes a module that mappings_code() gave. Without `use_debug_file` it reads no other file.
 * Returns NULL if memory runs out.
 */
struct data_symbols *data_symbols_open(struct module *module, bool use_debug_file);
void data_symbols_close(struct data_symbols *symbols);

/* Returns all the symbols, in order of address, with the thread-local ones last. */
const struct data_symbol *data_symbols_list(const struct data_symbols *symbols, size_t *count);
const struct data_symbol *data_symbols_find(const struct data_symbols *symbols, const char *name);
/*
 * Returns the global at an address, or NULL. The answer is the same for all addresses up to `end`.
 */
const struct data_symbol *data_symbols_at(const struct data_symbols *symbols, uint64_t address,
					  uint64_t *end);

/*
 * Writes the members of a global that lead to an address, as in ".cache.entries", or "" if DWARF
 * does not tell. It stops at an array, a union or a template, which is where containers begin.
 */
void data_symbols_members(struct data_symbols *symbols, const struct data_symbol *symbol,
			  uint64_t address, char *text, size_t size);
