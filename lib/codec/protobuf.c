// SPDX-License-Identifier: GPL-2.0
/* The wire format of Protocol Buffers. Groups, long deprecated, count as malformed. */
#include "protobuf.h"

static bool set_malformed(struct pb *pb)
{
	*pb->malformed = true;
	pb->at = pb->end;
	return false;
}

static bool pb_varint(struct pb *pb, uint64_t *value)
{
	return varint_load(&pb->at, pb->end, value) || set_malformed(pb);
}

static bool skip(struct pb *pb, uint64_t size)
{
	if (size > pb_size(*pb))
		return set_malformed(pb);
	pb->at += size;
	return true;
}

bool pb_next(struct pb *message, struct pb_field *field)
{
	uint64_t tag, size;

	if (!pb_size(*message) || !pb_varint(message, &tag))
		return false;
	*field = (struct pb_field){ tag >> 3, .bytes.malformed = message->malformed };
	if (!field->number)
		return set_malformed(message);
	switch (tag & 7) {
	case PB_VARINT:
		return pb_varint(message, &field->value);
	case PB_FIXED64:
		return skip(message, sizeof(uint64_t));
	case PB_FIXED32:
		return skip(message, sizeof(uint32_t));
	case PB_BYTES:
		if (!pb_varint(message, &size) || !skip(message, size))
			return false;
		field->bytes.at = message->at - size;
		field->bytes.end = message->at;
		return true;
	default:
		return set_malformed(message);
	}
}

bool pb_next_bytes(struct pb *message, uint64_t number, struct pb *bytes)
{
	struct pb_field field;

	while (pb_next(message, &field)) {
		if (field.number == number && field.bytes.at) {
			*bytes = field.bytes;
			return true;
		}
	}
	return false;
}

struct pb_field pb_find(struct pb message, uint64_t number)
{
	struct pb_field field, found = { .bytes.malformed = message.malformed };

	while (pb_next(&message, &field)) {
		if (field.number == number)
			found = field;
	}
	return found;
}

bool pb_next_value(struct pb_values *values, uint64_t *value)
{
	struct pb_field field;

	while (!pb_size(values->packed)) {
		if (!pb_next(&values->message, &field))
			return false;
		if (field.number != values->number)
			continue;
		*value = field.value;
		if (!field.bytes.at)
			return true;
		values->packed = field.bytes;
	}
	return pb_varint(&values->packed, value);
}
