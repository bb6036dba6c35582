/* The stack builder of the readers. */
#include "stack_builder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "symbols/demangle.h"
#include "util/array.h"
#include "util/units.h"

#define MAX_SPELLING_MEMORY (32 * MIB)

struct spelling {
	struct frame *frame;
	const char *text;
	size_t length;
};

void stack_builder_release(struct stack_builder *builder)
{
	hashmap_clear(&builder->spellings, free);
	free(builder->frames);
}

struct frame *stack_builder_frame(struct stack_builder *builder, struct frame_text text,
				  struct line line)
{
	char *readable = line.function ? demangle(line.function) : NULL;
	struct frame *frame;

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
	if (!frame || ARRAY_RESERVE(builder->frames, builder->capacity, builder->depth + 1))
		return -ENOMEM;
	builder->frames[builder->depth++] = frame;
	return 0;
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

static bool same_spelling(const void *item, const void *key)
{
	const struct spelling *a = item, *b = key;

	return a->length == b->length && !memcmp(a->text, b->text, a->length);
}

struct frame *stack_builder_recall(const struct stack_builder *builder, const char *text,
				   size_t length)
{
	struct spelling key = { .text = text, .length = length };
	const struct spelling *known =
		hashmap_find(&builder->spellings, hash_bytes(text, length, 0), same_spelling, &key);

	return known ? known->frame : NULL;
}

int stack_builder_remember(struct stack_builder *builder, const char *text, size_t length,
			   struct frame *frame)
{
	struct spelling *spelling = frame ? malloc(sizeof(*spelling) + length) : NULL;
	int err;

	if (!spelling)
		return -ENOMEM;
	if (builder->spelling_memory > MAX_SPELLING_MEMORY) {
		hashmap_clear(&builder->spellings, free);
		builder->spelling_memory = 0;
	}
	builder->spelling_memory += sizeof(*spelling) + length;
	*spelling = (struct spelling){ frame, memcpy(spelling + 1, text, length), length };
	err = hashmap_insert(&builder->spellings, hash_bytes(text, length, 0), spelling);
	if (err)
		free(spelling);
	return err;
}

void *stack_builder_record(struct hashmap *table, uint64_t key, size_t size)
{
	void *item = hashmap_get(table, key);

	if (item)
		return item;
	item = calloc(1, size);
	if (item && !hashmap_put(table, key, item))
		return item;
	free(item);
	return NULL;
}
