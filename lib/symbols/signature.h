/* SPDX-License-Identifier: GPL-2.0 */
/* Reads types from DWARF, and tells what they say about a function. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#define DIE_FOREACH_CHILD(child, parent) \
	for (int end_ = dwarf_child(parent, child); !end_; end_ = dwarf_siblingof(child, child))

/* Finds the type of an entry, without typedefs and qualifiers. Returns false for void. */
bool die_type(Dwarf_Die *die, Dwarf_Die *type);

/*
 * Tells whether a function, or an inlined call of one, is declared like malloc() or strdup(): it
 * returns untyped memory, and its caller chooses how much.
 */
bool signature_is_allocator(Dwarf_Die *function);
