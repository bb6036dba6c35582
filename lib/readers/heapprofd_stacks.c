// SPDX-License-Identifier: GPL-2.0
/*
 * A definition may come before or after the ones that it names, so each is kept as its bytes, and
 * is made into a frame or a stack only when a sample needs it.
 */
#include "heapprofd_stacks.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "elf/elf_file.h"
#include "symbols/demangle.h"
#include "util/base.h"

#define MAX_INLINED 256

/* Field numbers, each named after its message. */
enum {
	DEFINITION_ID = 1,
	STRING_TEXT = 2,
	MAPPING_BUILD_ID = 2,
	MAPPING_PATH = 7,
	FRAME_FUNCTION = 2,
	FRAME_MAPPING,
	FRAME_PC,
	FRAME_SOURCE,
	FRAME_LINE,
	CALLSTACK_FRAMES = 2,
	MODULE_PATH = 1,
	MODULE_BUILD_ID,
	MODULE_ADDRESSES,
	ADDRESS_PC = 1,
	ADDRESS_LINES,
	LINE_FUNCTION = 1,
	LINE_SOURCE,
	LINE_NUMBER
};

static const uint64_t interned_data_fields[ID_SPACES] = {
	[IDS_FUNCTIONS] = 5, [IDS_BUILD_IDS] = 16, [IDS_PATHS] = 17,	 [IDS_SOURCES] = 18,
	[IDS_MAPPINGS] = 19, [IDS_FRAMES] = 6,	   [IDS_CALLSTACKS] = 7,
};

/* The old layout has one table for all strings, which is kept as that of the functions. */
static const uint64_t profile_packet_fields[ID_SPACES] = {
	[IDS_FUNCTIONS] = 1,
	[IDS_FRAMES] = 2,
	[IDS_CALLSTACKS] = 3,
	[IDS_MAPPINGS] = 4,
};

struct definition {
	struct frame *frame; /* of a frame's definition: the result, cached for `generation` */
	uint64_t generation;
	bool malformed;
	size_t size;
	uint8_t bytes[];
};

static int define(struct hashmap *space, struct pb message)
{
	uint64_t id = pb_value(message, DEFINITION_ID);
	struct definition *definition;

	free(hashmap_take(space, id));
	definition = hashmap_obtain(space, id, sizeof(*definition) + pb_size(message));
	if (!definition)
		return -ENOMEM;
	definition->size = pb_size(message);
	memcpy(definition->bytes, message.at, definition->size);
	return 0;
}

static int define_all(struct id_tables *tables, struct pb message, const uint64_t *numbers)
{
	struct pb_field field;

	while (pb_next(&message, &field)) {
		for (enum id_space space = 0; field.bytes.at && space < ID_SPACES; space++) {
			if (numbers[space] == field.number &&
			    define(&tables->spaces[space], field.bytes))
				return -ENOMEM;
		}
	}
	return 0;
}

int dictionary_add_interned(struct dictionary *dictionary, struct pb interned_data)
{
	dictionary->generation++;
	return define_all(&dictionary->interned, interned_data, interned_data_fields);
}

int dictionary_add_dump(struct dictionary *dictionary, struct pb profile_packet)
{
	dictionary->generation++;
	return define_all(&dictionary->of_dump, profile_packet, profile_packet_fields);
}

void dictionary_clear(struct dictionary *dictionary, struct id_tables *tables)
{
	dictionary->generation++;
	for (enum id_space space = 0; space < ID_SPACES; space++)
		hashmap_clear(&tables->spaces[space], free);
}

static struct definition *look_up(const struct dictionary *dictionary, enum id_space space,
				  uint64_t id)
{
	enum id_space of_dump = space <= IDS_SOURCES ? IDS_FUNCTIONS : space;
	struct definition *definition = hashmap_get(&dictionary->of_dump.spaces[of_dump], id);

	return definition ? definition : hashmap_get(&dictionary->interned.spaces[space], id);
}

static struct pb message_of(struct definition *definition)
{
	if (!definition)
		return (struct pb){ 0 };
	return (struct pb){ definition->bytes, definition->bytes + definition->size,
			    &definition->malformed };
}

static struct pb string_of(const struct dictionary *dictionary, enum id_space space, uint64_t id)
{
	return pb_bytes(message_of(look_up(dictionary, space, id)), STRING_TEXT);
}

/* An empty string becomes NULL. Returns false if memory runs out. */
static bool intern_string(struct stack_builder *builder, struct pb bytes, const char **string)
{
	*string = NULL;
	if (!pb_size(bytes))
		return true;
	*string = stack_table_string(builder->stacks, (const char *)bytes.at, pb_size(bytes));
	return *string != NULL;
}

static struct build_id format_build_id(struct pb bytes)
{
	return build_id_of(bytes.at, pb_size(bytes));
}

static void format_path(const struct dictionary *dictionary, struct pb mapping,
			char path[static PATH_MAX])
{
	struct pb_values pieces = { mapping, MAPPING_PATH };
	size_t length = 0;
	uint64_t id;

	while (length < PATH_MAX - 1 && pb_next_value(&pieces, &id)) {
		struct pb piece = string_of(dictionary, IDS_PATHS, id);
		size_t size = MIN(pb_size(piece), PATH_MAX - 2 - length);

		path[length++] = '/';
		if (size)
			memcpy(path + length, piece.at, size);
		length += size;
	}
	path[length] = '\0';
}

