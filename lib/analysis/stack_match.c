// SPDX-License-Identifier: GPL-2.0
/* Lists the modules and functions of some profiles, and reduces each stack to a common key. */
#include "stack_match.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "allocators.h"
#include "short_name.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/str.h"

#define HEX_DIGITS "0123456789abcdef"
#define PAGE_OFFSET_DIGITS 3 /* the part of an address that randomisation leaves alone */
#define CLONE " [clone "
#define RUST_HASH "::h"
#define RUST_HASH_DIGITS 16

/* In how many profiles something occurs. They are visited in order. */
struct presence {
	size_t profiles, latest;
};

/* What is known of all modules of one file name, or of all functions of one name. */
struct inventory {
	struct presence present, with_source;
	const char *build_id;
	bool lacks_build_id, rebuilt;
};

struct stack_match {
	struct stack_table *keys;
	struct arena *arena;
	struct hashmap modules, functions; /* by interned name */
	size_t profile_count;
	bool mixed_tools; /* offsets, and the allocators' own frames, cannot be compared */
	bool names_only; /* some profile has no modules */
	uint32_t spaces;
	struct frame **frames; /* of the key that is being built */
	size_t depth, capacity;
};

/* Drops what changes from build to build or from run to run. */
static const char *stable_name(struct stack_match *match, const char *name)
{
	const size_t rust_tail = strlen(RUST_HASH) + RUST_HASH_DIGITS;
	size_t length = strlen(name);

	if (str_starts_with(name, "0x") && length > 2 + PAGE_OFFSET_DIGITS &&
	    strspn(name + 2, HEX_DIGITS) == length - 2)
		return stack_table_string(match->keys, name + length - PAGE_OFFSET_DIGITS,
					  PAGE_OFFSET_DIGITS);
	for (size_t i = 1; i < length; i++) {
		if (is_clone_suffix(name + i) || name[i] == '@' || str_starts_with(name + i, CLONE))
			length = i;
	}
	if (length > rust_tail &&
	    !strncmp(name + length - rust_tail, RUST_HASH, strlen(RUST_HASH)) &&
	    strspn(name + length - RUST_HASH_DIGITS, HEX_DIGITS) == RUST_HASH_DIGITS)
		length -= rust_tail;
	return stack_table_string(match->keys, name, length);
}

/* `name` is interned, or NULL because that failed. */
static struct inventory *inventory_of(struct stack_match *match, struct hashmap *table,
				      const char *name)
{
	struct inventory *inventory = hashmap_get(table, (uintptr_t)name);

	if (inventory || !name)
		return inventory;
	inventory = arena_alloc(match->arena, 1, sizeof(*inventory));
	return inventory && !hashmap_put(table, (uintptr_t)name, inventory) ? inventory : NULL;
}

static struct inventory *module_inventory(struct stack_match *match, const char *library)
{
	return inventory_of(match, &match->modules,
			    stack_table_string(match->keys, library, SIZE_MAX));
}

static void mark(struct presence *presence, size_t profile)
{
	if (!presence->profiles || presence->latest != profile)
		presence->profiles++;
	presence->latest = profile;
}

static int count_call(struct stack_match *match, const struct call *call, size_t profile)
{
	const char *library = frame_library(call->frame), *build_id;
	struct inventory *inventory;
	struct label room;

	if (match->names_only) {
		inventory = inventory_of(match, &match->functions,
					 stable_name(match, call_name(call, &room)));
		if (!inventory)
			return -ENOMEM;
		mark(&inventory->present, profile);
	}
	if (!library)
		return 0;
	inventory = module_inventory(match, library);
	if (!inventory)
		return -ENOMEM;
	mark(&inventory->present, profile);
	if (call->inlined || (call->line && call->line->file))
		mark(&inventory->with_source, profile);
	build_id = call->frame->module->build_id;
	if (!build_id || !*build_id)
		inventory->lacks_build_id = true;
	else if (!inventory->build_id)
		inventory->build_id = build_id;
	else if (strcmp(inventory->build_id, build_id) != 0)
		inventory->rebuilt = true;
	return 0;
}

