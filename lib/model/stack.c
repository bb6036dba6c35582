// SPDX-License-Identifier: GPL-2.0
/* The stack table. All but the stacks live in one arena. Everything is found through hash tables.
 */
#include "stack.h"

#include <stdlib.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/str.h"

/* The cache of recent stacks may have a few keys for each stack, within these bounds. */
#define MIN_RECENT_STACKS (1 << 10)
#define MAX_RECENT_STACKS (1 << 17)
#define KEYS_PER_STACK 4

/* An index finds stacks or thread names by their ids. */
struct index {
	const void **items;
	size_t count, capacity;
	size_t first_free; /* no id below this one is free */
};

struct stack_table {
	struct hashmap recent;
	struct arena *arena;
	struct hashmap strings, modules, late_frames, imported_frames, stacks, comms;
	struct index stacks_by_id, comms_by_id;
	uint32_t frame_count;
	size_t stack_memory, max_memory;
};

struct string {
	const char *text;
	size_t length;
};

struct stack_table *stack_table_new(size_t max_memory)
{
	struct stack_table *table = calloc(1, sizeof(*table));

	if (!table)
		return NULL;
	table->max_memory = max_memory ? max_memory : SIZE_MAX;
	table->comms_by_id.count = table->comms_by_id.first_free = 1;
	table->arena = arena_new();
	if (table->arena)
		return table;
	free(table);
	return NULL;
}

void stack_table_free(struct stack_table *table)
{
	if (!table)
		return;
	hashmap_clear(&table->recent, NULL);
	hashmap_clear(&table->strings, NULL);
	hashmap_clear(&table->modules, NULL);
	hashmap_clear(&table->late_frames, NULL);
	hashmap_clear(&table->imported_frames, NULL);
	hashmap_clear(&table->stacks, free);
	hashmap_clear(&table->comms, NULL);
	free(table->stacks_by_id.items);
	free(table->comms_by_id.items);
	arena_free(table->arena);
	free(table);
}

size_t stack_table_limit(const struct stack_table *table)
{
	return table->max_memory;
}

size_t stack_table_memory(const struct stack_table *table)
{
	return arena_memory(table->arena) + table->stack_memory + hashmap_memory(&table->strings) +
	       hashmap_memory(&table->late_frames) + hashmap_memory(&table->imported_frames) +
	       hashmap_memory(&table->stacks) + table->stacks_by_id.capacity * sizeof(void *);
}

static uint32_t next_id(struct index *index)
{
	while (index->first_free < index->count && index->items[index->first_free])
		index->first_free++;
	return (uint32_t)index->first_free;
}

/* Files a new item under its hash, and under the next id if it has an index. */
static void *enter(struct hashmap *table, uint64_t hash, struct index *index, void *item)
{
	if (index && ARRAY_RESERVE(index->items, index->capacity, index->count + 1))
		return NULL;
	if (hashmap_add(table, hash, item))
		return NULL;
	if (index) {
		uint32_t id = next_id(index);

		index->items[id] = item;
		index->count = MAX(index->count, (size_t)id + 1);
	}
	return item;
}

static bool same_string(const void *item, const void *key)
{
	const struct string *wanted = key;

	return !strncmp(item, wanted->text, wanted->length) &&
	       !((const char *)item)[wanted->length];
}

const char *stack_table_string(struct stack_table *table, const char *text, size_t length)
{
	struct string key = { text, strnlen(text, length) };
	uint64_t hash = hash_bytes(text, key.length, 0);
	char *string = hashmap_find(&table->strings, hash, same_string, &key);

	if (string)
		return string;
	string = arena_copy(table->arena, text, key.length);
	return string ? enter(&table->strings, hash, NULL, string) : NULL;
}

/* Replaces a string, if there is one, by the table's own copy. */
static bool adopt(struct stack_table *table, const char **text)
{
	if (!*text)
		return true;
	*text = stack_table_string(table, *text, SIZE_MAX);
	return *text != NULL;
}

const struct comm *stack_table_comm(struct stack_table *table, const char *name)
{
	struct comm *comm;

	if (!adopt(table, &name))
		return NULL;
	comm = hashmap_get(&table->comms, (uintptr_t)name);
	if (comm)
		return comm;
	comm = arena_alloc(table->arena, 1, sizeof(*comm) + strlen(name) + 1);
	if (!comm)
		return NULL;
	comm->id = next_id(&table->comms_by_id);
	memcpy(comm->name, name, strlen(name) + 1);
	return enter(&table->comms, hash_number((uintptr_t)name), &table->comms_by_id, comm);
}

