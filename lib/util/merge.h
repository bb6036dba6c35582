/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Picks, again and again, the ring whose next record comes first.
 *
 * It is a tournament: every inner node holds the lesser of its two children. Changing a key
 * replays one path to the root with no branch that depends on the data, so that many busy rings
 * cost little more than two.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MERGE_IDLE UINT64_MAX /* the key of a ring with nothing to give */

struct merge_entry {
	uint64_t key;
	size_t ring;
};

struct merge {
	struct merge_entry *tree; /* the root is at 1, and ring i at leaves + i */
	size_t leaves;
};

/* Starts over with `rings` idle rings. The merge must be zeroed before its first use. */
int merge_reset(struct merge *merge, size_t rings);
void merge_release(struct merge *merge);

/*
 * On a tie a free goes first. That is right if its address is live; if it is not, the matcher
 * keeps the free until the allocation comes.
 */
static inline uint64_t merge_key(uint64_t time, bool is_free)
{
	return time << 1 | !is_free;
}

static inline void merge_set(struct merge *merge, size_t ring, uint64_t key)
{
	struct merge_entry *tree = merge->tree;
	size_t node = merge->leaves + ring;

	tree[node] = (struct merge_entry){ key, ring };
	for (; node > 1; node >>= 1) {
		struct merge_entry rival = tree[node ^ 1];

		ring ^= (ring ^ rival.ring) & -(size_t)(rival.key < key);
		key = rival.key < key ? rival.key : key;
		tree[node >> 1] = (struct merge_entry){ key, ring };
	}
}

/* Returns the ring that comes first. Its key is MERGE_IDLE if every ring is idle. */
static inline struct merge_entry merge_first(const struct merge *merge)
{
	return merge->tree[1];
}

static inline uint64_t merge_key_of(const struct merge *merge, size_t ring)
{
	return merge->tree[merge->leaves + ring].key;
}
