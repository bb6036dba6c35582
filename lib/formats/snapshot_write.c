// SPDX-License-Identifier: GPL-2.0
/*
 * Writes a snapshot as a stream, since a tree of JSON values would be several times the size of
 * the profile. Each row, frame and module takes one line, and the same profile gives the same text.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "snapshot.h"
#include "snapshot_fields.h"
#include "util/base.h"
#include "util/id_map.h"
#include "util/str.h"
#include "util/units.h"
#include "version.h"

#define TOP_LEVEL_DEPTH 1
#define LISTED_DEPTH 2

struct snapshot_writer {
	FILE *out;
	struct id_map frames, modules;
	unsigned int depth;
	bool has_items; /* the innermost open object or array */
	bool listing; /* inside a top-level array */
};

static size_t id_map_index(const struct id_map *id_map, const void *item)
{
	return id_map_find(id_map, item) - 1;
}

static int number_frames(struct snapshot_writer *writer, const struct stack *stack)
{
	int err = 0;

	for (uint32_t i = 0; !err && stack && i < stack->depth; i++)
		err = id_map_add(&writer->frames, stack->frames[i]);
	return err || !stack ? err : id_map_add(&writer->frames, stack->site);
}

static int number_everything(struct snapshot_writer *writer, const struct profile *profile)
{
	int err = 0;

	for (size_t i = 0; !err && i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		err = number_frames(writer, row->stack);
		for (size_t j = 0; !err && j < row->holder.step_count; j++)
			err = number_frames(writer, row->holder.steps[j].stack);
	}
	for (size_t i = 0; !err && i < writer->frames.count; i++) {
		const struct frame *frame = writer->frames.items[i];

		err = id_map_add(&writer->modules, frame->module);
	}
	return err;
}

/* Starts a member of an object, or with no name an item of an array. */
static void put_name(struct snapshot_writer *writer, const char *name)
{
	if (writer->has_items)
		fputc(',', writer->out);
	if (writer->depth == (writer->listing ? LISTED_DEPTH : TOP_LEVEL_DEPTH))
		fputc('\n', writer->out);
	if (name)
		fprintf(writer->out, "\"%s\":", name);
	writer->has_items = true;
}

static void put_open(struct snapshot_writer *writer, const char *name, char bracket)
{
	put_name(writer, name);
	fputc(bracket, writer->out);
	writer->listing |= bracket == '[' && writer->depth == TOP_LEVEL_DEPTH;
	writer->depth++;
	writer->has_items = false;
}

static void put_close(struct snapshot_writer *writer, char bracket)
{
	if (--writer->depth == TOP_LEVEL_DEPTH)
		writer->listing = false;
	fputc(bracket, writer->out);
	writer->has_items = true;
}

/* The file may be shown on a terminal, so DEL and C1 are escaped although JSON allows them. */
static void put_text(struct snapshot_writer *writer, const char *name, const char *text)
{
	FILE *out = writer->out;

	put_name(writer, name);
	fputc('"', out);
	while (text && *text) {
		const unsigned char *bytes = (const unsigned char *)text;
		size_t length = str_utf8_length(text);

		if (!length || snapshot_escaped_byte(text)) {
			fprintf(out, "\\u%04x", SNAPSHOT_BYTE_BASE + bytes[0]);
			length = 1;
		} else if (str_is_control(text)) {
			/* The last byte of a control character is its code. */
			fprintf(out, "\\u%04x", bytes[length - 1]);
		} else {
			if (*text == '"' || *text == '\\')
				fputc('\\', out);
			fwrite(text, 1, length, out);
		}
		text += length;
	}
	fputc('"', out);
}

static void put_unsigned(struct snapshot_writer *writer, const char *name, uint64_t number)
{
	put_name(writer, name);
	fprintf(writer->out, number > SNAPSHOT_MAX_EXACT ? "\"%" PRIu64 "\"" : "%" PRIu64, number);
}

static void put_signed(struct snapshot_writer *writer, const char *name, int64_t number)
{
	bool exact = number >= -SNAPSHOT_MAX_EXACT && number <= SNAPSHOT_MAX_EXACT;

	put_name(writer, name);
	fprintf(writer->out, exact ? "%" PRId64 : "\"%" PRId64 "\"", number);
}

