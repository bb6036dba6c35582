/* Builds stacks from the frames that another tool has spelled out, innermost first. */
#pragma once

#include "stack.h"
#include "util/hashmap.h"

/* No allocation is this large: a record that says so is damaged. */
#define IMPORT_MAX_SIZE (UINT64_C(1) << 56)

/* Start with { .stacks, .space }. */
struct import {
	struct stack_table *stacks;
	enum space_kind space;
	struct frame **frames; /* of the stack being built */
	size_t depth, capacity;
	struct table spellings;
	size_t spelling_memory;
};

void import_release(struct import *import);

/* Interns a frame with one place in the source, whose function may be mangled or missing. */
struct frame *import_frame(struct import *import, struct frame_text text, struct line line);

/* Adds a caller. Fails with -E2BIG past STACK_MAX_DEPTH, and with -ENOMEM for NULL. */
int import_push(struct import *import, struct frame *frame);
/* For formats that list the outermost frame first. */
void import_reverse(struct import *import);
/* The stack of the frames pushed since the last one, or NULL if memory runs out. */
const struct stack *import_stack(struct import *import);

/*
 * A log spells the same few frames millions of times, and only the first needs parsing. This is a
 * cache of bounded size: it may forget.
 */
struct frame *import_recall(const struct import *import, const char *text, size_t length);
int import_remember(struct import *import, const char *text, size_t length, struct frame *frame);

/* The item of a key in a table that owns its items, zeroed at first. NULL if memory runs out. */
void *import_record(struct table *table, uint64_t key, size_t size);
