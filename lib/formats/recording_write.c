// SPDX-License-Identifier: GPL-2.0
/* Writes a recording. Whatever a block refers to has been defined in an earlier one. */
#include <stdlib.h>
#include <string.h>

#include "recording.h"
#include "recording_batch.h"
#include "util/base.h"
#include "util/id_map.h"

#define NAMES_BLOCK_SIZE ((size_t)1024 * 1024)
#define TEXT_MAX_SIZE 8192

struct recording_writer {
	struct blocks blocks;
	struct origin origin;
	struct buffer content;
	struct id_map modules, frames;
	struct id_map nameless; /* frames that may get their names by the end */
};

static int write_content(struct recording_writer *writer, enum block_kind kind)
{
	int err = 0;

	if (writer->content.size || writer->content.failed)
		err = blocks_write(&writer->blocks, kind, &writer->content);
	writer->content.size = 0;
	return err;
}

static int flush(struct recording_writer *writer, int err)
{
	return !err && fflush(writer->blocks.file) ? error_from_errno() : err;
}

int recording_begin(struct recording_writer **result, FILE *out, const struct origin *origin,
		    bool lists_objects)
{
	struct recording_writer *writer = *result = calloc(1, sizeof(*writer));
	struct buffer *content;
	int err;

	if (!writer)
		return -ENOMEM;
	writer->blocks.file = out;
	writer->origin = *origin;
	content = &writer->content;
	block_put_text(content, origin->tool);
	block_put_text(content, origin->host);
	block_put_text(content, origin->target);
	buffer_put_varint(content, origin_traits_for_file(origin->traits));
	buffer_put_varint(content, origin->spaces);
	buffer_put_varint(content, origin->sample_interval);
	buffer_put_varint(content, origin->started);
	buffer_put_varint(content, zigzag((uint64_t)origin->wall_offset));
	buffer_put_varint(content, lists_objects);
	err = blocks_write_head(&writer->blocks);
	return flush(writer, err ? err : write_content(writer, BLOCK_ORIGIN));
}

/* Ends a definition. */
static int limit_names(struct recording_writer *writer)
{
	return writer->content.size < NAMES_BLOCK_SIZE ? 0 : write_content(writer, BLOCK_NAMES);
}

static int define_module(struct recording_writer *writer, const struct module *module)
{
	if (!module || id_map_find(&writer->modules, module))
		return 0;
	buffer_put_varint(&writer->content, NAME_MODULE);
	block_put_text(&writer->content, module->path);
	block_put_text(&writer->content, module->build_id);
	if (module->soname || module->loaded_as) {
		buffer_put_varint(&writer->content, NAME_MODULE_ALIASES);
		block_put_text(&writer->content, module->soname);
		block_put_text(&writer->content, module->loaded_as);
	}
	return id_map_add(&writer->modules, module);
}

static int put_lines(struct recording_writer *writer, const struct frame *frame)
{
	struct buffer *content = &writer->content;

	buffer_put_varint(content, frame->displacement);
	buffer_put_varint(content, frame->line_count);
	for (uint32_t i = 0; i < frame->line_count; i++) {
		block_put_text(content, frame->lines[i].function);
		block_put_text(content, frame->lines[i].file);
		buffer_put_varint(content, frame->lines[i].number);
		buffer_put_varint(content, frame->lines[i].wrapper);
	}
	return limit_names(writer);
}

static int put_aliases(struct recording_writer *writer, const struct frame *frame)
{
	struct buffer *content = &writer->content;

	for (uint32_t i = 0; i < frame->line_count; i++) {
		const struct line *line = &frame->lines[i];

		if (!line->symbol && !line->aliases)
			continue;
		buffer_put_varint(content, NAME_LINE_ALIASES);
		buffer_put_varint(content, i);
		block_put_text(content, line->symbol);
		block_put_text(content, line->aliases);
	}
	return limit_names(writer);
}

static int define_frame(struct recording_writer *writer, const struct frame *frame)
{
	struct buffer *content = &writer->content;
	int err;

	if (!frame || id_map_find(&writer->frames, frame))
		return 0;
	if (define_module(writer, frame->module) || id_map_add(&writer->frames, frame) ||
	    (!frame->named && id_map_add(&writer->nameless, frame)))
		return -ENOMEM;
	buffer_put_varint(content, NAME_FRAME);
	buffer_put_varint(content, id_map_find(&writer->modules, frame->module));
	buffer_put_varint(content, frame->offset);
	buffer_put_varint(content, frame->address);
	err = put_lines(writer, frame);
	return err ? err : put_aliases(writer, frame);
}

