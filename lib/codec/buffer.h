/* SPDX-License-Identifier: GPL-2.0 */
/* The bytes of a binary file, as they are put together. */
#pragma once

#include <stddef.h>

#include "varint.h"

/* A zeroed buffer is empty. Once memory has run out it stays `failed`, so check at the end. */
struct buffer {
	uint8_t *bytes;
	size_t size, capacity;
	bool failed;
};

bool buffer_reserve(struct buffer *buffer, size_t more);
void buffer_put(struct buffer *buffer, const void *bytes, size_t size);
void buffer_put_varint(struct buffer *buffer, uint64_t number);