static struct frame *add_frame(struct stack_table *table, struct hashmap *frames, uint64_t hash,
			       const struct frame *model)
{
	struct frame *frame = arena_alloc(table->arena, 1, sizeof(*frame));

	if (!frame)
		return NULL;
	*frame = *model;
	frame->id = table->frame_count++;
	return enter(frames, hash, NULL, frame);
}

static bool same_place(const void *item, const void *key)
{
	const struct frame *a = item, *b = key;

	return a->module == b->module && a->offset == b->offset;
}

struct frame *stack_table_frame(struct stack_table *table, struct module *module, uint64_t offset,
				uint64_t address)
{
	struct frame model = { .module = module, .offset = offset, .address = address };
	uint64_t hash = hash_mix((uintptr_t)module, offset);
	struct frame *frame = hashmap_find(&table->late_frames, hash, same_place, &model);

	return frame ? frame : add_frame(table, &table->late_frames, hash, &model);
}

struct imported_module {
	struct module module;
	uint32_t instance;
};

static bool same_module(const void *item, const void *key)
{
	const struct imported_module *a = item, *b = key;

	return a->module.path == b->module.path && a->module.build_id == b->module.build_id &&
	       a->instance == b->instance;
}

static struct module *import_module(struct stack_table *table, const struct frame_text *text)
{
	struct imported_module model = { { text->module, text->build_id }, text->instance };
	struct imported_module *found;
	uint64_t hash;

	if (!adopt(table, &model.module.path) || !adopt(table, &model.module.build_id))
		return NULL;
	hash = hash_mix((uintptr_t)model.module.path, (uintptr_t)model.module.build_id);
	hash = hash_mix(hash, model.instance);
	found = hashmap_find(&table->modules, hash, same_module, &model);
	if (found)
		return &found->module;
	model.module.soname = text->soname;
	model.module.loaded_as = text->loaded_as;
	if (!adopt(table, &model.module.soname) || !adopt(table, &model.module.loaded_as))
		return NULL;
	found = arena_copy(table->arena, &model, sizeof(model));
	return found && enter(&table->modules, hash, NULL, found) ? &found->module : NULL;
}

static bool is_bare_address(const struct frame *frame)
{
	return !frame->line_count && !(frame->module && frame->offset);
}

static bool same_import(const void *item, const void *key)
{
	const struct frame *a = item, *b = key;

	if (!same_place(a, b) || a->displacement != b->displacement ||
	    a->line_count != b->line_count || (is_bare_address(a) && a->address != b->address))
		return false;
	for (uint32_t i = 0; i < a->line_count; i++) {
		if (a->lines[i].number != b->lines[i].number ||
		    !str_equal(a->lines[i].function, b->lines[i].function) ||
		    !str_equal(a->lines[i].file, b->lines[i].file))
			return false;
	}
	return true;
}

static uint64_t hash_import(const struct frame *frame)
{
	uint64_t hash = hash_mix((uintptr_t)frame->module, frame->offset);

	hash = hash_mix(hash, is_bare_address(frame) ? frame->address : frame->displacement);
	for (uint32_t i = 0; i < frame->line_count; i++) {
		const struct line *line = &frame->lines[i];

		hash = hash_mix(hash, line->number);
		if (line->function)
			hash = hash_bytes(line->function, strlen(line->function), hash);
	}
	return hash;
}

struct frame *stack_table_import(struct stack_table *table, const struct frame_text *text)
{
	struct frame model = {
		.module = text->module ? import_module(table, text) : NULL,
		.offset = text->offset,
		.address = text->address,
		.named = true,
		.line_count = text->line_count,
		.lines = text->lines,
		.displacement = text->displacement,
	};
	uint64_t hash = hash_import(&model);
	struct frame *frame;
	struct line *lines;

	if (text->module && !model.module)
		return NULL;
	frame = hashmap_find(&table->imported_frames, hash, same_import, &model);
	if (frame)
		return frame;
	lines = arena_alloc(table->arena, text->line_count, sizeof(*lines));
	if (!lines)
		return NULL;
	for (uint32_t i = 0; i < text->line_count; i++) {
		lines[i] = text->lines[i];
		if (!adopt(table, &lines[i].function) || !adopt(table, &lines[i].file) ||
		    !adopt(table, &lines[i].symbol) || !adopt(table, &lines[i].aliases))
			return NULL;
	}
	model.lines = lines;
	return add_frame(table, &table->imported_frames, hash, &model);
}

struct frame *stack_table_label(struct stack_table *table, const char *name)
{
	struct line line = { .function = name };

	return stack_table_import(table, &(struct frame_text){ .lines = &line, .line_count = 1 });
}

static bool same_stack(const void *item, const void *key)
{
	const struct stack *a = item, *b = key;

	return a->depth == b->depth && a->site == b->site && a->space == b->space &&
	       a->detail == b->detail && a->reclaimable == b->reclaimable &&
	       str_equal(a->cache, b->cache) &&
	       (!a->depth || !memcmp(a->frames, b->frames, a->depth * sizeof(*a->frames)));
}

