/* Takes a census of the modules and functions of some profiles, and boils stacks down by it. */
#include "stack_match.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "allocators.h"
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
struct census {
	struct presence present, with_source;
	const char *build_id;
	bool lacks_build_id, rebuilt;
};

struct likeness {
	struct stack_table *keys;
	struct arena *arena;
	struct table modules, functions; /* by interned name */
	size_t profile_count;
	bool mixed_tools; /* offsets, and the allocators' own frames, cannot be compared */
	bool names_only; /* some profile has no modules */
	uint32_t spaces;
	struct frame **frames; /* of the key that is being built */
	size_t depth, capacity;
};

/* Whether a compiler or a linker added the rest of a name. Go and Java have dots of their own. */
static bool is_suffix(const char *rest)
{
	static const char *const numbered[] = { ".isra.", ".constprop.", ".part.",
						".cold.", ".llvm.",	 ".lto_priv." };

	for (size_t i = 0; *rest == '.' && i < ARRAY_SIZE(numbered); i++) {
		size_t length = strlen(numbered[i]);

		if (!strncmp(rest, numbered[i], length) && isdigit((unsigned char)rest[length]))
			return true;
	}
	return *rest == '@' || !strcmp(rest, ".cold") || text_starts_with(rest, CLONE);
}

/* Drops what changes from build to build or from run to run. */
static const char *stable_name(struct likeness *likeness, const char *name)
{
	const size_t rust_tail = strlen(RUST_HASH) + RUST_HASH_DIGITS;
	size_t length = strlen(name);

	if (text_starts_with(name, "0x") && length > 2 + PAGE_OFFSET_DIGITS &&
	    strspn(name + 2, HEX_DIGITS) == length - 2)
		return stack_table_string(likeness->keys, name + length - PAGE_OFFSET_DIGITS,
					  PAGE_OFFSET_DIGITS);
	for (size_t i = 1; i < length; i++) {
		if (is_suffix(name + i))
			length = i;
	}
	if (length > rust_tail &&
	    !strncmp(name + length - rust_tail, RUST_HASH, strlen(RUST_HASH)) &&
	    strspn(name + length - RUST_HASH_DIGITS, HEX_DIGITS) == RUST_HASH_DIGITS)
		length -= rust_tail;
	return stack_table_string(likeness->keys, name, length);
}

/* `name` is interned, or NULL because that failed. */
static struct census *census_of(struct likeness *likeness, struct table *table, const char *name)
{
	struct census *census = table_get(table, (uintptr_t)name);

	if (census || !name)
		return census;
	census = arena_alloc(likeness->arena, 1, sizeof(*census));
	return census && !table_put(table, (uintptr_t)name, census) ? census : NULL;
}

static struct census *module_census(struct likeness *likeness, const char *library)
{
	return census_of(likeness, &likeness->modules,
			 stack_table_string(likeness->keys, library, SIZE_MAX));
}

static void mark(struct presence *presence, size_t profile)
{
	if (!presence->profiles || presence->latest != profile)
		presence->profiles++;
	presence->latest = profile;
}

static int count_call(struct likeness *likeness, const struct call *call, size_t profile)
{
	const char *library = frame_library(call->frame), *build_id;
	struct census *census;
	struct label room;

	if (likeness->names_only) {
		census = census_of(likeness, &likeness->functions,
				   stable_name(likeness, call_name(call, &room)));
		if (!census)
			return -ENOMEM;
		mark(&census->present, profile);
	}
	if (!library)
		return 0;
	census = module_census(likeness, library);
	if (!census)
		return -ENOMEM;
	mark(&census->present, profile);
	if (call->inlined || (call->line && call->line->file))
		mark(&census->with_source, profile);
	build_id = call->frame->module->build_id;
	if (!build_id || !*build_id)
		census->lacks_build_id = true;
	else if (!census->build_id)
		census->build_id = build_id;
	else if (strcmp(census->build_id, build_id) != 0)
		census->rebuilt = true;
	return 0;
}

static void survey(struct likeness *likeness, const struct profile *profile)
{
	bool modules = false;

	likeness->spaces |= profile->origin.spaces;
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct stack *stack = profile->rows[i].stack;

		stack_name(stack);
		likeness->spaces |= 1U << stack->space;
		for (uint32_t j = 0; !modules && j < stack->depth; j++)
			modules = stack->frames[j]->module != NULL;
	}
	likeness->names_only |= profile->row_count && !modules;
}

