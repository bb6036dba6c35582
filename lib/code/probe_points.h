/* Where probes may go in a function, as far as its instructions prove it. */
#pragma once

#include "code_file.h"

#define FLOW_MAX_PLACES 64

/* A place that each call passes once, with the stack and the return address as on entry. */
struct flow_entry {
	uint64_t address;
	bool emulated;
	int8_t arguments[PROCESSOR_ARGUMENTS]; /* the registers that hold them there */
};

struct flow_places {
	uint64_t addresses[FLOW_MAX_PLACES];
	size_t count;
};

/*
 * The first instruction that the kernel emulates, if the arguments in the mask `wanted` last until
 * there; otherwise the function's first.
 */
struct flow_entry flow_find_entry(struct code_file *file, const struct code_function *function,
				  unsigned int wanted);

/* Its return instructions, and those of what it ends by jumping to. False if some may be missing.
 */
bool flow_find_exits(struct code_file *file, const struct code_function *function,
		     struct flow_places *exits);

/* The functions that an ifunc chooses among. False if that cannot be told. */
bool flow_find_choices(struct code_file *file, const struct code_function *resolver,
		       struct flow_places *choices);
