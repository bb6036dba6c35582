/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the symbols and DWARF of one ELF file, for the thread that names frames. */
#pragma once

#include "elf/debug_file.h"
#include "stack.h"

struct arena;
struct symbolizer;

/*
 * Borrows the descriptor for the call, and what the places point to for good. `root` is as in
 * struct debug_wanted. The names of frames go into `names`, and so outlive the symbolizer. Returns
 * NULL if the file cannot be read.
 */
struct symbolizer *symbolizer_open(int fd, const char *path, int root,
				   const struct debug_places *places, struct arena *names);
void symbolizer_close(struct symbolizer *symbolizer);

/* Names a frame after the call that returns to this ELF address. */
void symbolizer_describe(struct symbolizer *symbolizer, uint64_t return_address,
			 struct frame *frame);

/* Finds the ELF address of the function, if just one has this name and is at least `size` long. */
bool symbolizer_find_function(struct symbolizer *symbolizer, const char *name, uint64_t size,
			      uint64_t *address);
/* Finds the ELF address of a section of a kernel module. */
bool symbolizer_find_section(struct symbolizer *symbolizer, const char *name, uint64_t *address);
