/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A hash table of pointers, which are never NULL and which it does not own. A zeroed table is
 * empty. Use one either with hashmap_find() and hashmap_add(), or with the hashmap_get() family.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hash.h"

struct hashmap_slot {
	uint64_t hash;
	void *item;
};

struct hashmap {
	struct hashmap_slot *slots;
	size_t capacity; /* 0 or a power of two */
	size_t count;
};

typedef bool hashmap_match_fn(const void *item, const void *key);

/* With no `match`, an equal hash is enough. */
static inline struct hashmap_slot *hashmap_slot(const struct hashmap *table, uint64_t hash,
						hashmap_match_fn *match, const void *key)
{
	if (!table->capacity)
		return NULL;
	for (size_t i = hash;; i++) {
		struct hashmap_slot *slot = &table->slots[i & (table->capacity - 1)];

		if (!slot->item)
			return NULL;
		if (slot->hash == hash && (!match || match(slot->item, key)))
			return slot;
	}
}

static inline void *hashmap_find(const struct hashmap *table, uint64_t hash,
				 hashmap_match_fn *match, const void *key)
{
	struct hashmap_slot *slot = hashmap_slot(table, hash, match, key);

	return slot ? slot->item : NULL;
}

/* Adds an item that is not there yet. */
int hashmap_add(struct hashmap *table, uint64_t hash, void *item);
/* Adds a zeroed item, which the table's owner frees. Returns it, or NULL if memory runs out. */
void *hashmap_add_new(struct hashmap *table, uint64_t hash, size_t item_size);

/* The functions from here on take a number as the key. */
static inline void *hashmap_get(const struct hashmap *table, uint64_t key)
{
	return hashmap_find(table, hash_number(key), NULL, NULL);
}

/* Adds an item, or replaces the one that has this key. */
int hashmap_put(struct hashmap *table, uint64_t key, void *item);
/*
 * Returns the item of a key. If there is none, it adds a zeroed one, which the table's owner frees.
 * Returns NULL if memory runs out.
 */
void *hashmap_obtain(struct hashmap *table, uint64_t key, size_t item_size);
/* Removes the item that has this key. Returns it, or NULL if there was none. */
void *hashmap_take(struct hashmap *table, uint64_t key);

/* Leaves the table empty, and passes each item to `release`, if there is one. */
void hashmap_clear(struct hashmap *table, void (*release)(void *item));

static inline size_t hashmap_memory(const struct hashmap *table)
{
	return table->capacity * sizeof(*table->slots);
}

/* Sets `variable` to each item in no particular order. The table must not change meanwhile. */
#define HASHMAP_FOREACH(variable, table)                           \
	for (size_t slot_ = 0; slot_ < (table)->capacity; slot_++) \
		if (((variable) = (table)->slots[slot_].item) != NULL)
