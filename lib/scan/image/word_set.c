// SPDX-License-Identifier: GPL-2.0
/* A bitmap. The parts that are never set take no memory. */
#include "word_set.h"

#include <stdlib.h>

#include "util/base.h"

int word_set_init(struct word_set *set, const struct memory_image *image)
{
	free(set->bits);
	set->image = image;
	set->group_count = memory_image_size(image) / WORD_SET_SHARE / sizeof(*set->bits) + 1;
	set->stride = 1;
	set->bits = calloc(set->group_count, sizeof(*set->bits));
	return set->bits ? 0 : -ENOMEM;
}

int word_set_interleave(struct word_set *sets, size_t count, const struct word_set *model)
{
	uint64_t *bits = calloc(model->group_count, count * sizeof(*bits));

	if (!bits)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		sets[i] = (struct word_set){ model->image, bits + i, model->group_count, count };
	for (size_t i = 0; i < model->group_count; i++) {
		if (model->bits[i * model->stride])
			bits[i * count] = model->bits[i * model->stride];
	}
	return 0;
}

void word_set_release(struct word_set *set)
{
	free(set->bits);
	set->bits = NULL;
}

bool word_set_has_address(const struct word_set *set, uint64_t address)
{
	const struct page_run *run = memory_image_run(set->image, address);

	return run && word_set_has(set, word_set_number(run, address));
}

void word_set_change(struct word_set *set, struct address_range range, bool add)
{
	const struct page_run *run = memory_image_run(set->image, range.start);
	size_t end = word_set_number(run, roundup(range.end, sizeof(uint64_t)));

	for (size_t word = word_set_number(run, roundup(range.start, sizeof(uint64_t))); word < end;
	     word = (word | 63) + 1) {
		uint64_t mask = UINT64_MAX << word % 64;

		if (end / 64 == word / 64)
			mask &= ~(UINT64_MAX << end % 64);
		if (add)
			*word_set_group(set, word) |= mask;
		else
			*word_set_group(set, word) &= ~mask;
	}
}

size_t word_set_next(const struct word_set *set, size_t first, size_t end, bool in_set)
{
	for (size_t word = first; word < end; word = (word | 63) + 1) {
		uint64_t bits =
			(in_set ? *word_set_group(set, word) : ~*word_set_group(set, word)) >>
			word % 64;

		if (bits)
			return MIN(end, word + (size_t)__builtin_ctzll(bits));
	}
	return end;
}

size_t word_set_end(const struct word_set *set, size_t end)
{
	for (;; end = (end - 1) & ~(size_t)63) {
		uint64_t bits = *word_set_group(set, end - 1) << -end % 64;

		if (bits)
			return end - (size_t)__builtin_clzll(bits);
	}
}
