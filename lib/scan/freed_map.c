/* A sparse bitmap, with a bit for each word. It is kept in tracts, which are found by hash. */
#include "freed_map.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/base.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define TRACT_WORDS (32 * KIB)
/* Allocators hand larger blocks back to the kernel as soon as they are freed. */
#define LARGEST_BLOCK (32 * MIB)

struct tract {
	uint64_t number;
	uint64_t bits[TRACT_WORDS / 64];
};

size_t footprint_memory(const struct footprint *footprint)
{
	return footprint->tracts.count * sizeof(struct tract) + table_memory(&footprint->tracts);
}

static struct tract *add_tract(struct footprint *footprint, uint64_t number)
{
	struct tract *tract = calloc(1, sizeof(*tract));

	if (!tract || table_put(&footprint->tracts, number, tract)) {
		free(tract);
		return NULL;
	}
	tract->number = number;
	return tract;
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

void footprint_add(struct footprint *footprint, uint64_t address, uint64_t size, size_t max_memory)
{
	uint64_t word = address / WORD, end = word + howmany(size, WORD);

	while (size <= LARGEST_BLOCK && word < end) {
		uint64_t number = word / TRACT_WORDS, stop = MIN(end, (number + 1) * TRACT_WORDS);
		struct tract *tract = table_get(&footprint->tracts, number);

		if (!tract && footprint_memory(footprint) < max_memory)
			tract = add_tract(footprint, number);
		if (tract)
			set_bits(tract->bits, word % TRACT_WORDS, (stop - 1) % TRACT_WORDS);
		word = stop;
	}
}

void footprint_clear(struct footprint *footprint)
{
	table_clear(&footprint->tracts, free);
}

int footprint_copy(struct footprint *copy, const struct footprint *footprint)
{
	const struct tract *tract;

	TABLE_FOREACH(tract, &footprint->tracts) {
		struct tract *twin = add_tract(copy, tract->number);

		if (!twin)
			return -ENOMEM;
		*twin = *tract;
	}
	return 0;
}

/* The bits of this word and of the rest of its group of 64. */
static uint64_t bits_from(const struct footprint *footprint, uint64_t word, bool inverted)
{
	const struct tract *tract = table_get(&footprint->tracts, word / TRACT_WORDS);
	uint64_t bits = tract ? tract->bits[word % TRACT_WORDS / 64] : 0;

	return (inverted ? ~bits : bits) >> word % 64;
}

bool footprint_covers(const struct footprint *footprint, uint64_t start, uint64_t end,
		      uint64_t *until)
{
	bool covered = bits_from(footprint, start / WORD, false) & 1;

	*until = end;
	for (uint64_t word = start / WORD; word < howmany(end, WORD); word = (word | 63) + 1) {
		uint64_t others = bits_from(footprint, word, covered);

		if (others) {
			*until = MIN(end, (word + (uint64_t)__builtin_ctzll(others)) * WORD);
			break;
		}
	}
	return covered;
}
