/* The wire format of Protocol Buffers. Groups, long deprecated, count as malformed. */
#include "protobuf.h"

static bool give_up(struct wire *wire)
{
	*wire->malformed = true;
	wire->at = wire->end;
	return false;
}

bool wire_varint(struct wire *wire, uint64_t *value)
{
	return varint_load(&wire->at, wire->end, value) || give_up(wire);
}

static bool skip(struct wire *wire, uint64_t size)
{
	if (size > wire_size(*wire))
		return give_up(wire);
	wire->at += size;
	return true;
}

bool wire_next(struct wire *message, struct wire_field *field)
{
	uint64_t tag, size;

	if (!wire_size(*message) || !wire_varint(message, &tag))
		return false;
	*field = (struct wire_field){ tag >> 3, .bytes.malformed = message->malformed };
	if (!field->number)
		return give_up(message);
	switch (tag & 7) {
	case WIRE_VARINT:
		return wire_varint(message, &field->value);
	case WIRE_FIXED64:
		return skip(message, sizeof(uint64_t));
	case WIRE_FIXED32:
		return skip(message, sizeof(uint32_t));
	case WIRE_BYTES:
		if (!wire_varint(message, &size) || !skip(message, size))
			return false;
		field->bytes.at = message->at - size;
		field->bytes.end = message->at;
		return true;
	default:
		return give_up(message);
	}
}

bool wire_next_bytes(struct wire *message, uint64_t number, struct wire *bytes)
{
	struct wire_field field;

	while (wire_next(message, &field)) {
		if (field.number == number && field.bytes.at) {
			*bytes = field.bytes;
			return true;
		}
	}
	return false;
}

struct wire_field wire_find(struct wire message, uint64_t number)
{
	struct wire_field field, found = { .bytes.malformed = message.malformed };

	while (wire_next(&message, &field)) {
		if (field.number == number)
			found = field;
	}
	return found;
}

bool wire_next_value(struct wire_values *values, uint64_t *value)
{
	struct wire_field field;

	while (!wire_size(values->packed)) {
		if (!wire_next(&values->message, &field))
			return false;
		if (field.number != values->number)
			continue;
		*value = field.value;
		if (!field.bytes.at)
			return true;
		values->packed = field.bytes;
	}
	return wire_varint(&values->packed, value);
}
