/*
 * A hash table of pointers, which are never NULL and which it does not own. A zeroed table is
 * empty. Use one either with table_find() and table_insert(), or with the table_get() family.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hash.h"

struct table_slot {
	uint64_t hash;
	void *item;
};

struct table {
	struct table_slot *slots;
	size_t capacity; /* 0 or a power of two */
	size_t count;
};

typedef bool table_match_fn(const void *item, const void *key);

/* With no `match`, an equal hash is enough. */
static inline struct table_slot *table_slot(const struct table *table, uint64_t hash,
					    table_match_fn *match, const void *key)
{
	if (!table->capacity)
		return NULL;
	for (size_t i = hash;; i++) {
		struct table_slot *slot = &table->slots[i & (table->capacity - 1)];

		if (!slot->item)
			return NULL;
		if (slot->hash == hash && (!match || match(slot->item, key)))
			return slot;
	}
}

static inline void *table_find(const struct table *table, uint64_t hash, table_match_fn *match,
			       const void *key)
{
	struct table_slot *slot = table_slot(table, hash, match, key);

	return slot ? slot->item : NULL;
}

/* Adds an item that is not there yet. */
int table_insert(struct table *table, uint64_t hash, void *item);

/* The same table, keyed by numbers. */
static inline void *table_get(const struct table *table, uint64_t key)
{
	return table_find(table, hash_number(key), NULL, NULL);
}

/* Adds or replaces. */
int table_put(struct table *table, uint64_t key, void *item);
/* Removes, and yields what was there or NULL. */
void *table_take(struct table *table, uint64_t key);

/* Leaves the table empty, and passes each item to `release`, if there is one. */
void table_clear(struct table *table, void (*release)(void *item));

static inline size_t table_memory(const struct table *table)
{
	return table->capacity * sizeof(*table->slots);
}

/* Sets `variable` to each item in no particular order. The table must not change meanwhile. */
#define TABLE_FOREACH(variable, table)                             \
	for (size_t slot_ = 0; slot_ < (table)->capacity; slot_++) \
		if (((variable) = (table)->slots[slot_].item) != NULL)