static void note_profile(struct stack_match *match, const struct profile *profile)
{
	bool modules = false;

	match->spaces |= profile->origin.spaces;
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct stack *stack = profile->rows[i].stack;

		stack_name(stack);
		match->spaces |= 1U << stack->space;
		for (uint32_t j = 0; !modules && j < stack->depth; j++)
			modules = stack->frames[j]->module != NULL;
	}
	match->names_only |= profile->row_count && !modules;
}

static int count_profile(struct stack_match *match, const struct profile *profile, size_t index)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		for (struct call call = { profile->rows[i].stack }; call_next(&call);) {
			if (count_call(match, &call, index))
				return -ENOMEM;
		}
	}
	return 0;
}

struct stack_match *stack_match_new(const struct profile *const *profiles, size_t count)
{
	struct stack_match *match = calloc(1, sizeof(*match));
	bool failed;

	if (!match)
		return NULL;
	match->keys = stack_table_new(0);
	match->arena = arena_new();
	failed = !match->keys || !match->arena;
	for (size_t i = 0; i < count; i++) {
		note_profile(match, profiles[i]);
		match->profile_count += profiles[i]->row_count != 0;
		match->mixed_tools |=
			name_compare(profiles[i]->origin.tool, profiles[0]->origin.tool) != 0;
	}
	for (size_t i = 0; !failed && i < count; i++)
		failed = count_profile(match, profiles[i], i) != 0;
	if (!failed)
		return match;
	stack_match_free(match);
	return NULL;
}

void stack_match_free(struct stack_match *match)
{
	if (!match)
		return;
	hashmap_clear(&match->modules, NULL);
	hashmap_clear(&match->functions, NULL);
	stack_table_free(match->keys);
	arena_free(match->arena);
	free(match->frames);
	free(match);
}

enum space_kind stack_match_space(const struct stack_match *match, enum space_kind kind)
{
	uint32_t named = match->spaces & ((1U << SPACE_KINDS) - 1) & ~(1U << SPACE_CUSTOM);

	if (kind == SPACE_CUSTOM && __builtin_popcount(named) == 1)
		return (enum space_kind)__builtin_ctz(named);
	return kind;
}

static int push(struct stack_match *match, struct frame *frame)
{
	return frame ? ARRAY_PUSH(match->frames, match->depth, match->capacity, frame) : -ENOMEM;
}

/* An inlined call counts only where every profile could have shown it. */
static bool is_seen_by_all(const struct stack_match *match, const struct inventory *module,
			   const char *name)
{
	const struct inventory *function = hashmap_get(&match->functions, (uintptr_t)name);

	if (module && module->with_source.profiles < module->present.profiles)
		return false;
	return !function || function->present.profiles == match->profile_count;
}

static int push_call(struct stack_match *match, const struct call *call)
{
	const char *library = frame_library(call->frame), *name;
	const struct inventory *module = library ? module_inventory(match, library) : NULL;
	struct label room;

	if (library && !module)
		return -ENOMEM;
	if (module && !module->lacks_build_id && !module->rebuilt && call->frame->offset &&
	    !match->mixed_tools && !match->names_only) {
		struct frame_text place = { .module = library, .offset = call->frame->offset };

		return call->inlined ? 0 : push(match, stack_table_import(match->keys, &place));
	}
	/* A frame that has no name in another build can be matched only by its module. */
	if (module && (module->rebuilt || !strcmp(library, JIT_MODULE_PATH)) &&
	    !frame_function(call->frame))
		name = library;
	else
		name = stable_name(match, call_name(call, &room));
	if (!name)
		return -ENOMEM;
	if (call->inlined && !is_seen_by_all(match, module, name))
		return 0;
	return push(match, stack_table_label(match->keys, name));
}

const struct stack *stack_match_key(struct stack_match *match, const struct stack *stack)
{
	struct stack key = { .space = stack_match_space(match, stack->space) };
	struct label room;

	match->depth = 0;
	for (struct call call = { stack }; call_next(&call);) {
		/* Tools differ in how much of the allocator they show. */
		if (match->mixed_tools && !match->depth &&
		    allocator_function(call_name(&call, &room), NULL))
			continue;
		if (push_call(match, &call))
			return NULL;
	}
	key.frames = match->frames;
	key.depth = (uint32_t)match->depth;
	return stack_table_intern(match->keys, &key);
}
