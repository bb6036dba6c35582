// SPDX-License-Identifier: GPL-2.0
/* This is a bump allocator over a list of blocks. */
#include "arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"

#define MIN_BLOCK_SIZE 4096
#define MAX_BLOCK_SIZE (1 << 20)

struct arena_block {
	struct arena_block *previous;
	size_t size, used;
	uint64_t bytes[];
};

struct arena {
	struct arena_block *last;
	size_t memory;
};

struct arena *arena_new(void)
{
	return calloc(1, sizeof(struct arena));
}

void arena_free(struct arena *arena)
{
	while (arena && arena->last) {
		struct arena_block *block = arena->last;

		arena->last = block->previous;
		free(block);
	}
	free(arena);
}

size_t arena_memory(const struct arena *arena)
{
	return arena->memory;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
	struct arena_block *block = arena->last;
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
		return NULL;
	bytes = roundup(bytes, sizeof(uint64_t));
	if (!block || block->size - block->used < bytes) {
		size_t usual = MIN(arena->memory / 4 + MIN_BLOCK_SIZE, MAX_BLOCK_SIZE);
		size_t room = MAX(bytes, usual);

		block = calloc(1, sizeof(*block) + room);
		if (!block)
			return NULL;
		block->previous = arena->last;
		block->size = room;
		arena->last = block;
		arena->memory += sizeof(*block) + room;
	}
	block->used += bytes;
	return (char *)block->bytes + block->used - bytes;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
	void *copy = arena_alloc(arena, 1, size + 1);

	return copy && size ? memcpy(copy, bytes, size) : copy;
}

char *arena_string(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text));
}
