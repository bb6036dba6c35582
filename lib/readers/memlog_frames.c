// SPDX-License-Identifier: GPL-2.0
/*
 * Parses "FILE (SYMBOL+0xOFFSET) [0xPC (0xRELATIVE)]".
 *
 * memlog knows only exported symbols, and without one it gives no relative address. Such a frame
 * is placed by the other frames of its file, which tell where that was loaded. They also tell
 * whether the file at that path today is the one that ran: a log has no build ids.
 */
#include "memlog_frames.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "codec/line_match.h"
#include "symbols/mappings.h"

#define FRAME_END ")]"

struct file {
	const char *path; /* as the log has it */
	struct module *module; /* NULL if it is not here, or is another build */
	uint64_t base; /* where it was loaded, or 0 */
};

struct parsed_frame {
	struct file *file; /* NULL for "?" */
	const char *symbol; /* NULL for "?" */
	uint64_t displacement, address, relative;
};

/* A relative path starts from where the program ran, and that is where memlog puts the log. */
static struct module *find_module(const struct reading *reading, const char *path)
{
	const char *slash = strrchr(reading->name, '/');
	struct module *module = NULL;
	char beside[PATH_MAX];

	if (!reading->dsos)
		return NULL;
	if (slash && *path != '/' &&
	    snprintf(beside, sizeof(beside), "%.*s/%s", (int)(slash - reading->name), reading->name,
		     path) < PATH_MAX)
		module = dsos_module(reading->dsos, beside, NULL);
	return module ? module : dsos_module(reading->dsos, path, NULL);
}

static struct file *find_file(struct memlog_frames *frames, const char *text, size_t length)
{
	const char *path = stack_table_string(frames->reading->stacks, text, length);
	struct file *file =
		path ? hashmap_obtain(&frames->files, (uintptr_t)path, sizeof(*file)) : NULL;

	if (!file || file->path)
		return file;
	file->path = path;
	file->module = find_module(frames->reading, path);
	return file;
}

static bool is_unknown(const char *text, const char *end)
{
	return end == text || (end == text + 1 && *text == '?');
}

/* Parses from the right, because the path may hold anything. */
static int parse(struct memlog_frames *frames, const char *text, const char *end,
		 struct parsed_frame *frame)
{
	const char *bracket = memrchr(text, '[', (size_t)(end - text));
	const char *plus = bracket ? memrchr(text, '+', (size_t)(bracket - text)) : NULL;
	const char *open = plus ? memrchr(text, '(', (size_t)(plus - text)) : NULL;

	*frame = (struct parsed_frame){ 0 };
	if (!open || line_match(plus, "+%p) [%p (%p)]", &frame->displacement, &frame->address,
				&frame->relative) != end)
		return -EINVAL;
	if (!is_unknown(open + 1, plus)) {
		frame->symbol = stack_table_string(frames->reading->stacks, open + 1,
						   (size_t)(plus - open - 1));
		if (!frame->symbol)
			return -ENOMEM;
	}
	while (open > text && line_is_blank(open[-1]))
		open--;
	if (is_unknown(text, open))
		return 0;
	frame->file = find_file(frames, text, (size_t)(open - text));
	return frame->file ? 0 : -ENOMEM;
}

/* Returns the end of the frame that `text` begins with, or NULL. */
static const char *frame_end(const char *text)
{
	const char *end = strstr(text, FRAME_END);

	return end ? end + strlen(FRAME_END) : NULL;
}

/* Names a frame after the file on this machine. Its line_count is 0 if that does not help. */
static struct frame look_up(const struct parsed_frame *parsed)
{
	struct module *module = parsed->file->module;
	struct frame frame = { .module = module, .offset = parsed->address - parsed->file->base };

	if (!module || !module->name_frame)
		return frame;
	module->name_frame(module, &frame);
	/* A program that is not position-independent is linked for the address where it runs. */
	if (!frame.line_count && parsed->file->base) {
		frame.offset = parsed->address;
		module->name_frame(module, &frame);
	}
	return frame;
}

/* A frame with a symbol gives its file's load address, and checks the build. */
static void learn_from_frame(const struct reading *reading, const struct parsed_frame *parsed)
{
	struct file *file = parsed->file;
	struct frame frame;

	if (!file || !parsed->symbol || !parsed->relative)
		return;
	file->base = parsed->address - parsed->relative;
	frame = look_up(parsed);
	/* After a call that ends its function, memlog names the function that follows. */
	if (!file->module || !parsed->displacement ||
	    (frame.line_count && frame.displacement == parsed->displacement))
		return;
	log_printf(reading->notes,
		   "%s is not the build that wrote %s, so its frames keep the names in the log",
		   file->module->path, reading->name);
	file->module = NULL;
}

static int learn_from_record(struct memlog_frames *frames, const char *text)
{
	for (const char *end; (end = frame_end(text)); text = line_match(end, " ")) {
		struct parsed_frame parsed;
		int err = parse(frames, text, end, &parsed);

		if (err)
			return err;
		learn_from_frame(frames->reading, &parsed);
	}
	return 0;
}

static struct frame *intern(struct memlog_frames *frames, const struct parsed_frame *parsed)
{
	const struct file *file = parsed->file;
	struct frame named = look_up(parsed);
	struct frame_text text = {
		.module = file->path,
		.address = parsed->address,
		.offset = file->base ? parsed->address - file->base : 0,
		.displacement = parsed->symbol ? parsed->displacement : 0,
	};

	if (!named.line_count)
		return stack_builder_frame(&frames->builder, text,
					   (struct line){ .function = parsed->symbol });
	text.build_id = file->module->build_id;
	text.offset = named.offset;
	text.displacement = named.displacement;
	text.lines = named.lines;
	text.line_count = named.line_count;
	return stack_table_import(frames->reading->stacks, &text);
}

static int push_new_frame(struct memlog_frames *frames, const char *text, const char *end,
			  bool *learned)
{
	struct parsed_frame parsed;
	int err = parse(frames, text, end, &parsed);

	/* memlog's own views leave out the frames of no file. */
	if (err || !parsed.file)
		return err;
	if (!*learned)
		err = learn_from_record(frames, text);
	*learned = true;
	if (err)
		return err;
	return stack_builder_push_new(&frames->builder, text, (size_t)(end - text),
				      intern(frames, &parsed));
}

int memlog_frames_stack(struct memlog_frames *frames, const char *text, const struct stack **stack)
{
	struct stack_builder *builder = &frames->builder;
	bool learned = false;

	builder->depth = 0;
	for (const char *end; (end = frame_end(text)); text = line_match(end, " ")) {
		struct frame *frame = stack_builder_recall(builder, text, (size_t)(end - text));
		int err = frame ? stack_builder_push(builder, frame) :
				  push_new_frame(frames, text, end, &learned);

		if (err)
			return err;
	}
	if (*text)
		return -EINVAL;
	*stack = stack_builder_stack(builder);
	return *stack ? 0 : -ENOMEM;
}

void memlog_frames_release(struct memlog_frames *frames)
{
	stack_builder_release(&frames->builder);
	hashmap_clear(&frames->files, free);
}
