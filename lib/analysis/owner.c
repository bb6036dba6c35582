// SPDX-License-Identifier: GPL-2.0
/*
 * Walks a stack outwards, past allocators, standard libraries and wrappers. An owner depends on
 * nothing but its own stack, so it is the same in every view, snapshot and run.
 */
#include "owner.h"

#include <ctype.h>
#include <string.h>

#include "abi/known_files.h"
#include "allocators.h"
#include "script_frames.h"
#include "short_name.h"
#include "stack_pattern.h"
#include "util/base.h"
#include "util/str.h"
#include "util/wildcard.h"

/* A stripped program's wrapper may do its work in so many static functions, which have no names. */
#define MAX_NAMELESS_HELPERS 3
/* A kernel function allocates for a module that calls it through at most so many frames. */
#define MAX_FRAMES_BELOW_MODULE 6

static const char *const standard_sources[] = {
	"/include/c++/",      "^/usr/include/",	    "/libstdc++-v3/",	   "^/rustc/",
	"^/rust/deps/",	      "/rustlib/src/rust/", "^/usr/src/rustc-",	   "^library/std/src/",
	"^library/test/src/", "^library/core/src/", "^library/alloc/src/",
};
static const char *const standard_namespaces[] = { "std::", "__gnu_cxx::", "__cxxabiv1::" };
/* A C++ program may have namespaces of these names. */
static const char *const standard_crates[] = { "core::", "alloc::", "hashbrown::" };

static bool starts_with_any(const char *const *starts, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++) {
		if (str_starts_with(text, starts[i]))
			return true;
	}
	return false;
}

/* Returns the path that tells the crate of "<Type as Trait>::method": the type's or the trait's. */
static const char *rust_implementer(const char *name)
{
	const char *type = name + strspn(name, "<&[*"), *path = strstr(type, "::");
	const char *trait = strstr(type, " as ");

	if (trait && (!path || path > trait))
		return trait + strlen(" as ");
	if (str_starts_with(type, "mut ") || str_starts_with(type, "dyn "))
		return strchr(type, ' ') + 1;
	/* Only the standard library has methods on a primitive type: "<[u8]>::to_vec". */
	return path && path > type && path[-1] == '>' ? "core::" : type;
}

static bool has_standard_name(const char *function)
{
	bool rust = *function == '<' || !strchr(function, '(');
	struct label buffer;
	const char *name;

	if (!strstr(function, "::"))
		return false;
	name = short_name(function, false, &buffer);
	if (*name == '<')
		name = rust_implementer(name);
	return starts_with_any(standard_namespaces, ARRAY_SIZE(standard_namespaces), name) ||
	       (rust && starts_with_any(standard_crates, ARRAY_SIZE(standard_crates), name));
}

/* Templates are compiled into the program, and some have no qualified name, only a source file. */
static bool is_standard(const struct call *call)
{
	const struct line *line = call->line;

	if (file_has_traits(frame_library(call->frame), FILE_IS_STANDARD))
		return true;
	return line &&
	       (patterns_match(standard_sources, ARRAY_SIZE(standard_sources), line->file) ||
		(line->function && has_standard_name(line->function)));
}

enum code_kind call_code_kind(const struct call *call, const struct owner_rules *rules)
{
	const struct option_list *extra = rules ? &rules->allocators : NULL;

	/* What was inlined into an allocator is part of it. */
	if (allocator_function(frame_function(call->frame), extra) ||
	    (call->inlined && allocator_function(call->line->function, extra)))
		return CODE_ALLOCATOR;
	if (allocator_module(call->frame, extra))
		return CODE_C_LIBRARY;
	return is_standard(call) ? CODE_STANDARD_LIBRARY : CODE_USER;
}

