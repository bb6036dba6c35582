// SPDX-License-Identifier: GPL-2.0
/* A trace is one message with a repeated field of packets, so it can be read as a stream. */
#include "perfetto.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codec/decompress.h"
#include "util/array.h"
#include "util/base.h"

#define PACKET_TAG 0x0a /* field 1, length-delimited; a newline too */
#define CHUNK_SIZE MIB
#define MAX_EMPTY_PACKETS 1000000 /* in a row */
#define PROBE_SIZE 256

enum {
	PACKET_ZLIB = 50,
	PACKET_ZSTD = 133
};

static const char cut_short[] = "is cut short";
static const char padding[] = "is one of over a million empty ones";
static const char corrupt[] = "is corrupt";
static const char too_large[] = "is corrupt, or larger than the limit of 128 MB";

struct packet_walk {
	int (*visit)(void *context, struct pb packet);
	void *context;
	const char *flaw; /* of the packet at which the walk ended early */
};

struct packet_stream {
	FILE *in;
	bool nested;
	uint64_t offset; /* of the packet being read */
	uint8_t *packet;
	size_t capacity;
};

static int walk_stream(struct packet_walk *walk, struct packet_stream *stream);

/* Returns what is wrong with the header, or NULL. The tag has been read. */
static const char *read_header(FILE *in, uint64_t *size, size_t *header_size)
{
	uint8_t bytes[VARINT_MAX_SIZE];
	const uint8_t *at = bytes;
	size_t count = 0;
	int byte;

	do {
		byte = getc_unlocked(in);
		if (byte == EOF)
			return cut_short;
		bytes[count++] = (uint8_t)byte;
	} while (byte >= 0x80 && count < sizeof(bytes));
	*header_size = count + 1;
	if (!varint_load(&at, bytes + count, size))
		return corrupt;
	return *size > PERFETTO_MAX_PACKET ? too_large : NULL;
}

/* Reads by chunks, so that a false size costs no memory. */
static int read_body(struct packet_walk *walk, struct packet_stream *stream, size_t size)
{
	for (size_t done = 0; done < size && !walk->flaw; done += CHUNK_SIZE) {
		size_t chunk = MIN(size - done, CHUNK_SIZE);

		if (ARRAY_RESERVE(stream->packet, stream->capacity, done + chunk))
			return -ENOMEM;
		if (fread(stream->packet + done, 1, chunk, stream->in) < chunk)
			walk->flaw = cut_short;
	}
	return 0;
}

static int walk_compressed(struct packet_walk *walk, struct pb bytes, bool is_zlib)
{
	FILE *file = fmemopen((void *)bytes.at, pb_size(bytes), "r");
	struct input *input = NULL;
	struct error ignored;
	int err = file ? input_open(&input, file, is_zlib, "", &ignored) : -ENOMEM;

	if (!err) {
		struct packet_stream stream = { input_stream(input), .nested = true };
		const char *cause;

		err = walk_stream(walk, &stream);
		if (input_failure(input, &cause) == -ENOMEM)
			err = -ENOMEM;
		else if (ferror(stream.in))
			walk->flaw = corrupt;
	} else if (err != -ENOMEM) {
		walk->flaw = corrupt;
		err = 0;
	}
	input_close(input);
	if (file)
		fclose(file);
	return err;
}

static int take_packet(struct packet_walk *walk, const struct packet_stream *stream, size_t size)
{
	bool malformed = false;
	struct pb packet = { stream->packet, stream->packet + size, &malformed };
	struct pb packed = pb_bytes(packet, PACKET_ZLIB);
	bool is_zlib = pb_size(packed);
	int err = 0;

	if (!is_zlib)
		packed = pb_bytes(packet, PACKET_ZSTD);
	if (pb_size(packed) && stream->nested)
		malformed = true;
	if (!malformed)
		err = pb_size(packed) ? walk_compressed(walk, packed, is_zlib) :
					walk->visit(walk->context, packet);
	if (malformed)
		walk->flaw = corrupt;
	return err;
}

static int walk_stream(struct packet_walk *walk, struct packet_stream *stream)
{
	int err = 0, empty = 0, tag;

	while (!err && !walk->flaw && (tag = getc_unlocked(stream->in)) != EOF) {
		size_t header_size = 0;
		uint64_t size = 0;

		walk->flaw =
			tag == PACKET_TAG ? read_header(stream->in, &size, &header_size) : corrupt;
		if (!walk->flaw && stream->nested && stream->offset + size > PERFETTO_MAX_PACKET)
			walk->flaw = too_large;
		empty = size ? 0 : empty + 1;
		if (empty > MAX_EMPTY_PACKETS)
			walk->flaw = padding;
		err = read_body(walk, stream, size);
		if (!err && !walk->flaw && size)
			err = take_packet(walk, stream, size);
		if (!walk->flaw)
			stream->offset += header_size + size;
	}
	free(stream->packet);
	return err;
}

int perfetto_visit(FILE *in, struct reading *reading, int (*visit)(void *context, struct pb packet),
		   void *context)
{
	struct packet_walk walk = { visit, context };
	struct packet_stream stream = { in };
	int err = walk_stream(&walk, &stream);

	if (err || !walk.flaw)
		return err;
	reading_lacks(reading, MISSING_DAMAGED,
		      "%s: reading stopped at byte %" PRIu64 ", where a packet %s", reading->name,
		      stream.offset, walk.flaw);
	return 0;
}

/* Text may begin with a newline too, but has none of the small numbers that fill a trace. */
bool perfetto_recognise(const char *head, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)head;
	bool malformed = false, binary = false;
	struct pb trace = { bytes, bytes + size, &malformed };
	struct pb_field first;

	if (!size || *bytes != PACKET_TAG)
		return false;
	for (size_t i = 0; i < MIN(size, PROBE_SIZE); i++)
		binary |= bytes[i] < '\t';
	if (!pb_next(&trace, &first))
		return binary;
	pb_find(first.bytes, 0);
	return binary && !malformed;
}
