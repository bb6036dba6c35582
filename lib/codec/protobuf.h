/* SPDX-License-Identifier: GPL-2.0 */
/* Walks messages in the wire format of Protocol Buffers, in place and with no schema. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "varint.h"

enum pb_type {
	PB_VARINT = 0,
	PB_FIXED64 = 1,
	PB_BYTES = 2,
	PB_FIXED32 = 5
};

/* What is left of a message. A malformed one ends early, and sets a flag that its parts share. */
struct pb {
	const uint8_t *at, *end; /* both NULL if it is absent */
	bool *malformed;
};

struct pb_field {
	uint64_t number;
	uint64_t value; /* of a varint; else 0 */
	struct pb bytes; /* of a length-delimited field; else absent */
};

static inline size_t pb_size(struct pb pb)
{
	return pb.at ? (size_t)(pb.end - pb.at) : 0;
}

bool pb_next(struct pb *message, struct pb_field *field);
/* Steps to the next length-delimited field of this number. */
bool pb_next_bytes(struct pb *message, uint64_t number, struct pb *bytes);

/*
 * Returns the last field with this number, as the format demands. An absent one has the number 0.
 */
struct pb_field pb_find(struct pb message, uint64_t number);

static inline uint64_t pb_value(struct pb message, uint64_t number)
{
	return pb_find(message, number).value;
}

static inline struct pb pb_bytes(struct pb message, uint64_t number)
{
	return pb_find(message, number).bytes;
}

/* A repeated varint, packed or not. Start with { message, number }. */
struct pb_values {
	struct pb message;
	uint64_t number;
	struct pb packed;
};

bool pb_next_value(struct pb_values *values, uint64_t *value);
