// SPDX-License-Identifier: GPL-2.0
/* Frames a recording's blocks. Nothing is decompressed before its checksum has been verified. */
#include "recording_blocks.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "error.h"

#define COMPRESSION_LEVEL 1

/* A block's head is little-endian. The compressed content follows, and then a checksum of both. */
struct block_head {
	uint32_t kind, stored_size, content_size;
};

_Static_assert(sizeof(RECORDING_MAGIC) == RECORDING_MAGIC_SIZE + 1, "the magic has its size");

void block_put_text(struct buffer *buffer, const char *text)
{
	buffer_put_varint(buffer, text != NULL);
	if (text)
		buffer_put(buffer, text, strlen(text) + 1);
}

const char *intake_text(struct intake *from)
{
	const uint8_t *text, *end;

	if (!intake_number(from, 1))
		return NULL;
	text = from->at;
	end = memchr(text, '\0', (size_t)(from->end - text));
	if (!end) {
		from->failed = true;
		return NULL;
	}
	from->at = end + 1;
	return (const char *)text;
}

void blocks_release(struct blocks *blocks)
{
	free(blocks->stored.bytes);
	free(blocks->content.bytes);
	ZSTD_freeCCtx(blocks->compressor);
	ZSTD_freeDCtx(blocks->decompressor);
}

static int write_all(struct blocks *blocks, const void *bytes, size_t size)
{
	return fwrite(bytes, 1, size, blocks->file) == size ? 0 : error_from_errno();
}

/* From version 3 on, the chain of checksums also covers the version. */
static uint64_t first_seed(uint32_t version)
{
	return version < 3 ? 0 : version;
}

int blocks_write_head(struct blocks *blocks)
{
	uint32_t version = htole32(RECORDING_VERSION);
	int err = write_all(blocks, RECORDING_MAGIC, RECORDING_MAGIC_SIZE);

	blocks->checksum = first_seed(RECORDING_VERSION);
	return err ? err : write_all(blocks, &version, sizeof(version));
}

int blocks_write(struct blocks *blocks, enum block_kind kind, const struct buffer *content)
{
	size_t room = ZSTD_compressBound(content->size), size;
	struct block_head head;
	uint64_t checksum;
	uint8_t *bytes;

	if (!blocks->compressor)
		blocks->compressor = ZSTD_createCCtx();
	if (content->failed || !blocks->compressor ||
	    !buffer_reserve(&blocks->stored, sizeof(head) + room + sizeof(checksum)))
		return -ENOMEM;
	if (content->size > BLOCK_MAX_SIZE)
		return -EMSGSIZE;
	bytes = blocks->stored.bytes;
	size = ZSTD_compressCCtx(blocks->compressor, bytes + sizeof(head), room, content->bytes,
				 content->size, COMPRESSION_LEVEL);
	if (ZSTD_isError(size))
		return -ENOMEM;
	head = (struct block_head){ htole32(kind), htole32(size), htole32(content->size) };
	memcpy(bytes, &head, sizeof(head));
	size += sizeof(head);
	blocks->checksum = XXH64(bytes, size, blocks->checksum);
	checksum = htole64(blocks->checksum);
	memcpy(bytes + size, &checksum, sizeof(checksum));
	return write_all(blocks, bytes, size + sizeof(checksum));
}

static int read_all(struct blocks *blocks, void *bytes, size_t size)
{
	if (fread(bytes, 1, size, blocks->file) == size)
		return 0;
	return ferror(blocks->file) ? error_from_errno() : -ENODATA;
}

int blocks_read_head(struct blocks *blocks, uint32_t *version)
{
	char magic[RECORDING_MAGIC_SIZE];
	size_t size = fread(magic, 1, sizeof(magic), blocks->file);
	int err;

	if (memcmp(magic, RECORDING_MAGIC, size) != 0)
		return -EBADMSG;
	err = read_all(blocks, version, sizeof(*version));
	if (err)
		return err;
	*version = le32toh(*version);
	blocks->checksum = first_seed(*version);
	blocks->offset = RECORDING_HEAD_SIZE;
	return 0;
}

static int decompress(struct blocks *blocks, const uint8_t *stored, size_t stored_size, size_t size,
		      struct intake *content)
{
	if (!blocks->decompressor)
		blocks->decompressor = ZSTD_createDCtx();
	if (!blocks->decompressor || !buffer_reserve(&blocks->content, size))
		return -ENOMEM;
	if (ZSTD_decompressDCtx(blocks->decompressor, blocks->content.bytes, size, stored,
				stored_size) != size)
		return -EBADMSG;
	*content = (struct intake){ blocks->content.bytes, blocks->content.bytes + size };
	return 0;
}

int blocks_read(struct blocks *blocks, uint32_t *kind, struct intake *content)
{
	struct block_head head;
	uint64_t checksum;
	uint8_t *bytes;
	size_t size;
	int err = read_all(blocks, &head, sizeof(head));

	if (err)
		return err;
	size = le32toh(head.stored_size);
	if (size > ZSTD_compressBound(BLOCK_MAX_SIZE) ||
	    le32toh(head.content_size) > BLOCK_MAX_SIZE)
		return -EBADMSG;
	if (!buffer_reserve(&blocks->stored, sizeof(head) + size + sizeof(checksum)))
		return -ENOMEM;
	bytes = blocks->stored.bytes;
	memcpy(bytes, &head, sizeof(head));
	err = read_all(blocks, bytes + sizeof(head), size + sizeof(checksum));
	if (err)
		return err;
	memcpy(&checksum, bytes + sizeof(head) + size, sizeof(checksum));
	blocks->checksum = XXH64(bytes, sizeof(head) + size, blocks->checksum);
	if (blocks->checksum != le64toh(checksum))
		return -EBADMSG;
	*kind = le32toh(head.kind);
	err = decompress(blocks, bytes + sizeof(head), size, le32toh(head.content_size), content);
	if (!err)
		blocks->offset += sizeof(head) + size + sizeof(checksum);
	return err;
}
