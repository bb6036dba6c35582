// SPDX-License-Identifier: GPL-2.0
/*
 * The tables use open addressing with linear probing. A table is at most half full, and has no
 * tombstones.
 */
#include "hashmap.h"

#include <errno.h>
#include <stdlib.h>

static void place(struct hashmap *table, struct hashmap_slot slot)
{
	size_t mask = table->capacity - 1, i = slot.hash & mask;

	while (table->slots[i].item)
		i = (i + 1) & mask;
	table->slots[i] = slot;
	table->count++;
}

static int grow(struct hashmap *table)
{
	struct hashmap grown = { .capacity = table->capacity ? 2 * table->capacity : 16 };

	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return -ENOMEM;
	for (size_t i = 0; i < table->capacity; i++) {
		if (table->slots[i].item)
			place(&grown, table->slots[i]);
	}
	free(table->slots);
	*table = grown;
	return 0;
}

int hashmap_add(struct hashmap *table, uint64_t hash, void *item)
{
	if (2 * (table->count + 1) > table->capacity && grow(table))
		return -ENOMEM;
	place(table, (struct hashmap_slot){ hash, item });
	return 0;
}

void *hashmap_add_new(struct hashmap *table, uint64_t hash, size_t item_size)
{
	void *item = calloc(1, item_size);

	if (item && !hashmap_add(table, hash, item))
		return item;
	free(item);
	return NULL;
}

int hashmap_put(struct hashmap *table, uint64_t key, void *item)
{
	struct hashmap_slot *slot = hashmap_slot(table, hash_number(key), NULL, NULL);

	if (!slot)
		return hashmap_add(table, hash_number(key), item);
	slot->item = item;
	return 0;
}

void *hashmap_obtain(struct hashmap *table, uint64_t key, size_t item_size)
{
	return hashmap_get(table, key) ?: hashmap_add_new(table, hash_number(key), item_size);
}

void *hashmap_take(struct hashmap *table, uint64_t key)
{
	struct hashmap_slot *slot = hashmap_slot(table, hash_number(key), NULL, NULL);

	if (!slot)
		return NULL;

	size_t mask = table->capacity - 1, hole = (size_t)(slot - table->slots);
	void *item = slot->item;

	/* Pull back each later item whose way from its home slot leads across the hole. */
	for (size_t i = (hole + 1) & mask; table->slots[i].item; i = (i + 1) & mask) {
		if (((i - table->slots[i].hash) & mask) >= ((i - hole) & mask)) {
			table->slots[hole] = table->slots[i];
			hole = i;
		}
	}
	table->slots[hole].item = NULL;
	table->count--;
	return item;
}

void hashmap_clear(struct hashmap *table, void (*release)(void *item))
{
	void *item;

	if (release) {
		HASHMAP_FOREACH(item, table)
			release(item);
	}
	free(table->slots);
	*table = (struct hashmap){ 0 };
}
