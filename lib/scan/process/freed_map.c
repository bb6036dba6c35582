// SPDX-License-Identifier: GPL-2.0
/* A sparse bitmap, with a bit for each word. It is kept in chunks, which are found by hash. */
#include "freed_map.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define CHUNK_WORDS (32 * KIB)
/* Allocators hand larger blocks back to the kernel as soon as they are freed. */
#define MAX_BLOCK_SIZE (32 * MIB)

struct freed_chunk {
	uint64_t number;
	uint64_t bits[CHUNK_WORDS / 64];
};

size_t freed_map_memory(const struct freed_map *freed_map)
{
	return freed_map->chunks.count * sizeof(struct freed_chunk) +
	       hashmap_memory(&freed_map->chunks);
}

static struct freed_chunk *add_chunk(struct freed_map *freed_map, uint64_t number)
{
	struct freed_chunk *chunk = calloc(1, sizeof(*chunk));

	if (!chunk || hashmap_put(&freed_map->chunks, number, chunk)) {
		free(chunk);
		return NULL;
	}
	chunk->number = number;
	return chunk;
}

static void set_bits(uint64_t *bits, uint64_t first, uint64_t last)
{
	uint64_t head = UINT64_MAX << first % 64, tail = UINT64_MAX >> (63 - last % 64);

	if (first / 64 == last / 64) {
		bits[first / 64] |= head & tail;
		return;
	}
	bits[first / 64] |= head;
	memset(&bits[first / 64 + 1], 0xff, (last / 64 - first / 64 - 1) * sizeof(*bits));
	bits[last / 64] |= tail;
}

void freed_map_add(struct freed_map *freed_map, uint64_t address, uint64_t size, size_t max_memory)
{
	uint64_t word = address / WORD, end = word + howmany(size, WORD);

	while (size <= MAX_BLOCK_SIZE && word < end) {
		uint64_t number = word / CHUNK_WORDS, stop = MIN(end, (number + 1) * CHUNK_WORDS);
		struct freed_chunk *chunk = hashmap_get(&freed_map->chunks, number);

		if (!chunk && freed_map_memory(freed_map) < max_memory)
			chunk = add_chunk(freed_map, number);
		if (chunk)
			set_bits(chunk->bits, word % CHUNK_WORDS, (stop - 1) % CHUNK_WORDS);
		word = stop;
	}
}

void freed_map_clear(struct freed_map *freed_map)
{
	hashmap_clear(&freed_map->chunks, free);
}

int freed_map_copy(struct freed_map *copy, const struct freed_map *freed_map)
{
	const struct freed_chunk *chunk;

	HASHMAP_FOREACH(chunk, &freed_map->chunks) {
		struct freed_chunk *duplicate = add_chunk(copy, chunk->number);

		if (!duplicate)
			return -ENOMEM;
		*duplicate = *chunk;
	}
	return 0;
}

/* The bits of this word and of the rest of its group of 64. */
static uint64_t bits_from(const struct freed_map *freed_map, uint64_t word, bool inverted)
{
	const struct freed_chunk *chunk = hashmap_get(&freed_map->chunks, word / CHUNK_WORDS);
	uint64_t bits = chunk ? chunk->bits[word % CHUNK_WORDS / 64] : 0;

	return (inverted ? ~bits : bits) >> word % 64;
}

bool freed_map_covers(const struct freed_map *freed_map, uint64_t start, uint64_t end,
		      uint64_t *until)
{
	bool covered = bits_from(freed_map, start / WORD, false) & 1;

	*until = end;
	for (uint64_t word = start / WORD; word < howmany(end, WORD); word = (word | 63) + 1) {
		uint64_t others = bits_from(freed_map, word, covered);

		if (others) {
			*until = MIN(end, (word + (uint64_t)__builtin_ctzll(others)) * WORD);
			break;
		}
	}
	return covered;
}
