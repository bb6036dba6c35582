/* The program and its libraries, and which of them the tracer has opened. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct loaded {
	uintptr_t start, size;
	const void *unwind_index; /* its .eh_frame_hdr; or NULL */
	const void *eh_frame; /* for one without an index; or NULL */
	size_t eh_frame_size;
};

/* Empty until modules_locate(). */
extern struct loaded own_module, program_module, loader_module, allocator_module;

void modules_locate(void);
bool module_find(uintptr_t address, struct loaded *module);

/*
 * Returns once the tracer has opened the module's file, after which that may go away. Finds the
 * .eh_frame of one that has no index, by an address in its code.
 */
void module_announce(struct loaded *module, uintptr_t address);

/* Changes whenever a library may have been loaded. */
uint32_t modules_generation(void);
/* To be called when the loader allocates, as it does before it maps any library. */
void modules_review(void);

#pragma GCC visibility pop

static inline bool module_holds(const struct loaded *module, uintptr_t address)
{
	return address - module->start < module->size;
}
