// SPDX-License-Identifier: GPL-2.0
/* Prints frames. Any part of an imported frame may be missing. */
#include "frame.h"

#include <inttypes.h>

#include "util/str.h"

static void print_call(FILE *out, const struct frame *frame, const char *function)
{
	fputs("    ", out);
	if (frame->address)
		fprintf(out, "%016" PRIx64 " ", frame->address);
	str_print(out, function ? function : "[unknown]");
}

static void print_source(FILE *out, const struct line *line)
{
	if (!line->file)
		return;
	fputs(" at ", out);
	str_print(out, line->file);
	if (line->number)
		fprintf(out, ":%" PRIu32, line->number);
}

static void frame_print(FILE *out, const struct frame *frame, bool source)
{
	const char *function = frame_function(frame);

	for (uint32_t i = 0; source && i + 1 < frame->line_count; i++) {
		print_call(out, frame, frame->lines[i].function);
		fputs(" (inlined)", out);
		print_source(out, &frame->lines[i]);
		fputc('\n', out);
	}
	print_call(out, frame, function);
	if (function && frame->displacement)
		fprintf(out, "+0x%" PRIx64, frame->displacement);
	if (frame->module && frame->module->path) {
		fputs(" (", out);
		str_print(out, frame->module->path);
		if (!function && frame->offset)
			fprintf(out, "+0x%" PRIx64, frame->offset);
		fputc(')', out);
	}
	if (source && frame->line_count)
		print_source(out, &frame->lines[frame->line_count - 1]);
	fputc('\n', out);
}

void stack_print(FILE *out, const struct stack *stack, bool source)
{
	for (uint32_t i = 0; i < stack->depth; i++)
		frame_print(out, stack->frames[i], source);
}
