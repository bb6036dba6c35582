// SPDX-License-Identifier: GPL-2.0
/* Passes over libraries only where a line of the user's lies beyond them, so a walk is never empty.
 */
#include "user_calls.h"

#include <string.h>

#include "analysis/script_frames.h"
#include "analysis/stack_pattern.h"
#include "util/base.h"
#include "util/str.h"

/* Rust calls main(), a thread's closure and each test through a function of this name. */
#define RUST_ENTRY "__rust_begin_short_backtrace"

static const char *const system_folders[] = { "^/usr/lib*.so", "^/lib*.so" };

static bool is_selected(const struct frame *frame, const struct owner_rules *rules)
{
	for (size_t i = 0; rules && i < rules->only.count; i++) {
		if (frame_matches(frame, rules->only.items[i]))
			return true;
	}
	return false;
}

static bool is_in_system_library(const struct call *call)
{
	const struct module *module = call->frame->module;

	return module && !call_has_source(call) && !frame_is_in_kernel(call->frame) &&
	       patterns_match(system_folders, ARRAY_SIZE(system_folders), module->path);
}

static bool is_passed_library(const struct user_calls *walk, const struct call *call)
{
	return call->frame_index <= walk->source_depth && is_in_system_library(call) &&
	       !is_selected(call->frame, walk->rules);
}

static bool is_users(const struct user_calls *walk, const struct call *call)
{
	if (walk->has_script && call_is_in_runtime(call))
		return call_is_in_users_script(call);
	return !is_passed_library(walk, call) && call_code_kind(call, walk->rules) == CODE_USER;
}

static bool has_name(const struct call *call, const char *name)
{
	return call->line && str_equal(call->line->function, name);
}

bool call_is_rust_entry(const struct call *call)
{
	return call->line && call->line->function && strstr(call->line->function, RUST_ENTRY);
}

static bool is_entry(const struct call *call)
{
	return has_name(call, "_start") || call_is_rust_entry(call);
}

/* Rust's test harness wraps the function "name" in "name::{{closure}}". */
static bool wraps_test(const struct call *call, const struct call *test)
{
	const char *name = test->line ? test->line->function : NULL;
	const char *wrapper = call->line ? call->line->function : NULL;

	return name && str_starts_with(wrapper, name) &&
	       str_starts_with(wrapper + strlen(name), "::{") && call_has_source(call) &&
	       call_has_source(test) && call->line->number <= test->line->number;
}

static bool find_caller(const struct user_calls *walk, struct user_call *caller)
{
	struct call call = walk->current.call;

	caller->callee = (struct call){ 0 };
	while (call_next(&call) && !is_entry(&call)) {
		caller->call = call;
		if (is_users(walk, &call))
			return true;
		caller->callee = call;
	}
	return false;
}

bool user_calls_next(struct user_calls *walk)
{
	struct user_calls next = *walk;
	struct user_call beyond;

	if (has_name(&walk->current.call, "main") || is_entry(&walk->current.call) ||
	    !find_caller(walk, &next.current))
		return false;
	if (wraps_test(&next.current.call, &walk->current.call) && !find_caller(&next, &beyond))
		return false;
	*walk = next;
	return true;
}

/* Rust's containers are part of its allocator's crate, and tell more than malloc() does. */
static bool is_plain_allocator(const struct call *call, const struct owner_rules *rules)
{
	struct label made_up;

	return call_code_kind(call, rules) == CODE_ALLOCATOR &&
	       !strstr(call_name(call, &made_up), "::");
}

static bool has_users_source(const struct user_calls *walk, const struct stack *stack,
			     uint32_t frame)
{
	struct call call = { stack, .frame_index = frame };

	while (call.frame_index == frame && call_next(&call)) {
		if (call_has_source(&call) && call_code_kind(&call, walk->rules) == CODE_USER)
			return true;
	}
	return false;
}

static void survey(struct user_calls *walk, struct call call)
{
	walk->source_depth = call.stack->depth;
	while (walk->source_depth && !has_users_source(walk, call.stack, walk->source_depth - 1))
		walk->source_depth--;
	do
		walk->has_script = call_is_in_users_script(&call);
	while (!walk->has_script && call_next(&call));
}

bool user_calls_start(struct user_calls *walk, const struct stack *stack,
		      const struct owner_rules *rules)
{
	struct call owner = stack_owner(stack, rules), call = { stack }, callee = { 0 };

	*walk = (struct user_calls){ { owner }, rules };
	if (!owner.frame)
		return false;
	survey(walk, owner);
	if (is_passed_library(walk, &owner) && user_calls_next(walk)) {
		if (!walk->current.callee.frame)
			walk->current.callee = owner;
		return true;
	}
	while (call_next(&call) && !call_equal(&call, &owner))
		callee = call;
	if (callee.frame && !is_plain_allocator(&callee, rules))
		walk->current.callee = callee;
	return true;
}

static const char *file_of(const struct call *call)
{
	return call->line ? call->line->file : NULL;
}

static uint32_t number_of(const struct call *call)
{
	return call->line ? call->line->number : 0;
}

int call_compare_lines(const struct call *a, const struct call *b)
{
	struct label a_buffer, b_buffer;
	int order;

	if (!a->frame || !b->frame)
		return COMPARE(a->frame != NULL, b->frame != NULL);
	order = strcmp(call_name(a, &a_buffer), call_name(b, &b_buffer));
	if (!order)
		order = name_compare(frame_library(a->frame), frame_library(b->frame));
	if (!order)
		order = name_compare(file_of(a), file_of(b));
	return order ? order : COMPARE(number_of(a), number_of(b));
}

uint64_t call_hash_line(const struct call *call)
{
	struct label made_up;
	const char *texts[] = { call_name(call, &made_up), frame_library(call->frame),
				file_of(call) };
	uint64_t hash = number_of(call);

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (texts[i])
			hash = hash_bytes(texts[i], strlen(texts[i]), hash);
	}
	return hash;
}
