/* The bytes of a recording: its constants, its numbers and strings, and its blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* As in PNG, a transfer that takes the file for text spoils the magic. */
#define RECORDING_MAGIC "\x89PPROFREC\r\n\x1a"
#define RECORDING_MAGIC_SIZE 12
#define RECORDING_VERSION 1
#define RECORDING_HEAD_SIZE (RECORDING_MAGIC_SIZE + sizeof(uint32_t))

#define BLOCK_MAX_SIZE ((size_t)64 * 1024 * 1024)
#define VARINT_MAX_SIZE 10

enum block_kind {
	BLOCK_ORIGIN = 1,
	BLOCK_NAMES,
	BLOCK_TEXTS, /* of the payloads in the next block of events */
	BLOCK_EVENTS,
	BLOCK_END,
};

/* What a block of names defines. Each kind is numbered from 1, through the whole file. */
enum name_kind {
	NAME_MODULE = 1,
	NAME_FRAME,
	NAME_STACK,
	NAME_COMM,
};

/* The first byte of an event. */
enum event_head {
	HEAD_KIND = 0x0f,
	HEAD_FLAGS = 1 << 4,
	HEAD_PLACE = 1 << 5, /* the CPU, space, pid or tid differs from that of the last event */
	HEAD_TEXT = 1 << 6,
};

/* Small differences of either sign become small numbers. */
static inline uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t number)
{
	return number >> 1 ^ -(number & 1);
}

static inline uint8_t *varint_store(uint8_t *at, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*at++ = (uint8_t)(number | 0x80);
	*at++ = (uint8_t)number;
	return at;
}

/* Bytes being put together. Once memory has run out it stays `failed`, so check at the end. */
struct wire {
	uint8_t *bytes;
	size_t size, capacity;
	bool failed;
};

bool wire_reserve(struct wire *wire, size_t more);
void wire_put(struct wire *wire, const void *bytes, size_t size);
void wire_put_number(struct wire *wire, uint64_t number);
/* `text` may be NULL. */
void wire_put_text(struct wire *wire, const char *text);

/* Bytes being taken apart. Once they have been found wanting it stays `failed`, and yields 0. */
struct unwire {
	const uint8_t *at, *end;
	bool failed;
};

static inline bool unwire_more(const struct unwire *from)
{
	return !from->failed && from->at < from->end;
}

static inline uint64_t unwire_number(struct unwire *from, uint64_t most)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; shift < 64 && from->at < from->end; shift += 7) {
		uint8_t byte = *from->at++;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80 && number <= most)
			return number;
		if (byte < 0x80)
			break;
	}
	from->failed = true;
	return 0;
}

/* Borrowed from the bytes; or NULL. */
const char *unwire_text(struct unwire *from);

/* One end of a stream of blocks. Start with { .file = file }. */
struct blocks {
	FILE *file;
	uint64_t checksum; /* of the last block, on which the next one's depends */
	uint64_t offset; /* of the next block */
	struct wire stored, content;
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *decompressor;
};

void blocks_release(struct blocks *blocks);

int blocks_write_head(struct blocks *blocks);
/* Does not flush. */
int blocks_write(struct blocks *blocks, enum block_kind kind, const struct wire *content);

/* Both yield -ENODATA where the file ends too soon, and -EBADMSG where it is damaged. */
int blocks_read_head(struct blocks *blocks, uint32_t *version);
/* The content is valid until the next call. */
int blocks_read(struct blocks *blocks, uint32_t *kind, struct unwire *content);
