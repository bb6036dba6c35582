// SPDX-License-Identifier: GPL-2.0
/* The stack builder of the readers. */
#include "stack_builder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "symbols/demangle.h"
#include "util/array.h"
#include "util/base.h"
#include "util/units.h"

#define MAX_CACHE_MEMORY (32 * MIB)

struct cached_frame {
	struct frame *frame;
	const char *text;
	size_t length;
};

void stack_builder_release(struct stack_builder *builder)
{
	hashmap_clear(&builder->cache, free);
	free(builder->frames);
}

static bool is_full(const struct stack_builder *builder)
{
	return stack_table_memory(builder->stacks) >= stack_table_limit(builder->stacks);
}

struct frame *stack_builder_frame(struct stack_builder *builder, struct frame_text text,
				  struct line line)
{
	struct frame *frame;
	char *readable;

	/* A stack with a new frame is new, and would not fit anyway. */
	if (is_full(builder))
		return stack_table_overflow_frame(builder->stacks);
	readable = line.function ? demangle(line.function) : NULL;
	if (readable)
		line.function = readable;
	text.lines = &line;
	text.line_count = line.function || line.file;
	frame = stack_table_import(builder->stacks, &text);
	free(readable);
	return frame;
}

int stack_builder_push(struct stack_builder *builder, struct frame *frame)
{
	if (builder->depth == STACK_MAX_DEPTH)
		return -E2BIG;
	return frame ? ARRAY_PUSH(builder->frames, builder->depth, builder->capacity, frame) :
		       -ENOMEM;
}

void stack_builder_reverse(struct stack_builder *builder)
{
	for (size_t low = 0, high = builder->depth; low + 1 < high; low++) {
		struct frame *frame = builder->frames[--high];

		builder->frames[high] = builder->frames[low];
		builder->frames[low] = frame;
	}
}

const struct stack *stack_builder_stack(struct stack_builder *builder)
{
	struct stack model = { .space = builder->space };

	if (!builder->depth &&
	    stack_builder_push(builder, stack_table_label(builder->stacks, "[no stack]")))
		return NULL;
	model.frames = builder->frames;
	model.depth = (uint32_t)builder->depth;
	builder->depth = 0;
	return stack_table_intern(builder->stacks, &model);
}

static bool same_text(const void *item, const void *key)
{
	const struct cached_frame *a = item, *b = key;

	return a->length == b->length && !memcmp(a->text, b->text, a->length);
}

struct frame *stack_builder_recall(const struct stack_builder *builder, const char *text,
				   size_t length)
{
	struct cached_frame key = { .text = text, .length = length };
	const struct cached_frame *known =
		hashmap_find(&builder->cache, hash_bytes(text, length, 0), same_text, &key);

	return known ? known->frame : NULL;
}

int stack_builder_push_new(struct stack_builder *builder, const char *text, size_t length,
			   struct frame *frame)
{
	struct cached_frame *cached;

	if (!frame || is_full(builder))
		return stack_builder_push(builder, frame);
	if (builder->cache_memory > MIN(MAX_CACHE_MEMORY, stack_table_limit(builder->stacks))) {
		hashmap_clear(&builder->cache, free);
		builder->cache_memory = 0;
	}
	cached = hashmap_add_new(&builder->cache, hash_bytes(text, length, 0),
				 sizeof(*cached) + length);
	if (!cached)
		return -ENOMEM;
	builder->cache_memory += sizeof(*cached) + length;
	*cached = (struct cached_frame){ frame, memcpy(cached + 1, text, length), length };
	return stack_builder_push(builder, frame);
}
