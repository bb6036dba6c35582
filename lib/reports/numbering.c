/* A hash table from items to their numbers, and an array for the way back. */
#include "reports/numbering.h"

#include <stdlib.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"

struct entry {
	const void *item;
	uint32_t number;
};

static bool has_arena(struct numbering *numbering)
{
	if (!numbering->arena)
		numbering->arena = arena_new();
	return numbering->arena != NULL;
}

static uint32_t give_up(struct numbering *numbering)
{
	numbering->failed = true;
	return 0;
}

static uint32_t enter(struct numbering *numbering, uint64_t hash, const void *item)
{
	struct entry *entry =
		has_arena(numbering) ? arena_alloc(numbering->arena, 1, sizeof(*entry)) : NULL;

	if (!entry || ARRAY_RESERVE(numbering->items, numbering->capacity, numbering->count + 1) ||
	    table_insert(&numbering->table, hash, entry))
		return give_up(numbering);
	*entry = (struct entry){ item, (uint32_t)numbering->count };
	numbering->items[numbering->count++] = item;
	return entry->number;
}

uint32_t numbering_pointer(struct numbering *numbering, const void *pointer)
{
	const struct entry *entry = table_get(&numbering->table, (uintptr_t)pointer);

	return entry ? entry->number : enter(numbering, hash_number((uintptr_t)pointer), pointer);
}

static bool same_text(const void *entry, const void *text)
{
	return !strcmp(((const struct entry *)entry)->item, text);
}

uint32_t numbering_text(struct numbering *numbering, const char *text)
{
	uint64_t hash = hash_bytes(text, strlen(text), 0);
	const struct entry *entry = table_find(&numbering->table, hash, same_text, text);

	if (entry)
		return entry->number;
	text = has_arena(numbering) ? arena_string(numbering->arena, text) : NULL;
	return text ? enter(numbering, hash, text) : give_up(numbering);
}

void numbering_release(struct numbering *numbering)
{
	free(numbering->items);
	table_clear(&numbering->table, NULL);
	arena_free(numbering->arena);
	*numbering = (struct numbering){ 0 };
}
