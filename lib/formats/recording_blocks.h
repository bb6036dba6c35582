/* SPDX-License-Identifier: GPL-2.0 */
/* The bytes of a recording: its constants, its numbers and strings, and its blocks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "codec/buffer.h"

/* As in PNG, a transfer that takes the file for text spoils the magic. */
#define RECORDING_MAGIC "\x89PPROFREC\r\n\x1a"
#define RECORDING_MAGIC_SIZE 12
#define RECORDING_VERSION 3
#define RECORDING_HEAD_SIZE (RECORDING_MAGIC_SIZE + sizeof(uint32_t))

#define BLOCK_MAX_SIZE ((size_t)64 * 1024 * 1024)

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
	NAME_LATE_LINES, /* for a frame that had none when it was defined */
	NAME_MODULE_ALIASES, /* for the module that has just been defined */
	NAME_LINE_ALIASES, /* for a line of the frame that has just been defined */
};

/* The first byte of an event. */
enum event_head {
	HEAD_KIND = 0x0f, /* all of these bits: the kind follows */
	HEAD_FLAGS = 1 << 4,
	HEAD_PLACE = 1 << 5, /* the CPU, space, pid or tid differs from that of the last event */
	HEAD_TEXT = 1 << 6,
	HEAD_SIZE_CLASS = 1 << 7,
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

/* `text` may be NULL. */
void block_put_text(struct buffer *buffer, const char *text);

/*
 * Bytes being parsed. Once they turn out short or malformed, `failed` stays set and reads give 0.
 */
struct intake {
	const uint8_t *at, *end;
	bool failed;
};

static inline bool intake_more(const struct intake *from)
{
	return !from->failed && from->at < from->end;
}

static inline uint64_t intake_number(struct intake *from, uint64_t most)
{
	uint64_t number;

	if (varint_load(&from->at, from->end, &number) && number <= most)
		return number;
	from->failed = true;
	return 0;
}

static inline uint8_t intake_byte(struct intake *from)
{
	if (from->at < from->end)
		return *from->at++;
	from->failed = true;
	return 0;
}

/* Returns a text that is borrowed from the bytes, or NULL. */
const char *intake_text(struct intake *from);

/* One end of a stream of blocks. Start with { .file = file }. */
struct blocks {
	FILE *file;
	uint64_t checksum; /* of the last block, on which the next one's depends */
	uint64_t offset; /* of the next block */
	struct buffer stored, content;
	struct ZSTD_CCtx_s *compressor;
	struct ZSTD_DCtx_s *decompressor;
};

void blocks_release(struct blocks *blocks);

int blocks_write_head(struct blocks *blocks);
/* This does not flush the file. */
int blocks_write(struct blocks *blocks, enum block_kind kind, const struct buffer *content);

/* Both return -ENODATA where the file ends too soon, and -EBADMSG where it is damaged. */
int blocks_read_head(struct blocks *blocks, uint32_t *version);
/* The content is valid until the next call. */
int blocks_read(struct blocks *blocks, uint32_t *kind, struct intake *content);
