/* Walks messages in the wire format of Protocol Buffers, in place and with no schema. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "varint.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2,
	WIRE_FIXED32 = 5
};

/* What is left of a message. A malformed one ends early, and sets a flag that its parts share. */
struct wire {
	const uint8_t *at, *end; /* both NULL if it is absent */
	bool *malformed;
};

struct wire_field {
	uint64_t number;
	uint64_t value; /* of a varint; else 0 */
	struct wire bytes; /* of a length-delimited field; else absent */
};

static inline size_t wire_size(struct wire wire)
{
	return wire.at ? (size_t)(wire.end - wire.at) : 0;
}

bool wire_varint(struct wire *wire, uint64_t *value);
bool wire_next(struct wire *message, struct wire_field *field);
/* Steps to the next length-delimited field of this number. */
bool wire_next_bytes(struct wire *message, uint64_t number, struct wire *bytes);

/* The last field of a number, as the format has it. One that is absent has the number 0. */
struct wire_field wire_find(struct wire message, uint64_t number);

static inline uint64_t wire_value(struct wire message, uint64_t number)
{
	return wire_find(message, number).value;
}

static inline struct wire wire_bytes(struct wire message, uint64_t number)
{
	return wire_find(message, number).bytes;
}

/* A repeated varint, packed or not. Start with { message, number }. */
struct wire_values {
	struct wire message;
	uint64_t number;
	struct wire packed;
};

bool wire_next_value(struct wire_values *values, uint64_t *value);