/* C programs name a wrapper after what it wraps: zmalloc, g_strdup, ngx_alloc, sqlite3Malloc. */
static bool has_wrapper_name(const char *function)
{
	static const char *const wrapped[] = { "malloc",   "calloc", "realloc", "zalloc",
					       "memalign", "strdup", "strndup", "memdup" };
	const char *colon, *name;
	struct label buffer;
	size_t length;

	/* A function with no parameters cannot pass a size on. */
	if (strstr(function, "()"))
		return false;
	name = short_name(function, false, &buffer);
	colon = strrchr(name, ':');
	name = colon ? colon + 1 : name;
	for (size_t i = 0; i < ARRAY_SIZE(wrapped); i++) {
		if (strcasestr(name, wrapped[i]))
			return true;
	}
	length = strcspn(name, ".@");
	while (length && isdigit((unsigned char)name[length - 1]))
		length--;
	return length > strlen("alloc") &&
	       !strncasecmp(name + length - strlen("alloc"), "alloc", strlen("alloc"));
}

/*
 * With debug information the signature decides, and without it the name. In the kernel, a name such
 * as d_alloc or sk_alloc makes an object of one type, and tells more than its caller's.
 */
static bool is_wrapper(const struct call *call)
{
	const struct line *line = call->line;
	enum space_kind space = call->stack->space;

	if (!line || line->wrapper || line->file)
		return line && line->wrapper;
	return line->function &&
	       (space == SPACE_HEAP || space == SPACE_MMAP ||
		(space == SPACE_CUSTOM && !frame_is_in_kernel(call->frame))) &&
	       has_wrapper_name(line->function);
}

static bool is_nameless_helper(struct call call, const struct owner_rules *rules)
{
	const struct module *module = call.frame->module;

	for (int i = 0; i < MAX_NAMELESS_HELPERS && !frame_function(call.frame); i++) {
		if (!call_next(&call) || call.frame->module != module)
			return false;
		if (is_wrapper(&call) || call_code_kind(&call, rules) == CODE_ALLOCATOR)
			return true;
	}
	return false;
}

static struct call first_user_call(const struct stack *stack, const struct owner_rules *rules)
{
	struct call call = { stack }, in_library = { stack }, wrapper = { stack };

	while (call_next(&call)) {
		enum code_kind kind = call_code_kind(&call, rules);

		if (kind == CODE_USER && !is_wrapper(&call) && !is_nameless_helper(call, rules))
			return call;
		if (kind == CODE_USER)
			wrapper = call;
		else if (kind != CODE_ALLOCATOR && !in_library.frame)
			in_library = call;
	}
	if (wrapper.frame)
		return wrapper;
	return in_library.frame ? in_library : call;
}

static bool is_selected(const struct frame *frame, const struct owner_rules *rules)
{
	for (size_t i = 0; rules && i < rules->only.count; i++) {
		if (kernel_module_matches(frame, rules->only.items[i]))
			return true;
	}
	return false;
}

/* The core of the kernel is a driver's standard library: kasprintf() and alloc_skb() serve it. */
static struct call module_call(struct call first, const struct owner_rules *rules)
{
	struct call call = first, near = { 0 };

	do {
		if (!frame_is_in_kernel_module(call.frame) || is_wrapper(&call) ||
		    call_code_kind(&call, rules) != CODE_USER)
			continue;
		if (is_selected(call.frame, rules))
			return call;
		if (!near.frame && call.frame_index - first.frame_index <= MAX_FRAMES_BELOW_MODULE)
			near = call;
	} while (call_next(&call));
	return near.frame ? near : first;
}

/* A runtime is a script's standard library. A native extension between the two is not. */
static struct call script_call(struct call first, const struct owner_rules *rules)
{
	struct call call = first, extension = { 0 };

	while (!call_is_in_users_script(&call)) {
		if (!extension.frame && !call_is_in_runtime(&call) && !is_wrapper(&call) &&
		    call_code_kind(&call, rules) == CODE_USER)
			extension = call;
		if (!call_next(&call))
			return first;
	}
	return extension.frame ? extension : call;
}

struct call stack_owner(const struct stack *stack, const struct owner_rules *rules)
{
	struct call owner = first_user_call(stack, rules);

	if (!owner.frame)
		return owner;
	if (frame_is_in_kernel(owner.frame))
		return module_call(owner, rules);
	return call_is_in_runtime(&owner) ? script_call(owner, rules) : owner;
}
