// SPDX-License-Identifier: GPL-2.0
/* Walks the calls of a stack, and finds each a name that is the same in every run. */
#include "calls.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool call_next(struct call *call)
{
	if (call->frame_index == call->stack->depth)
		return false;
	call->frame = call->stack->frames[call->frame_index];
	call->line = call->frame->line_count ? &call->frame->lines[call->line_index] : NULL;
	call->inlined = ++call->line_index < call->frame->line_count;
	if (!call->inlined) {
		call->frame_index++;
		call->line_index = 0;
	}
	return true;
}

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

const char *frame_library(const struct frame *frame)
{
	return frame->module && frame->module->path ? path_base(frame->module->path) : NULL;
}

const char *frame_name(const struct frame *frame, struct label *room)
{
	const char *function = frame_function(frame), *library = frame_library(frame);

	if (function && *function)
		return function;
	if (library && (frame->offset || !frame->address))
		snprintf(room->text, sizeof(room->text), "%.*s+0x%" PRIx64, NAME_MAX, library,
			 frame->offset);
	else if (frame->address)
		snprintf(room->text, sizeof(room->text), "0x%" PRIx64, frame->address);
	else
		return "[unknown]";
	return room->text;
}

const char *call_name(const struct call *call, struct label *room)
{
	if (!call->inlined)
		return frame_name(call->frame, room);
	return call->line->function && *call->line->function ? call->line->function : "[inlined]";
}

int name_compare(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}
