// SPDX-License-Identifier: GPL-2.0
/*
 * Matches an entry against the stack that valgrind would have seen. The entry's calls must be the
 * innermost ones, in order. Each pattern covers a whole name, and an inlined call counts as a call.
 *
 * valgrind replaces the allocator with a library of its own, whose functions call each other in
 * ways that differ between its releases. So a stack may start in several ways.
 */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "model/calls.h"
#include "util/base.h"
#include "util/str.h"
#include "util/wildcard.h"
#include "valgrind_entry.h"

#define UNKNOWN "???"
#define ALLOCATOR_SOURCE "vg_replace_malloc.c"
#define ALLOCATOR_LIBRARY "vgpreload_memcheck"
#define ALLOCATOR_PATH "/usr/libexec/valgrind/" ALLOCATOR_LIBRARY "-amd64-linux.so"

static const struct stack_start {
	const char *label; /* of our first frame */
	const char *calls[2]; /* innermost first */
	bool only_if_new; /* the old block was NULL */
} starts[] = {
	{ "operator new", { "_Znwm" } },
	{ "operator new", { "_ZnwmRKSt9nothrow_t" } },
	{ "operator new", { "_ZnwmSt11align_val_t" } },
	{ "operator new", { "_ZnwmSt11align_val_tRKSt9nothrow_t" } },
	{ "operator new[]", { "_Znam" } },
	{ "operator new[]", { "_ZnamRKSt9nothrow_t" } },
	{ "operator new[]", { "_ZnamSt11align_val_t" } },
	{ "operator new[]", { "_ZnamSt11align_val_tRKSt9nothrow_t" } },
	{ "posix_memalign", { "memalign", "posix_memalign" } },
	{ "aligned_alloc", { "memalign" } },
	{ "valloc", { "memalign" } },
	{ "reallocarray", { "realloc" } },
	{ "realloc", { "malloc" }, true },
	{ "realloc", { "malloc", "realloc" }, true },
	{ "reallocarray", { "malloc" }, true },
};

/* A place in a stack: first come the allocator's calls, and then those of the program. */
struct stack_cursor {
	const char *const *allocator;
	size_t allocator_count;
	struct call call;
	const char *replaced; /* the allocator's function, until `call` has a frame */
};

static bool advance(struct stack_cursor *cursor)
{
	if (!cursor->allocator_count)
		return call_next(&cursor->call);
	cursor->allocator_count--;
	cursor->replaced = *cursor->allocator++;
	return true;
}

static bool fits(const struct valgrind_location *location, const char *text)
{
	if (strncmp(location->pattern, text, location->literal_length) != 0)
		return false;
	if (!location->pattern[location->literal_length])
		return !text[location->literal_length];
	return !fnmatch(location->pattern, text, 0);
}

/* valgrind shows the version of a symbol only where libc's debug file is installed. */
static bool fits_symbol(const struct valgrind_location *location, const char *symbol)
{
	const char *version;
	char bare[256];

	if (fits(location, symbol))
		return true;
	version = strchr(symbol, '@');
	if (!version || (size_t)(version - symbol) >= sizeof(bare))
		return false;
	*(char *)mempcpy(bare, symbol, (size_t)(version - symbol)) = '\0';
	return fits(location, bare);
}

static bool fits_function(const struct valgrind_location *location, const struct call *call)
{
	const char *function = call->line ? call->line->function : NULL;

	if (!function)
		return fits(location, UNKNOWN);
	/* This is valgrind's name for a call that was inlined from another unit. */
	if (call->inlined && !strcmp(location->pattern, "UnknownInlinedFun"))
		return true;
	if (str_starts_with(function, "__libc_start_") && fits(location, "(below main)"))
		return true;
	/* valgrind refuses the system call clone3, so glibc falls back to clone. */
	if (!strcmp(function + strspn(function, "_"), "clone3") && fits(location, "clone"))
		return true;
	return fits_symbol(location, call->line->symbol ? call->line->symbol : function);
}

static bool fits_allocator(const struct valgrind_location *location, const char *function)
{
	if (location->kind == LOCATION_FUNCTION)
		return fits(location, function);
	if (location->kind == LOCATION_SOURCE)
		return fits(location, ALLOCATOR_SOURCE);
	return strstr(location->pattern, ALLOCATOR_LIBRARY) || fits(location, ALLOCATOR_PATH);
}

static bool fits_place(const struct valgrind_location *location, const struct frame *frame)
{
	if (!location->file && !location->offset)
		return true;
	if (!frame || !frame->module)
		return false;
	if (location->file)
		return wildcard_matches(location->file, frame_library(frame));
	return location->offset == frame->offset &&
	       (!location->build_id || str_equal(location->build_id, frame->module->build_id));
}

static bool fits_call(const struct valgrind_location *location, const struct stack_cursor *cursor)
{
	const struct call *call = &cursor->call;

	if (!fits_place(location, call->frame))
		return false;
	if (!call->frame)
		return fits_allocator(location, cursor->replaced);
	if (location->kind == LOCATION_FUNCTION)
		return fits_function(location, call);
	if (location->kind == LOCATION_OBJECT)
		return fits(location, call->frame->module ? call->frame->module->path : UNKNOWN);
	return call->line && call->line->file && fits(location, path_base(call->line->file)) &&
	       (!location->line || location->line == call->line->number);
}

/* On a mismatch the latest "..." takes one more call. An earlier one never needs to. */
static bool fits_stack(const struct valgrind_entry *entry, struct stack_cursor cursor)
{
	struct stack_cursor retry = cursor;
	size_t next = 0, after_ellipsis = 0;

	while (next < entry->count) {
		if (entry->locations[next].kind == LOCATION_ANY_CALLS) {
			after_ellipsis = ++next;
			retry = cursor;
			continue;
		}
		if (!advance(&cursor))
			return false;
		if (fits_call(&entry->locations[next], &cursor)) {
			next++;
			continue;
		}
		if (!after_ellipsis)
			return false;
		advance(&retry);
		cursor = retry;
		next = after_ellipsis;
	}
	return true;
}

static bool fits_with_start(const struct valgrind_entry *entry, const struct stack *stack,
			    const char *const *calls, size_t count)
{
	return fits_stack(entry,
			  (struct stack_cursor){ calls, count, { stack, .frame_index = 1 } });
}

enum valgrind_match valgrind_entry_match(const struct valgrind_entry *entry,
					 const struct stack *stack)
{
	const char *label = NULL;

	/* Another tool's capture may not say what its stacks are of. */
	if (!stack->depth || (stack->space != SPACE_HEAP && stack->space != SPACE_CUSTOM))
		return VALGRIND_NO_MATCH;
	if (stack->space == SPACE_HEAP && !stack->frames[0]->module)
		label = frame_function(stack->frames[0]);
	if (label ? fits_with_start(entry, stack, &label, 1) :
		    fits_stack(entry, (struct stack_cursor){ .call = { stack } }))
		return VALGRIND_MATCH;
	for (const struct stack_start *start = starts; label && start < starts + ARRAY_SIZE(starts);
	     start++) {
		if (!strcmp(start->label, label) &&
		    fits_with_start(entry, stack, start->calls, 1 + (start->calls[1] != NULL)))
			return start->only_if_new ? VALGRIND_MATCH_IF_NEW : VALGRIND_MATCH;
	}
	return VALGRIND_NO_MATCH;
}
