/* The symbols and DWARF of one ELF file. Only for the thread that names frames. */
#pragma once

#include "debug_file.h"
#include "stack.h"

struct names;

/*
 * Borrows the descriptor for the call, and the places for good. `root` is as in struct
 * debug_wanted. NULL if the file cannot be read.
 */
struct names *names_open(int fd, const char *path, int root, const struct debug_places *places);
void names_close(struct names *names);

/* Names a frame after the call that returns to this ELF address. The strings stay ours. */
void names_describe(struct names *names, uint64_t return_address, struct frame *frame);

/* The ELF address of the function, if just one has this name and is at least `size` long. */
bool names_find_function(struct names *names, const char *name, uint64_t size, uint64_t *address);
/* The ELF address of a section of a kernel module. */
bool names_find_section(struct names *names, const char *name, uint64_t *address);
