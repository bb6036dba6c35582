/* What the types in a function's DWARF say about it. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/*
 * Whether a function, or an inlined call of one, is declared like malloc() or strdup(): it returns
 * untyped memory, and its caller chooses how much.
 */
bool signature_is_allocator(Dwarf_Die *function);