static struct frame *make_frame(const struct dictionary *dictionary, struct stack_builder *builder,
				struct pb frame)
{
	struct pb mapping =
		message_of(look_up(dictionary, IDS_MAPPINGS, pb_value(frame, FRAME_MAPPING)));
	struct build_id build_id = format_build_id(
		string_of(dictionary, IDS_BUILD_IDS, pb_value(mapping, MAPPING_BUILD_ID)));
	struct pb function = string_of(dictionary, IDS_FUNCTIONS, pb_value(frame, FRAME_FUNCTION));
	struct pb source = string_of(dictionary, IDS_SOURCES, pb_value(frame, FRAME_SOURCE));
	struct frame_text text = { .offset = pb_value(frame, FRAME_PC) };
	struct line line = { .number = (uint32_t)pb_value(frame, FRAME_LINE) };
	char path[PATH_MAX];

	format_path(dictionary, mapping, path);
	text.module = path[0] ? path : NULL;
	text.build_id = build_id.hex[0] ? build_id.hex : NULL;
	text.address = text.module ? 0 : text.offset;
	if (!intern_string(builder, function, &line.function) ||
	    !intern_string(builder, source, &line.file))
		return NULL;
	return stack_builder_frame(builder, text, line);
}

int dictionary_stack(struct dictionary *dictionary, struct stack_builder *builder, uint64_t id,
		     const struct stack **stack)
{
	struct definition *callstack = look_up(dictionary, IDS_CALLSTACKS, id);
	struct pb_values frames = { message_of(callstack), CALLSTACK_FRAMES };

	*stack = NULL;
	builder->depth = 0;
	while (pb_next_value(&frames, &id)) {
		struct definition *frame = look_up(dictionary, IDS_FRAMES, id);
		int err;

		if (!frame)
			return 0;
		if (frame->generation != dictionary->generation)
			frame->frame = make_frame(dictionary, builder, message_of(frame));
		frame->generation = dictionary->generation;
		err = stack_builder_push(builder, frame->frame);
		if (err)
			return err;
	}
	if (!callstack || callstack->malformed)
		return 0;
	stack_builder_reverse(builder);
	*stack = stack_builder_stack(builder);
	return *stack ? 0 : -ENOMEM;
}

static uint64_t hash_place(const struct frame *frame)
{
	return hash_mix((uintptr_t)frame->module, frame->offset);
}

static bool same_place(const void *item, const void *key)
{
	const struct frame *a = item, *b = key;

	return a->module == b->module && a->offset == b->offset;
}

static bool read_line(struct stack_builder *builder, struct pb message, struct line *line)
{
	char *readable;

	line->number = (uint32_t)pb_value(message, LINE_NUMBER);
	if (!intern_string(builder, pb_bytes(message, LINE_FUNCTION), &line->function) ||
	    !intern_string(builder, pb_bytes(message, LINE_SOURCE), &line->file))
		return false;
	readable = line->function ? demangle(line->function) : NULL;
	if (!readable)
		return true;
	line->function = stack_table_string(builder->stacks, readable, SIZE_MAX);
	free(readable);
	return line->function != NULL;
}

static int add_address(struct hashmap *symbols, struct stack_builder *builder,
		       struct frame_text text, struct pb address)
{
	struct line lines[MAX_INLINED] = { 0 };
	struct frame *frame;
	struct pb line;

	text.offset = pb_value(address, ADDRESS_PC);
	text.lines = lines;
	while (pb_next_bytes(&address, ADDRESS_LINES, &line)) {
		/*
		 * If there are too many lines, the last one must stay, since it is the real
		 * function.
		 */
		text.line_count += text.line_count < MAX_INLINED;
		if (!read_line(builder, line, &lines[text.line_count - 1]))
			return -ENOMEM;
	}
	if (!text.line_count)
		return 0;
	frame = stack_table_import(builder->stacks, &text);
	if (!frame)
		return -ENOMEM;
	if (hashmap_find(symbols, hash_place(frame), same_place, frame))
		return 0;
	return hashmap_add(symbols, hash_place(frame), frame);
}

int module_symbols_add(struct hashmap *symbols, struct stack_builder *builder,
		       struct pb module_symbols)
{
	struct build_id build_id = format_build_id(pb_bytes(module_symbols, MODULE_BUILD_ID));
	struct frame_text text = { .build_id = build_id.hex[0] ? build_id.hex : NULL };
	struct pb address;
	int err = 0;

	if (!intern_string(builder, pb_bytes(module_symbols, MODULE_PATH), &text.module))
		return -ENOMEM;
	while (!err && text.module && pb_next_bytes(&module_symbols, MODULE_ADDRESSES, &address))
		err = add_address(symbols, builder, text, address);
	return err;
}

int module_symbols_push(const struct hashmap *symbols, struct stack_builder *builder,
			const struct stack *stack)
{
	int err = 0;

	for (uint32_t i = 0; !err && i < stack->depth; i++) {
		struct frame *frame = stack->frames[i];
		struct frame *named = hashmap_find(symbols, hash_place(frame), same_place, frame);

		err = stack_builder_push(builder, named ? named : frame);
	}
	return err;
}