static int define_stack(struct recording_writer *writer, const struct stack *stack)
{
	struct buffer *content = &writer->content;
	int err;

	stack_name(stack);
	err = define_frame(writer, stack->site);
	for (uint32_t i = 0; !err && i < stack->depth; i++)
		err = define_frame(writer, stack->frames[i]);
	if (err)
		return err;
	buffer_put_varint(content, NAME_STACK);
	buffer_put_varint(content, stack->space);
	buffer_put_varint(content, stack->detail);
	block_put_text(content, stack->cache);
	buffer_put_varint(content, stack->reclaimable);
	buffer_put_varint(content, id_map_find(&writer->frames, stack->site));
	buffer_put_varint(content, stack->depth);
	for (uint32_t i = 0; i < stack->depth; i++)
		buffer_put_varint(content, id_map_find(&writer->frames, stack->frames[i]));
	return limit_names(writer);
}

static int write_names(struct recording_writer *writer, const struct recording_batch *batch)
{
	int err = 0;

	for (size_t i = 0; i < batch->comms.count; i++) {
		const struct comm *comm = batch->comms.items[i];

		buffer_put_varint(&writer->content, NAME_COMM);
		block_put_text(&writer->content, comm->name);
	}
	for (size_t i = 0; !err && i < batch->stacks.count; i++)
		err = define_stack(writer, batch->stacks.items[i]);
	return err ? err : write_content(writer, BLOCK_NAMES);
}

static int write_texts(struct recording_writer *writer, const struct buffer *payloads)
{
	char text[TEXT_MAX_SIZE];
	FILE *stream;

	if (!payloads->size)
		return 0;
	stream = fmemopen(text, sizeof(text), "w");
	if (!stream)
		return -ENOMEM;
	for (size_t at = 0; at < payloads->size;) {
		uint64_t size;

		memcpy(&size, payloads->bytes + at, sizeof(size));
		at += sizeof(size);
		rewind(stream);
		writer->origin.print_payload(writer->origin.context, payloads->bytes + at, size,
					     stream);
		fflush(stream);
		text[MIN((size_t)ftell(stream), sizeof(text) - 1)] = '\0';
		block_put_text(&writer->content, text);
		at += roundup(size, PAYLOAD_ALIGN);
	}
	fclose(stream);
	return write_content(writer, BLOCK_TEXTS);
}

int recording_write(struct recording_writer *writer, const struct recording_batch *batch)
{
	int err = write_names(writer, batch);

	if (!err)
		err = write_texts(writer, &batch->payloads);
	if (!err && batch->events.size)
		err = blocks_write(&writer->blocks, BLOCK_EVENTS, &batch->events);
	return flush(writer, err);
}

static int write_late_names(struct recording_writer *writer)
{
	int err = 0;

	for (size_t i = 0; !err && i < writer->nameless.count; i++) {
		struct frame *frame = (struct frame *)writer->nameless.items[i];

		stack_name(&(struct stack){ .site = frame });
		if (!frame->line_count)
			continue;
		buffer_put_varint(&writer->content, NAME_LATE_LINES);
		buffer_put_varint(&writer->content, id_map_find(&writer->frames, frame));
		err = put_lines(writer, frame);
	}
	return err ? err : write_content(writer, BLOCK_NAMES);
}

int recording_end(struct recording_writer *writer, uint64_t end_time)
{
	int err = write_late_names(writer);

	if (err)
		return err;
	buffer_put_varint(&writer->content, end_time);
	buffer_put_varint(&writer->content, 0); /* events have told of any missing evidence */
	return flush(writer, write_content(writer, BLOCK_END));
}

void recording_writer_free(struct recording_writer *writer)
{
	if (!writer)
		return;
	blocks_release(&writer->blocks);
	id_map_release(&writer->modules);
	id_map_release(&writer->frames);
	id_map_release(&writer->nameless);
	free(writer->content.bytes);
	free(writer);
}
