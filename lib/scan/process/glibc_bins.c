/*
 * A bin is the two links of a list. In an empty one both point 16 bytes before the bin, where a
 * chunk would begin. The last bin is never used, so it tells where the array ends.
 */
#include "glibc_bins.h"

#define WORD sizeof(uint64_t)
#define BIN_SIZE (2 * WORD)
#define BINS 127
/* The bins of the largest sizes are seldom all in use. */
#define MIN_EMPTY_BINS 4

static bool is_empty_bin(const struct memory *memory, uint64_t bin)
{
	uint64_t next, previous;

	return memory_word(memory, bin, &next) && next == bin - BIN_SIZE &&
	       memory_word(memory, bin + WORD, &previous) && previous == next;
}

struct address_range glibc_find_bins(const struct memory *memory, struct address_range range)
{
	uint64_t last = 0, start;
	int empty = 0;

	for (uint64_t at = range.start & -WORD; at + BIN_SIZE <= range.end; at += WORD) {
		if (last && at > last + BINS * BIN_SIZE)
			break;
		if (!is_empty_bin(memory, at))
			continue;
		/* Old releases of musl have such lists too, but further apart. */
		if (last && (at - last) % BIN_SIZE)
			return (struct address_range){ 0 };
		last = at;
		empty++;
	}
	start = last - BINS * BIN_SIZE;
	if (empty < MIN_EMPTY_BINS || !range_holds(range, start))
		return (struct address_range){ 0 };
	return (struct address_range){ start, last + BIN_SIZE };
}
