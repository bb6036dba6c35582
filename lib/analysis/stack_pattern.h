/* SPDX-License-Identifier: GPL-2.0 */
/* What the patterns of --suppress and --only match in a stack, whose frames have been named. */
#pragma once

#include "stack.h"
#include "util/hashmap.h"

/* Tells whether any of the patterns matches the text, which may be NULL. */
bool patterns_match(const char *const *patterns, size_t count, const char *text);

/* Tells whether the frame lies in the kernel's image or in one of its modules. */
bool frame_is_in_kernel(const struct frame *frame);
bool frame_is_in_kernel_module(const struct frame *frame);
/* Matches the module's bare name, in which - and _ are the same, as they are to modprobe. */
bool kernel_module_matches(const struct frame *frame, const char *pattern);

/*
 * Matches any name of the frame's function or module, or its source file. Inlined calls count too.
 */
bool frame_matches(const struct frame *frame, const char *pattern);

/* Tries patterns on many stacks, and each frame only once. Fill in the first two members. */
struct stack_filter {
	const char *const *patterns;
	size_t count;
	struct hashmap frames; /* to its first matching pattern's slot, or the slot past the last */
};

/*
 * Finds the index of the first pattern that matches any frame, or `count` if none does. Returns 0
 * or -ENOMEM.
 */
int stack_filter_match(struct stack_filter *filter, const struct stack *stack, size_t *first);
void stack_filter_release(struct stack_filter *filter);
