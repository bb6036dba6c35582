/* A bitmap. The parts that are never set take no memory. */
#include "word_set.h"

#include <stdlib.h>

#include "util/base.h"

int word_set_init(struct word_set *set, const struct memory_snapshot *copy)
{
	const struct page_run *last = copy->run_count ? &copy->runs[copy->run_count - 1] : NULL;
	size_t size = last ? last->offset + (last->end - last->start) : 0;

	free(set->bits);
	set->buffer = copy->buffer;
	set->bits = calloc(size / WORD_SET_SHARE / sizeof(*set->bits) + 1, sizeof(*set->bits));
	return set->bits ? 0 : -ENOMEM;
}

void word_set_release(struct word_set *set)
{
	free(set->bits);
	set->bits = NULL;
}

void word_set_change(struct word_set *set, const struct extent *extent, bool add)
{
	size_t end = word_set_number(set, extent->bytes + (extent->end - extent->start));

	for (size_t word = word_set_number(set, extent->bytes); word < end;
	     word = (word | 63) + 1) {
		uint64_t mask = UINT64_MAX << word % 64;

		if (end / 64 == word / 64)
			mask &= ~(UINT64_MAX << end % 64);
		if (add)
			set->bits[word / 64] |= mask;
		else
			set->bits[word / 64] &= ~mask;
	}
}

size_t word_set_next(const struct word_set *set, size_t first, size_t end, bool in_set)
{
	for (size_t word = first; word < end; word = (word | 63) + 1) {
		uint64_t bits =
			(in_set ? set->bits[word / 64] : ~set->bits[word / 64]) >> word % 64;

		if (bits)
			return MIN(end, word + (size_t)__builtin_ctzll(bits));
	}
	return end;
}