static bool is_zero(const struct snapshot_field *field, const void *holder)
{
	const void *value = (const char *)holder + field->offset;

	switch (field->type) {
	case FIELD_BOOL:
		return !*(const bool *)value;
	case FIELD_SMALL:
	case FIELD_CHOICE:
	case FIELD_FLAGS:
		return !*(const uint32_t *)value;
	case FIELD_TEXT:
	case FIELD_LIST:
		return !*(const char *const *)value;
	case FIELD_OBJECT:
		for (const struct snapshot_field *part = field->fields; part->name; part++) {
			if (!is_zero(part, value))
				return false;
		}
		return true;
	default:
		return !*(const uint64_t *)value;
	}
}

static void put_flags(struct snapshot_writer *writer, const struct snapshot_field *field,
		      uint32_t flags)
{
	put_open(writer, field->name, '[');
	for (unsigned int bit = 0; field->names[bit]; bit++) {
		if (flags & 1U << bit)
			put_text(writer, NULL, field->names[bit]);
	}
	put_close(writer, ']');
}

static void put_fields(struct snapshot_writer *writer, const struct snapshot_field *fields,
		       const void *holder);

static void put_object(struct snapshot_writer *writer, const char *name,
		       const struct snapshot_field *fields, const void *holder)
{
	put_open(writer, name, '{');
	put_fields(writer, fields, holder);
	put_close(writer, '}');
}

/* Writes an array of structs, unless it is empty. */
static void put_objects(struct snapshot_writer *writer, const char *name,
			const struct snapshot_field *fields, const void *items, size_t count,
			size_t size)
{
	if (!count)
		return;
	put_open(writer, name, '[');
	for (size_t i = 0; i < count; i++)
		put_object(writer, NULL, fields, (const char *)items + i * size);
	put_close(writer, ']');
}

static void put_field(struct snapshot_writer *writer, const struct snapshot_field *field,
		      const char *holder)
{
	const void *value = holder + field->offset;

	switch (field->type) {
	case FIELD_BOOL:
		put_name(writer, field->name);
		fputs(*(const bool *)value ? "true" : "false", writer->out);
		break;
	case FIELD_SMALL:
		put_unsigned(writer, field->name, *(const uint32_t *)value);
		break;
	case FIELD_UNSIGNED:
		put_unsigned(writer, field->name, *(const uint64_t *)value);
		break;
	case FIELD_SIGNED:
		put_signed(writer, field->name, *(const int64_t *)value);
		break;
	case FIELD_CLOCK:
		put_name(writer, field->name);
		fprintf(writer->out, "\"%" PRId64 "\"", *(const int64_t *)value);
		break;
	case FIELD_ADDRESS:
		put_name(writer, field->name);
		fprintf(writer->out, "\"0x%" PRIx64 "\"", *(const uint64_t *)value);
		break;
	case FIELD_TEXT:
		put_text(writer, field->name, *(const char *const *)value);
		break;
	case FIELD_CHOICE:
		put_text(writer, field->name, field->names[*(const uint32_t *)value]);
		break;
	case FIELD_FLAGS:
		put_flags(writer, field, *(const uint32_t *)value);
		break;
	case FIELD_OBJECT:
		put_object(writer, field->name, field->fields, value);
		break;
	case FIELD_LIST:
		put_objects(writer, field->name, field->fields, *(const void *const *)value,
			    *(const size_t *)(const void *)(holder + field->count_offset),
			    field->item_size);
		break;
	}
}

static void put_fields(struct snapshot_writer *writer, const struct snapshot_field *fields,
		       const void *holder)
{
	for (const struct snapshot_field *field = fields; field->name; field++) {
		if (field->required || !is_zero(field, holder))
			put_field(writer, field, holder);
	}
}

static void put_stack(struct snapshot_writer *writer, const struct stack *stack)
{
	put_fields(writer, stack_fields, stack);
	put_open(writer, "stack", '[');
	for (uint32_t i = 0; i < stack->depth; i++)
		put_unsigned(writer, NULL, id_map_index(&writer->frames, stack->frames[i]));
	put_close(writer, ']');
	if (stack->site)
		put_unsigned(writer, "site", id_map_index(&writer->frames, stack->site));
}

