/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel's functions and constants, and all symbols of its modules, by address. A word names a
 * symbol only if it is its exact start: after a module is removed, another takes its addresses.
 */
#pragma once

#include "scan/kernel/kernel_layout.h"
#include "scan/text_set.h"
#include "util/hash.h"

#define SYMBOL_CACHE_SLOTS 4096

struct symbol_start {
	uint64_t address;
	const char *name;
	/* This is NULL in the kernel itself. */
	const char *module;
	/* It is a function, a constant or a struct module. So it tells an object's type. */
	bool is_constant;
};

/* A zeroed table is empty. */
struct symbol_starts {
	struct symbol_start *items;
	size_t count, capacity;
	struct arena *names;
	struct text_set modules;
	/* These are the answers to recent questions. */
	struct {
		uint64_t address;
		const struct symbol_start *symbol;
	} recent[SYMBOL_CACHE_SLOTS];
};

int symbol_starts_read(struct symbol_starts *symbols, const struct kernel_layout *layout);
void symbol_starts_release(struct symbol_starts *symbols);
/* Returns the address of a symbol, or 0. This searches the whole table. */
uint64_t symbol_starts_find(const struct symbol_starts *symbols, const char *name);

/* Each of these two returns NULL if there is no such symbol. */
const struct symbol_start *symbol_starts_search(const struct symbol_starts *symbols,
						uint64_t address);
const struct symbol_start *symbol_of_caller(const struct symbol_starts *symbols, uint64_t address);

/* Works as symbol_starts_search() does, and remembers the answer. */
static inline const struct symbol_start *symbol_starting_at(struct symbol_starts *symbols,
							    uint64_t address)
{
	size_t slot = hash_number(address) % SYMBOL_CACHE_SLOTS;

	if (__builtin_expect(symbols->recent[slot].address != address, 0)) {
		symbols->recent[slot].address = address;
		symbols->recent[slot].symbol = symbol_starts_search(symbols, address);
	}
	return symbols->recent[slot].symbol;
}
