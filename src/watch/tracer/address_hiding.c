// SPDX-License-Identifier: GPL-2.0
/* Frames are shared with later profiles, so a stack is replaced and never changed. */
#include "address_hiding.h"

#include <errno.h>
#include <stdlib.h>

#include "util/str.h"

/*
 * A program that is not position-independent has its addresses in its file, for all to read. They
 * stay only where they are all that tells its functions apart.
 */
static bool shows_address(const struct frame *frame)
{
	if (!frame->address)
		return false;
	if (!frame->module || !frame->module->path ||
	    str_equal(frame->module->path, JIT_MODULE_PATH))
		return true;
	if (frame_function(frame))
		return frame->offset == frame->address;
	return !frame->offset;
}

static bool has_address(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->depth; i++) {
		if (shows_address(stack->frames[i]))
			return true;
	}
	return stack->site && shows_address(stack->site);
}

static struct frame *hide_frame(struct stack_table *table, struct frame *frame)
{
	struct frame_text text = { .lines = frame->lines, .line_count = frame->line_count };

	if (!shows_address(frame))
		return frame;
	if (frame->module) {
		text.module = frame->module->path;
		text.build_id = frame->module->build_id;
	}
	return stack_table_import(table, &text);
}

static const struct stack *hide_stack(struct stack_table *table, const struct stack *stack)
{
	struct frame **frames = calloc(stack->depth + 1, sizeof(struct frame *));
	struct stack model = *stack;
	bool is_whole = frames != NULL;

	for (uint32_t i = 0; is_whole && i < stack->depth; i++) {
		frames[i] = hide_frame(table, stack->frames[i]);
		is_whole = frames[i] != NULL;
	}
	if (is_whole && stack->site) {
		model.site = hide_frame(table, stack->site);
		is_whole = model.site != NULL;
	}
	model.frames = frames;
	stack = is_whole ? stack_table_intern(table, &model) : NULL;
	free(frames);
	return stack;
}

int profile_hide_addresses(struct profile *profile, struct stack_table **stand_ins)
{
	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		if (!has_address(row->stack))
			continue;
		if (!*stand_ins)
			*stand_ins = stack_table_new(0);
		row->stack = *stand_ins ? hide_stack(*stand_ins, row->stack) : NULL;
		if (!row->stack)
			return -ENOMEM;
	}
	return 0;
}
