// SPDX-License-Identifier: GPL-2.0
/*
 * A heap profile in pprof's gzipped protobuf. Locations hold offsets within their modules rather
 * than addresses. Uncertain objects have sample types of their own, so inuse_space never has them.
 */
#include <errno.h>
#include <stdlib.h>
#include <zlib.h>

#include "codec/buffer.h"
#include "codec/protobuf.h"
#include "escape.h"
#include "model/calls.h"
#include "string_table.h"
#include "util/base.h"
#include "view.h"
#include "wording.h"

#define GZIP_WINDOW (MAX_WBITS + 16)
#define ZLIB_MEMORY_LEVEL 8

/* clang-format off */
/* The fields of profile.proto. */
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
       PROFILE_COMMENT, PROFILE_DEFAULT_TYPE };
enum { PAIR_FIRST = 1, PAIR_SECOND };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID, MAPPING_HAS_FUNCTIONS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };
/* clang-format on */

/* Each kind of tally makes two types of sample. */
enum sample_kind {
	KIND_ALLOCATED,
	KIND_IN_USE,
	KIND_UNCERTAIN,
	KIND_TEMPORARY,
	SAMPLE_KINDS
};

static const struct {
	const char *objects, *bytes;
} sample_types[SAMPLE_KINDS] = {
	[KIND_ALLOCATED] = { "alloc_objects", "alloc_space" },
	[KIND_IN_USE] = { "inuse_objects", "inuse_space" },
	[KIND_UNCERTAIN] = { "uncertain_objects", "uncertain_space" },
	[KIND_TEMPORARY] = { "temporary_objects", "temporary_space" },
};

struct encoder {
	const struct profile *profile;
	struct buffer whole;
	struct string_table strings, frames, modules, functions;
	bool has_kind[SAMPLE_KINDS];
	bool several_spaces;
};

static void put_number(struct buffer *message, unsigned int field, uint64_t number)
{
	buffer_put_varint(message, field << 3 | PB_VARINT);
	buffer_put_varint(message, number);
}

/* Adds `part` as a field, and leaves it empty. */
static void put_message(struct buffer *message, unsigned int field, struct buffer *part)
{
	buffer_put_varint(message, field << 3 | PB_BYTES);
	buffer_put_varint(message, part->size);
	buffer_put(message, part->bytes, part->size);
	message->failed |= part->failed;
	free(part->bytes);
	*part = (struct buffer){ 0 };
}

static void put_text(struct encoder *encoder, struct buffer *message, unsigned int field,
		     const char *text)
{
	put_number(message, field, string_table_text(&encoder->strings, text ? text : ""));
}

/* A ValueType and a Label both are two strings. */
static void put_pair(struct encoder *encoder, struct buffer *message, unsigned int field,
		     const char *first, const char *second)
{
	struct buffer pair = { 0 };

	put_text(encoder, &pair, PAIR_FIRST, first);
	put_text(encoder, &pair, PAIR_SECOND, second);
	put_message(message, field, &pair);
}

static uint64_t function_id(struct encoder *encoder, const char *name, const char *file)
{
	size_t known = encoder->functions.listed.count;
	struct buffer function = { 0 };
	uint32_t name_number = string_table_text(&encoder->strings, name);
	uint32_t file_number = string_table_text(&encoder->strings, file ? file : "");
	uint64_t id =
		(uint64_t)string_table_pair(&encoder->functions, name_number, file_number) + 1;

	if (id <= known)
		return id;
	put_number(&function, FUNCTION_ID, id);
	put_text(encoder, &function, FUNCTION_NAME, name);
	put_text(encoder, &function, FUNCTION_FILE, file);
	put_message(&encoder->whole, PROFILE_FUNCTION, &function);
	return id;
}

static uint64_t mapping_id(struct encoder *encoder, const struct module *module)
{
	size_t known = encoder->modules.listed.count;
	uint64_t id = (uint64_t)string_table_pointer(&encoder->modules, module) + 1;
	struct buffer mapping = { 0 };

	if (id <= known)
		return id;
	put_number(&mapping, MAPPING_ID, id);
	put_number(&mapping, MAPPING_LIMIT, INT64_MAX);
	put_text(encoder, &mapping, MAPPING_FILE, module->path);
	put_text(encoder, &mapping, MAPPING_BUILD_ID, module->build_id);
	put_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
	put_message(&encoder->whole, PROFILE_MAPPING, &mapping);
	return id;
}

