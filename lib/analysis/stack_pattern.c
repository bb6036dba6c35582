// SPDX-License-Identifier: GPL-2.0
/* Matches patterns against frames and stacks. */
#include "stack_pattern.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/calls.h"
#include "util/base.h"
#include "util/str.h"
#include "util/wildcard.h"

#define KERNEL_IMAGE "[kernel.kallsyms]"
#define INTERCEPTOR "__interceptor_"

bool patterns_match(const char *const *patterns, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++) {
		if (wildcard_matches(patterns[i], text))
			return true;
	}
	return false;
}

/* As in perf, the kernel's modules are named in brackets. So are a few mappings of a process. */
bool frame_is_in_kernel(const struct frame *frame)
{
	static const char *const in_a_process[] = {
		"^[vdso]", "^[vsyscall]", "^[unknown]",		"^[anon",
		"^[heap]", "^[stack",	  ("^" JIT_MODULE_PATH)
	};
	const char *path = frame->module ? frame->module->path : NULL;

	return path && *path == '[' &&
	       !patterns_match(in_a_process, ARRAY_SIZE(in_a_process), path);
}

bool frame_is_in_kernel_module(const struct frame *frame)
{
	return frame->module && !str_equal(frame->module->path, KERNEL_IMAGE) &&
	       frame_is_in_kernel(frame);
}

static void replace_dashes(char *text)
{
	while ((text = strchr(text, '-')))
		*text = '_';
}

bool kernel_module_matches(const struct frame *frame, const char *pattern)
{
	char name[NAME_MAX], wanted[NAME_MAX];

	if (!frame_is_in_kernel_module(frame) || strlen(pattern) >= sizeof(wanted))
		return false;
	snprintf(wanted, sizeof(wanted), "%s", pattern);
	snprintf(name, sizeof(name), "%s", frame->module->path + 1);
	name[strcspn(name, "]")] = '\0';
	replace_dashes(name);
	replace_dashes(wanted);
	return wildcard_matches(wanted, name);
}

static bool alias_matches(const struct line *line, const char *pattern)
{
	char *copy = line->aliases ? strdup(line->aliases) : NULL;
	bool found = false;

	for (char *rest = copy; rest && !found;)
		found = wildcard_matches(pattern, strsep(&rest, "\n"));
	free(copy);
	return found;
}

/* LeakSanitizer's stacks have its own copies of malloc(), strdup() and others under this name. */
static bool names_interceptor(const char *pattern, const char *function)
{
	size_t length;

	pattern += *pattern == '^';
	if (!function || !str_starts_with(pattern, INTERCEPTOR))
		return false;
	pattern += strlen(INTERCEPTOR);
	length = strcspn(pattern, "$");
	return !strncmp(pattern, function, length) && !function[length];
}

static bool has_name(const struct frame *frame, const char *pattern)
{
	const struct module *module = frame->module;

	for (uint32_t i = 0; i < frame->line_count; i++) {
		const struct line *line = &frame->lines[i];

		if (wildcard_matches(pattern, line->function) ||
		    wildcard_matches(pattern, line->file) || alias_matches(line, pattern) ||
		    names_interceptor(pattern, line->function))
			return true;
	}
	return module && (wildcard_matches(pattern, module->path) ||
			  wildcard_matches(pattern, module->soname) ||
			  wildcard_matches(pattern, module->loaded_as) ||
			  kernel_module_matches(frame, pattern));
}

bool frame_matches(const struct frame *frame, const char *pattern)
{
	const char *scope = strstr(pattern, "$" PATTERN_SCOPE "^");
	char *name;
	bool found;

	if (!scope)
		return has_name(frame, pattern);
	scope += strlen("$");
	if (!wildcard_matches(scope + strlen(PATTERN_SCOPE), frame_library(frame)))
		return false;
	name = strndup(pattern, (size_t)(scope - pattern));
	found = name && has_name(frame, name);
	free(name);
	return found;
}

/* Lowers `first` to the index of the first pattern that the frame matches. */
static int match_frame(struct stack_filter *filter, const struct frame *frame, size_t *first)
{
	const char *const *slot = hashmap_get(&filter->frames, (uintptr_t)frame);

	if (!slot) {
		slot = filter->patterns;
		while (slot < filter->patterns + filter->count && !frame_matches(frame, *slot))
			slot++;
		if (hashmap_put(&filter->frames, (uintptr_t)frame, (void *)slot))
			return -ENOMEM;
	}
	*first = MIN(*first, (size_t)(slot - filter->patterns));
	return 0;
}

int stack_filter_match(struct stack_filter *filter, const struct stack *stack, size_t *first)
{
	int err = 0;

	*first = filter->count;
	for (uint32_t i = 0; !err && *first && i < stack->depth; i++)
		err = match_frame(filter, stack->frames[i], first);
	return !err && *first && stack->site ? match_frame(filter, stack->site, first) : err;
}

void stack_filter_release(struct stack_filter *filter)
{
	hashmap_clear(&filter->frames, NULL);
}
