/* SPDX-License-Identifier: GPL-2.0 */
/* The members of a snapshot as tables, so that its writer and its reader cannot drift apart. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SNAPSHOT_FORMAT "perf-prof-snapshot"
#define SNAPSHOT_VERSION 1
#define SNAPSHOT_MAX_SERIES 4096

/* Beyond this a double drops digits, so such a number is written as a string. */
#define SNAPSHOT_MAX_EXACT ((INT64_C(1) << 53) - 1)

/* A byte that is no part of valid UTF-8 travels as the private character at this plus its value. */
#define SNAPSHOT_BYTE_BASE 0xef00

/* What the field is in its struct, and how it looks in the file. */
enum field_type {
	FIELD_BOOL,
	FIELD_SMALL, /* uint32_t */
	FIELD_UNSIGNED, /* uint64_t */
	FIELD_SIGNED, /* int64_t */
	FIELD_CLOCK, /* 64 bits, always as a string of signed decimal digits */
	FIELD_ADDRESS, /* uint64_t, as "0x..." */
	FIELD_TEXT, /* const char * */
	FIELD_CHOICE, /* an enum, as one of `names` */
	FIELD_FLAGS, /* uint32_t, as an array of the `names` of its bits */
	FIELD_OBJECT, /* a struct, as an object of `fields` */
	/* A pointer to such structs and their count, as an array; only in a profile's arena. */
	FIELD_LIST,
};

/* A table of these ends with one that has no name. */
struct snapshot_field {
	const char *name;
	enum field_type type;
	uint32_t offset;
	bool required; /* any other is left out while it is zero */
	const char *const *names; /* NULL-terminated */
	const struct snapshot_field *fields;
	uint32_t count_offset, item_size; /* of a FIELD_LIST */
};

/* A profile's missing evidence, as a snapshot has it. An older one has no `reasons`. */
struct snapshot_missing {
	bool incomplete;
	bool unscanned; /* stands for MISSING_DEFAULT_SCAN */
	uint32_t reasons; /* why it is incomplete, if that is known */
};

/* Each table describes the struct that it is named for, but for its pointers to other things. */
extern const struct snapshot_field profile_fields[], missing_fields[], module_fields[],
	frame_fields[], line_fields[], stack_fields[], row_fields[], step_fields[], text_fields[];
/* These describe the rest of a profile, and the lists of a profile and of a row. */
extern const struct snapshot_field profile_details[], profile_lists[], row_lists[];

/* Returns the byte that the first character of `text` stands for, or 0 if it stands for none. */
static inline unsigned char snapshot_escaped_byte(const char *text)
{
	const unsigned char *bytes = (const unsigned char *)text;

	if (bytes[0] != 0xee || (bytes[1] & 0xfe) != 0xbe || (bytes[2] & 0xc0) != 0x80)
		return 0;
	return (unsigned char)(bytes[1] << 6 | (bytes[2] & 0x3f));
}
