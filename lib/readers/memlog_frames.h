/* SPDX-License-Identifier: GPL-2.0 */
/* The frames of a memlog record, with better names from the programs where those are at hand. */
#pragma once

#include "reader.h"
#include "stack_builder.h"

/* Start with { reading, builder }. */
struct memlog_frames {
	const struct reading *reading;
	struct stack_builder builder;
	struct hashmap files;
};

/*
 * Makes a stack of what follows a record's numbers. Fails with -EINVAL if that is no list of
 * frames.
 */
int memlog_frames_stack(struct memlog_frames *frames, const char *text, const struct stack **stack);
void memlog_frames_release(struct memlog_frames *frames);
