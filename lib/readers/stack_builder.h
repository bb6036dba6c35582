/* SPDX-License-Identifier: GPL-2.0 */
/* Builds stacks from the frames that another tool has printed, innermost first. */
#pragma once

#include "stack.h"
#include "util/hashmap.h"

/* No allocation is this large: a record that says so is damaged. */
#define READER_MAX_SIZE (UINT64_C(1) << 56)

/* Start with { .stacks, .space }. */
struct stack_builder {
	struct stack_table *stacks;
	enum space_kind space;
	struct frame **frames; /* of the stack being built */
	size_t depth, capacity;
	struct hashmap cache;
	size_t cache_memory;
};

void stack_builder_release(struct stack_builder *builder);

/* Interns a frame with one place in the source, whose function may be mangled or missing. */
struct frame *stack_builder_frame(struct stack_builder *builder, struct frame_text text,
				  struct line line);

/* Adds a caller. Fails with -E2BIG past STACK_MAX_DEPTH, and with -ENOMEM for NULL. */
int stack_builder_push(struct stack_builder *builder, struct frame *frame);
/* Reverses the frames, for formats that list the outermost one first. */
void stack_builder_reverse(struct stack_builder *builder);
/* Returns the stack of the frames pushed since the last call, or NULL if memory runs out. */
const struct stack *stack_builder_stack(struct stack_builder *builder);

/*
 * A log repeats the same few frames millions of times, and only the first needs parsing. This is a
 * cache of bounded size: it may forget.
 */
struct frame *stack_builder_recall(const struct stack_builder *builder, const char *text,
				   size_t length);
/* Pushes the frame that a text has been parsed to, and remembers it for that text. */
int stack_builder_push_new(struct stack_builder *builder, const char *text, size_t length,
			   struct frame *frame);
