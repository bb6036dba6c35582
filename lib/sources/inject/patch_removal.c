// SPDX-License-Identifier: GPL-2.0
/*
 * Takes the patches out of a process, whichever run and whichever build has put them there. It
 * relies on nothing but the part of struct inject_thunk that never changes.
 */
#include <string.h>

#include "inject_internal.h"

/* The library of an entry may have been unloaded, so only our own patch is ever written over. */
static bool read_patch(int memory, const struct inject_thunk *thunk, uint64_t address,
		       uint8_t bytes[PATCH_SIZE])
{
	return thunk->entry && !remote_read(memory, thunk->entry, bytes, PATCH_SIZE) &&
	       thunk_led_to(thunk->entry, bytes) == address;
}

/* A breakpoint is another tool's, which will write the file's byte back when it is done. */
static int restore(int memory, const struct inject_thunk *thunk, const uint8_t present[PATCH_SIZE])
{
	uint8_t bytes[1 + PATCH_SIZE] = { thunk->short_distance };
	size_t first = thunk->short_distance ? 0 : 1 + (present[0] == OPCODE_BREAKPOINT);

	memcpy(bytes + 1, thunk->original, PATCH_SIZE);
	return remote_write(memory, thunk->entry - 1 + first, bytes + first, sizeof(bytes) - first);
}

static int visit_patches(const struct injection *injection, bool restores)
{
	const struct address_list *blocks = &injection->layout.blocks_of_any_build;
	struct inject_thunk thunks[THUNKS_IN_BLOCK];
	int memory = injection->memory, err = 0, count = 0;

	for (size_t i = 0; i < blocks->count && !err; i++) {
		err = remote_read(memory, blocks->items[i], thunks, sizeof(thunks));
		for (size_t j = 0; j < THUNKS_IN_BLOCK && !err; j++) {
			uint8_t present[PATCH_SIZE];

			if (!read_patch(memory, &thunks[j], blocks->items[i] + j * sizeof(*thunks),
					present))
				continue;
			count++;
			if (restores)
				err = restore(memory, &thunks[j], present);
		}
	}
	return err ?: count;
}

int patches_count(const struct injection *injection)
{
	return visit_patches(injection, false);
}

int patches_remove(const struct injection *injection)
{
	return visit_patches(injection, true);
}
