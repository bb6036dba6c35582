/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells the word in which a text ends. In a block that was used before, the last letters often
 * overwrite the low bytes of an old pointer, and that word then leads to some block by chance.
 */
#pragma once

#include <string.h>

#include "mark.h"

/* This is the last word of the extent that was read before, and the address after it. */
struct extent_tail {
	uint64_t end, word;
};

/* Each byte must be from 0x20 to 0x7e. No pointer passes, since its top bytes are zero. */
static inline bool word_is_printable(uint64_t word)
{
	const uint64_t ones = UINT64_MAX / 0xff;

	return !((word | (word + ones) | (word - 0x20 * ones)) & 0x80 * ones);
}

static inline struct extent_tail extent_tail_of(const struct extent *extent)
{
	struct extent_tail tail = { extent->end };
	uint64_t size = extent->end - extent->start;

	if (size >= sizeof(tail.word))
		memcpy(&tail.word, extent->bytes + size - sizeof(tail.word), sizeof(tail.word));
	return tail;
}

/* Tells whether the word at an offset follows a word of text, and has its terminator. */
static inline bool text_ends_at(const struct extent *extent, size_t offset,
				const struct extent_tail *tail)
{
	const unsigned char *byte = extent->bytes + offset, *last = byte + sizeof(uint64_t) - 1;
	uint64_t before = 0;

	if (offset >= sizeof(before))
		memcpy(&before, byte - sizeof(before), sizeof(before));
	else if (extent->start + offset == tail->end)
		before = tail->word;
	if (!word_is_printable(before))
		return false;
	while (byte < last && ((*byte >= ' ' && *byte <= '~') || *byte == '\n'))
		byte++;
	return !*byte;
}
