/* SPDX-License-Identifier: GPL-2.0 */
/* Finds an address's source line and the calls that were inlined there, by DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "stack.h"

struct source_lines;

/* Borrows the DWARF. Returns NULL if memory runs out. */
struct source_lines *source_lines_new(Dwarf *dwarf);
void source_lines_free(struct source_lines *index);
/* Tells whether memory has run so low that it finds no more lines. */
bool source_lines_out_of_memory(const struct source_lines *index);

/*
 * Fills in up to `room` lines, innermost first, and returns how many; the last is the real
 * function's. Names are still mangled, and belong to the DWARF. Each `symbol` is the bare name.
 */
size_t source_lines_find(struct source_lines *index, uint64_t address, struct line *lines,
			 size_t room);