static uint64_t hash_stack(const struct stack *stack)
{
	return hash_bytes(stack->frames, stack->depth * sizeof(*stack->frames),
			  hash_mix((uintptr_t)stack->site, stack->space << 8 | stack->detail));
}

/* A stack's frames follow it in the same block. */
static size_t size_of_stack(const struct stack *stack)
{
	return sizeof(*stack) + stack->depth * sizeof(*stack->frames);
}

static const struct stack *intern(struct stack_table *table, const struct stack *model,
				  bool may_add)
{
	uint64_t hash = hash_stack(model);
	struct stack *stack = hashmap_find(&table->stacks, hash, same_stack, model);

	if (stack || !may_add)
		return stack;
	stack = malloc(size_of_stack(model));
	if (!stack)
		return NULL;
	*stack = *model;
	stack->id = next_id(&table->stacks_by_id);
	stack->frames = (struct frame **)(stack + 1);
	if (model->depth)
		memcpy(stack + 1, model->frames, model->depth * sizeof(*model->frames));
	if (!adopt(table, &stack->cache) ||
	    !enter(&table->stacks, hash, &table->stacks_by_id, stack)) {
		free(stack);
		return NULL;
	}
	table->stack_memory += size_of_stack(stack);
	return stack;
}

struct frame *stack_table_overflow_frame(struct stack_table *table)
{
	return stack_table_label(table, "[stacks beyond --max-memory]");
}

const struct stack *stack_table_overflow(struct stack_table *table, enum space_kind space)
{
	struct frame *label = stack_table_overflow_frame(table);
	struct stack model = { &label, .depth = 1, .space = space, .detail = STACK_OVERFLOW };

	return label ? intern(table, &model, true) : NULL;
}

const struct stack *stack_table_intern(struct stack_table *table, const struct stack *model)
{
	bool room = stack_table_memory(table) < table->max_memory;
	const struct stack *stack = intern(table, model, room);

	return stack || room ? stack : stack_table_overflow(table, model->space);
}

const struct stack *stack_table_recall(const struct stack_table *table, uint64_t hash)
{
	return hashmap_find(&table->recent, hash, NULL, NULL);
}

const struct stack *stack_table_remember(struct stack_table *table, uint64_t hash,
					 const struct stack *stack)
{
	size_t room = MAX(KEYS_PER_STACK * table->stacks.count, MIN_RECENT_STACKS);

	if (table->recent.count >= MIN(room, MAX_RECENT_STACKS))
		hashmap_clear(&table->recent, NULL);
	/* If there is no room to remember it, it is built again the next time. */
	if (stack)
		hashmap_add(&table->recent, hash, (void *)stack);
	return stack;
}

const struct stack *stack_table_find(const struct stack_table *table, uint32_t id)
{
	return id < table->stacks_by_id.count ? table->stacks_by_id.items[id] : NULL;
}

const struct comm *stack_table_find_comm(const struct stack_table *table, uint32_t id)
{
	return id && id < table->comms_by_id.count ? table->comms_by_id.items[id] : NULL;
}

size_t stack_table_count(const struct stack_table *table)
{
	return table->stacks.count;
}

/* The stacks that stay are filed anew in the same slots, which cannot fail. */
void stack_table_sweep(struct stack_table *table,
		       bool (*is_released)(void *context, const struct stack *stack), void *context)
{
	struct index *index = &table->stacks_by_id;

	if (!table->stacks.count)
		return;
	hashmap_clear(&table->recent, NULL);
	memset(table->stacks.slots, 0, hashmap_memory(&table->stacks));
	table->stacks.count = index->first_free = 0;
	for (size_t id = 0; id < index->count; id++) {
		struct stack *stack = (struct stack *)index->items[id];

		if (stack && is_released(context, stack)) {
			table->stack_memory -= size_of_stack(stack);
			index->items[id] = NULL;
			free(stack);
		} else if (stack) {
			hashmap_add(&table->stacks, hash_stack(stack), stack);
		}
	}
}

int stack_table_visit_frames(const struct stack_table *table,
			     int (*visit)(void *context, struct frame *frame), void *context)
{
	struct frame *frame;

	HASHMAP_FOREACH(frame, &table->late_frames) {
		int result = visit(context, frame);

		if (result)
			return result;
	}
	return 0;
}

static void name_frame(struct frame *frame)
{
	if (!frame || frame->named)
		return;
	frame->named = true;
	if (frame->module && frame->module->name_frame)
		frame->module->name_frame(frame->module, frame);
}

void stack_name(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		name_frame(stack->frames[i]);
	name_frame(stack->site);
}