/* `identity` tells the frame from others, and outlives the encoder. */
static uint64_t location_id(struct encoder *encoder, struct frame *frame, const void *identity)
{
	size_t known = encoder->frames.listed.count;
	uint64_t id = (uint64_t)string_table_pointer(&encoder->frames, identity) + 1;
	const struct stack alone = { .frames = &frame, .depth = 1 };
	struct buffer location = { 0 }, line = { 0 };
	struct label room;

	if (id <= known)
		return id;
	put_number(&location, LOCATION_ID, id);
	if (frame->module) {
		put_number(&location, LOCATION_MAPPING, mapping_id(encoder, frame->module));
		put_number(&location, LOCATION_ADDRESS, frame->offset);
	}
	for (struct call call = { &alone }; call_next(&call);) {
		put_number(&line, LINE_FUNCTION,
			   function_id(encoder, call_name(&call, &room),
				       call.line ? call.line->file : NULL));
		put_number(&line, LINE_NUMBER, call.line ? call.line->number : 0);
		put_message(&location, LOCATION_LINE, &line);
	}
	put_message(&encoder->whole, PROFILE_LOCATION, &location);
	return id;
}

/* Returns a root frame for the space, so that pprof's graphs keep the spaces apart. */
static uint64_t space_location_id(struct encoder *encoder, enum space_kind kind)
{
	struct label name;
	struct line line = { .function = name.text };

	snprintf(name.text, sizeof(name.text), "[%s]", space_traits[kind].name);
	return location_id(encoder, &(struct frame){ .lines = &line, .line_count = 1 },
			   &space_traits[kind]);
}

static void put_sample(struct encoder *encoder, const struct row *row)
{
	const struct tally none = { 0 };
	const struct tally tallies[] = { row->churn.allocated, row->uncertainty ? none : row->live,
					 row->uncertainty ? row->live : none,
					 row->churn.temporary };
	const struct stack *stack = row->stack;
	struct buffer sample = { 0 }, packed = { 0 };

	for (uint32_t i = 0; i < stack->depth; i++)
		buffer_put_varint(&packed,
				  location_id(encoder, stack->frames[i], stack->frames[i]));
	if (encoder->several_spaces || !stack->depth)
		buffer_put_varint(&packed, space_location_id(encoder, stack->space));
	put_message(&sample, SAMPLE_LOCATION, &packed);
	for (size_t i = 0; i < SAMPLE_KINDS; i++) {
		if (!encoder->has_kind[i])
			continue;
		buffer_put_varint(&packed, (uint64_t)tallies[i].objects);
		buffer_put_varint(&packed, (uint64_t)tallies[i].bytes);
	}
	put_message(&sample, SAMPLE_VALUE, &packed);
	if (encoder->several_spaces)
		put_pair(encoder, &sample, SAMPLE_LABEL, "space", space_traits[stack->space].name);
	if (row_has_verdict(encoder->profile, row))
		put_pair(encoder, &sample, SAMPLE_LABEL, "verdict", verdict_name(row_verdict(row)));
	if (stack->cache)
		put_pair(encoder, &sample, SAMPLE_LABEL, "cache", stack->cache);
	if (row->holder.root)
		put_pair(encoder, &sample, SAMPLE_LABEL, "held_by", row->holder.root);
	put_message(&encoder->whole, PROFILE_SAMPLE, &sample);
}

static const char *default_type(const struct profile *profile, enum measure_kind measure)
{
	if (measure == MEASURE_TEMPORARY)
		return sample_types[KIND_TEMPORARY].objects;
	if (measure == MEASURE_ALLOCATIONS)
		return sample_types[KIND_ALLOCATED].objects;
	if (measure == MEASURE_ALLOCATED)
		return sample_types[KIND_ALLOCATED].bytes;
	return profile_weighs_bytes(profile) ? sample_types[KIND_IN_USE].bytes :
					       sample_types[KIND_IN_USE].objects;
}