static void put_path(struct snapshot_writer *writer, const struct holder *holder)
{
	put_open(writer, "path", '[');
	for (size_t i = 0; i < holder->step_count; i++) {
		put_open(writer, NULL, '{');
		put_fields(writer, step_fields, &holder->steps[i]);
		if (holder->steps[i].stack)
			put_stack(writer, holder->steps[i].stack);
		put_close(writer, '}');
	}
	put_close(writer, ']');
}

static void put_row(struct snapshot_writer *writer, const struct row *row, size_t series_length)
{
	put_open(writer, NULL, '{');
	put_fields(writer, row_fields, row);
	put_stack(writer, row->stack);
	if (row->holder.step_count)
		put_path(writer, &row->holder);
	put_fields(writer, row_lists, row);
	if (row->series && series_length) {
		put_open(writer, "series", '[');
		for (size_t i = 0; i < series_length; i++)
			put_signed(writer, NULL, row->series[i]);
		put_close(writer, ']');
	}
	put_close(writer, '}');
}

static void put_frame(struct snapshot_writer *writer, const struct frame *frame)
{
	put_open(writer, NULL, '{');
	put_objects(writer, "lines", line_fields, frame->lines, frame->line_count,
		    sizeof(*frame->lines));
	if (frame->module)
		put_unsigned(writer, "module", id_map_index(&writer->modules, frame->module));
	put_fields(writer, frame_fields, frame);
	put_close(writer, '}');
}

static void put_head(struct snapshot_writer *writer, const struct profile *profile)
{
	struct snapshot_missing missing = {
		.incomplete = profile_is_incomplete(profile),
		.unscanned = profile_lacks(profile, MISSING_DEFAULT_SCAN),
		.reasons = profile->missing & ~missing_bit(MISSING_DEFAULT_SCAN),
	};
	struct profile head = *profile;

	if (missing.reasons == missing_bit(MISSING_UNKNOWN))
		missing.reasons = 0;
	head.origin.traits = origin_traits_for_file(head.origin.traits);
	put_fields(writer, profile_fields, &head);
	put_fields(writer, missing_fields, &missing);
	put_fields(writer, profile_details, profile);
}

static void put_profile(struct snapshot_writer *writer, const struct profile *profile)
{
	size_t series_length = MIN(profile->series_length, SNAPSHOT_MAX_SERIES);

	put_open(writer, NULL, '{');
	put_text(writer, "format", SNAPSHOT_FORMAT);
	put_unsigned(writer, "version", SNAPSHOT_VERSION);
	put_text(writer, "writer", "perf-prof " VERSION);
	if (profile->origin.wall_offset)
		put_text(writer, "date", units_utc(profile_wall_time(profile)).text);
	put_head(writer, profile);
	if (series_length)
		put_unsigned(writer, "series_length", series_length);
	put_fields(writer, profile_lists, profile);
	put_objects(writer, "warnings", text_fields, profile->warnings, profile->warning_count,
		    sizeof(*profile->warnings));

	put_open(writer, "rows", '[');
	for (size_t i = 0; i < profile->row_count; i++)
		put_row(writer, &profile->rows[i], series_length);
	put_close(writer, ']');

	put_open(writer, "frames", '[');
	for (size_t i = 0; i < writer->frames.count; i++)
		put_frame(writer, writer->frames.items[i]);
	put_close(writer, ']');

	put_open(writer, "modules", '[');
	for (size_t i = 0; i < writer->modules.count; i++)
		put_object(writer, NULL, module_fields, writer->modules.items[i]);
	put_close(writer, ']');
	fputs("\n}\n", writer->out);
}

int snapshot_write(const struct profile *profile, FILE *out)
{
	struct snapshot_writer writer = { .out = out };
	int err = number_everything(&writer, profile);

	if (!err)
		put_profile(&writer, profile);
	id_map_release(&writer.frames);
	id_map_release(&writer.modules);
	return err;
}
