// SPDX-License-Identifier: GPL-2.0
/* A growing run of bytes. */
#include "buffer.h"

#include <string.h>

#include "util/array.h"

bool buffer_reserve(struct buffer *buffer, size_t more)
{
	if (ARRAY_RESERVE(buffer->bytes, buffer->capacity, buffer->size + more))
		buffer->failed = true;
	return !buffer->failed;
}

void buffer_put(struct buffer *buffer, const void *bytes, size_t size)
{
	if (!size || !buffer_reserve(buffer, size))
		return;
	memcpy(buffer->bytes + buffer->size, bytes, size);
	buffer->size += size;
}

void buffer_put_varint(struct buffer *buffer, uint64_t number)
{
	uint8_t bytes[VARINT_MAX_SIZE];

	buffer_put(buffer, bytes, (size_t)(varint_store(bytes, number) - bytes));
}
