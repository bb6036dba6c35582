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

void import_release(struct import *import)
{
	table_clear(&import->spellings, free);
	free(import->frames);
}

struct frame *import_frame(struct import *import, struct frame_text text, struct line line)
{
	char *readable = line.function ? demangle(line.function) : NULL;
	struct frame *frame;

	if (readable)
		line.function = readable;
	text.lines = &line;
	text.line_count = line.function || line.file;
	frame = stack_table_import(import->stacks, &text);
	free(readable);
	return frame;
}

int import_push(struct import *import, struct frame *frame)
{
	if (import->depth == STACK_MAX_DEPTH)
		return -E2BIG;
	if (!frame || ARRAY_RESERVE(import->frames, import->capacity, import->depth + 1))
		return -ENOMEM;
	import->frames[import->depth++] = frame;
	return 0;
}

void import_reverse(struct import *import)
{
	for (size_t low = 0, high = import->depth; low + 1 < high; low++) {
		struct frame *frame = import->frames[--high];

		import->frames[high] = import->frames[low];
		import->frames[low] = frame;
	}
}

const struct stack *import_stack(struct import *import)
{
	struct stack model = { .space = import->space };

	if (!import->depth && import_push(import, stack_table_label(import->stacks, "[no stack]")))
		return NULL;
	model.frames = import->frames;
	model.depth = (uint32_t)import->depth;
	import->depth = 0;
	return stack_table_intern(import->stacks, &model);
}

static bool same_spelling(const void *item, const void *key)
{
	const struct spelling *a = item, *b = key;

	return a->length == b->length && !memcmp(a->text, b->text, a->length);
}

struct frame *import_recall(const struct import *import, const char *text, size_t length)
{
	struct spelling key = { .text = text, .length = length };
	const struct spelling *known =
		table_find(&import->spellings, hash_bytes(text, length, 0), same_spelling, &key);

	return known ? known->frame : NULL;
}

int import_remember(struct import *import, const char *text, size_t length, struct frame *frame)
{
	struct spelling *spelling = frame ? malloc(sizeof(*spelling) + length) : NULL;
	int err;

	if (!spelling)
		return -ENOMEM;
	if (import->spelling_memory > MAX_SPELLING_MEMORY) {
		table_clear(&import->spellings, free);
		import->spelling_memory = 0;
	}
	import->spelling_memory += sizeof(*spelling) + length;
	*spelling = (struct spelling){ frame, memcpy(spelling + 1, text, length), length };
	err = table_insert(&import->spellings, hash_bytes(text, length, 0), spelling);
	if (err)
		free(spelling);
	return err;
}

void *import_record(struct table *table, uint64_t key, size_t size)
{
	void *item = table_get(table, key);

	if (item)
		return item;
	item = calloc(1, size);
	if (item && !table_put(table, key, item))
		return item;
	free(item);
	return NULL;
}