static int count_profile(struct likeness *likeness, const struct profile *profile, size_t index)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		for (struct call call = { profile->rows[i].stack }; call_next(&call);) {
			if (count_call(likeness, &call, index))
				return -ENOMEM;
		}
	}
	return 0;
}

static const char *tool_of(const struct profile *profile)
{
	return profile->origin.tool ? profile->origin.tool : "";
}

struct likeness *likeness_new(const struct profile *const *profiles, size_t count)
{
	struct likeness *likeness = calloc(1, sizeof(*likeness));
	bool failed;

	if (!likeness)
		return NULL;
	likeness->keys = stack_table_new(0);
	likeness->arena = arena_new();
	failed = !likeness->keys || !likeness->arena;
	for (size_t i = 0; i < count; i++) {
		survey(likeness, profiles[i]);
		likeness->profile_count += profiles[i]->row_count != 0;
		likeness->mixed_tools |= strcmp(tool_of(profiles[i]), tool_of(profiles[0])) != 0;
	}
	for (size_t i = 0; !failed && i < count; i++)
		failed = count_profile(likeness, profiles[i], i) != 0;
	if (!failed)
		return likeness;
	likeness_free(likeness);
	return NULL;
}

void likeness_free(struct likeness *likeness)
{
	if (!likeness)
		return;
	table_clear(&likeness->modules, NULL);
	table_clear(&likeness->functions, NULL);
	stack_table_free(likeness->keys);
	arena_free(likeness->arena);
	free(likeness->frames);
	free(likeness);
}

enum space_kind likeness_space(const struct likeness *likeness, enum space_kind kind)
{
	uint32_t named = likeness->spaces & ((1U << SPACE_KINDS) - 1) & ~(1U << SPACE_CUSTOM);

	if (kind == SPACE_CUSTOM && __builtin_popcount(named) == 1)
		return (enum space_kind)__builtin_ctz(named);
	return kind;
}

static int push(struct likeness *likeness, struct frame *frame)
{
	if (!frame || ARRAY_RESERVE(likeness->frames, likeness->capacity, likeness->depth + 1))
		return -ENOMEM;
	likeness->frames[likeness->depth++] = frame;
	return 0;
}

/* An inlined call counts only where every profile could have shown it. */
static bool is_seen_by_all(const struct likeness *likeness, const struct census *module,
			   const char *name)
{
	const struct census *function = table_get(&likeness->functions, (uintptr_t)name);

	if (module && module->with_source.profiles < module->present.profiles)
		return false;
	return !function || function->present.profiles == likeness->profile_count;
}

static int push_call(struct likeness *likeness, const struct call *call)
{
	const char *library = frame_library(call->frame), *name;
	const struct census *module = library ? module_census(likeness, library) : NULL;
	struct label room;

	if (library && !module)
		return -ENOMEM;
	if (module && !module->lacks_build_id && !module->rebuilt && call->frame->offset &&
	    !likeness->mixed_tools && !likeness->names_only) {
		struct frame_text place = { .module = library, .offset = call->frame->offset };

		return call->inlined ? 0 :
				       push(likeness, stack_table_import(likeness->keys, &place));
	}
	/* Of a nameless frame in another build, only its module is left to go by. */
	if (module && module->rebuilt && !frame_function(call->frame))
		name = library;
	else
		name = stable_name(likeness, call_name(call, &room));
	if (!name)
		return -ENOMEM;
	if (call->inlined && !is_seen_by_all(likeness, module, name))
		return 0;
	return push(likeness, stack_table_label(likeness->keys, name));
}

const struct stack *likeness_key(struct likeness *likeness, const struct stack *stack)
{
	struct stack key = { .space = likeness_space(likeness, stack->space) };
	struct label room;

	likeness->depth = 0;
	for (struct call call = { stack }; call_next(&call);) {
		/* Tools differ in how much of the allocator they show. */
		if (likeness->mixed_tools && !likeness->depth &&
		    allocator_function(call_name(&call, &room), NULL))
			continue;
		if (push_call(likeness, &call))
			return NULL;
	}
	key.frames = likeness->frames;
	key.depth = (uint32_t)likeness->depth;
	return stack_table_intern(likeness->keys, &key);
}
