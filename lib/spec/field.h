/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads the fields of a tracepoint's raw record, where its format file places them. Every read is
 * bounded.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct tep_event;

struct raw_record {
	const char *bytes;
	uint32_t size;
};

enum field_shape {
	FIELD_NUMBER,
	FIELD_ARRAY,
	FIELD_DYNAMIC, /* an array that lies where the field says */
	FIELD_RELATIVE, /* the same, counted from the field's end */
};

struct field {
	uint32_t offset;
	uint32_t size; /* of the whole field */
	uint8_t width; /* of one number */
	bool is_signed;
	bool is_text;
	enum field_shape shape;
};

/* Returns false, and zeroes the field, if the event has none of that name. */
bool field_find(struct field *field, struct tep_event *format, const char *name);

/* Returns the bytes of an array, or none if they lie outside the record. */
struct raw_record field_array(const struct field *field, struct raw_record record);

/* Returns 0 if the number lies outside the record. */
static inline uint64_t raw_number(struct raw_record record, uint64_t offset, uint8_t width,
				  bool is_signed)
{
	union {
		uint64_t u64;
		uint32_t u32;
		uint16_t u16;
	} value;

	if (offset > record.size || width > record.size - offset)
		return 0;
	switch (width) {
	case 8:
		memcpy(&value, record.bytes + offset, 8);
		return value.u64;
	case 4:
		memcpy(&value, record.bytes + offset, 4);
		return is_signed ? (uint64_t)(int32_t)value.u32 : value.u32;
	case 2:
		memcpy(&value, record.bytes + offset, 2);
		return is_signed ? (uint64_t)(int16_t)value.u16 : value.u16;
	case 1:
		return is_signed ? (uint64_t)(int8_t)record.bytes[offset] :
				   (uint8_t)record.bytes[offset];
	default:
		return 0;
	}
}

static inline uint64_t field_number(const struct field *field, struct raw_record record)
{
	return raw_number(record, field->offset, field->width, field->is_signed);
}

/* Every record opens with its type, these flags, the preemption count and a thread id. */
#define RAW_IN_HARDIRQ 0x08
#define RAW_IN_SOFTIRQ 0x10

static inline unsigned int raw_interrupt_flags(struct raw_record record)
{
	return raw_number(record, 2, 1, false) & (RAW_IN_HARDIRQ | RAW_IN_SOFTIRQ);
}

/* Returns the thread's id, as the root PID namespace knows it. */
static inline uint32_t raw_thread(struct raw_record record)
{
	return (uint32_t)raw_number(record, 4, 4, false);
}