static void put_header(struct encoder *encoder, enum measure_kind measure)
{
	const struct profile *profile = encoder->profile;
	const struct origin *origin = &profile->origin;
	struct caveats caveats = wording_caveats(profile);
	struct buffer *whole = &encoder->whole;

	for (size_t i = 0; i < SAMPLE_KINDS; i++) {
		if (!encoder->has_kind[i])
			continue;
		put_pair(encoder, whole, PROFILE_SAMPLE_TYPE, sample_types[i].objects, "count");
		put_pair(encoder, whole, PROFILE_SAMPLE_TYPE, sample_types[i].bytes, "bytes");
	}
	put_text(encoder, whole, PROFILE_DEFAULT_TYPE, default_type(profile, measure));
	put_pair(encoder, whole, PROFILE_PERIOD_TYPE, "space", "bytes");
	put_number(whole, PROFILE_PERIOD, MAX(origin->sample_interval, 1));
	if (origin->wall_offset)
		put_number(whole, PROFILE_TIME, profile_wall_time(profile));
	if (profile_watched(profile))
		put_number(whole, PROFILE_DURATION, profile_watched(profile));
	for (size_t i = 0; i < caveats.count; i++)
		put_text(encoder, whole, PROFILE_COMMENT, caveats.items[i].text);
}

/* Protobuf wants valid UTF-8, and pprof prints names to a terminal as they are. */
static void put_strings(struct encoder *encoder)
{
	for (size_t i = 0; i < encoder->strings.listed.count; i++) {
		struct buffer string = { .failed = true };
		char *text = NULL;
		FILE *stream = open_memstream(&text, &string.size);

		if (stream) {
			escape_print(stream, SYNTAX_PLAIN, encoder->strings.listed.items[i]);
			string.failed = fclose(stream) || !text;
		}
		string.bytes = (unsigned char *)text;
		if (string.failed)
			string.size = 0;
		put_message(&encoder->whole, PROFILE_STRING, &string);
	}
}

static int write_gzip(const struct buffer *message, FILE *out)
{
	z_stream zip = { .next_in = message->bytes, .avail_in = (uInt)message->size };
	unsigned char block[1 << 14];
	int result;

	if (message->size > INT32_MAX)
		return -EFBIG;
	if (deflateInit2(&zip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, ZLIB_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	do {
		zip.next_out = block;
		zip.avail_out = sizeof(block);
		result = deflate(&zip, Z_FINISH);
		fwrite(block, 1, sizeof(block) - zip.avail_out, out);
	} while (result == Z_OK);
	deflateEnd(&zip);
	return result == Z_STREAM_END ? 0 : -ENOMEM;
}

int report_pprof(const struct profile *profile, const struct view *view, FILE *out)
{
	struct encoder encoder = { profile,
				   .has_kind = { [KIND_ALLOCATED] = true, [KIND_IN_USE] = true },
				   .several_spaces = profile_totals(profile).count > 1 };
	struct string_table *string_tables[] = { &encoder.strings, &encoder.frames,
						 &encoder.modules, &encoder.functions };
	int err;

	for (size_t i = 0; i < profile->row_count; i++)
		encoder.has_kind[KIND_UNCERTAIN] |=
			profile->rows[i].uncertainty != UNCERTAINTY_NONE;
	encoder.has_kind[KIND_TEMPORARY] =
		profile->origin.measures & measure_bit(MEASURE_TEMPORARY);
	string_table_text(&encoder.strings, "");
	put_header(&encoder, view->measure);
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (!tally_empty(row->live) || !tally_empty(row->churn.allocated) ||
		    !tally_empty(row->churn.temporary))
			put_sample(&encoder, row);
	}
	put_strings(&encoder);
	for (size_t i = 0; i < ARRAY_SIZE(string_tables); i++) {
		encoder.whole.failed |= string_tables[i]->failed;
		string_table_release(string_tables[i]);
	}
	err = encoder.whole.failed ? -ENOMEM : write_gzip(&encoder.whole, out);
	free(encoder.whole.bytes);
	return err;
}
