/* SPDX-License-Identifier: GPL-2.0 */
/* A named stack as a list of calls, in which an inlined call counts like any other. */
#pragma once

#include <limits.h>

#include "stack.h"

/* Start with { stack }, and call call_next() until it says that there are no more. */
struct call {
	const struct stack *stack;
	const struct frame *frame;
	const struct line *line; /* NULL if nothing is known of the frame */
	bool inlined;
	uint32_t frame_index, line_index; /* of the next call */
};

/* Moves to the next call outwards. Returns false if there is none. */
bool call_next(struct call *call);

/* Room for a name that has to be made up. */
struct label {
	char text[NAME_MAX + 24];
};

/* Returns the function's name, or failing that "libc.so.6+0x1234", "0x7f00c0de" or "[unknown]". */
const char *call_name(const struct call *call, struct label *room);
/* Does the same for the function whose code the frame lies in. */
const char *frame_name(const struct frame *frame, struct label *room);
/* Returns the file name of the frame's module without its folder, or NULL. */
const char *frame_library(const struct frame *frame);

/* Returns what follows the last slash. */
const char *path_base(const char *path);

/* Compares names as strcmp() does. A name may be NULL, which counts as empty. */
int name_compare(const char *a, const char *b);
