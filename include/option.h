/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Options as data. Each part of the program describes its own small options struct with a group,
 * and the parser, the help and the shell completions all come from these tables.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The type of the field that an option fills. */
enum option_type {
	OPTION_FLAG, /* bool */
	OPTION_REPEATED, /* uint64_t: how often it was given */
	OPTION_NUMBER, /* uint64_t */
	OPTION_PERCENT, /* uint64_t; the sign may be written */
	OPTION_SIZE, /* uint64_t bytes */
	OPTION_TIME, /* uint64_t nanoseconds; a bare number is in `unit` */
	OPTION_CHOICE, /* an enum: the index into `choices` */
	OPTION_TEXT, /* const char * */
	OPTION_LIST, /* struct option_list: each time that it was given */
	OPTION_IGNORED, /* no field: accepted for the sake of old scripts */
	OPTION_REFUSED, /* no field: an error that quotes `help` */
};

/* A number for which 0 means something has this default. */
#define OPTION_UNSET UINT64_MAX

struct option_list {
	const char **items;
	size_t count, capacity;
};

struct option_spec {
	const char *name; /* without the dashes */
	char letter; /* or 0 */
	enum option_type type;
	size_t offset; /* of the field */
	const char *value; /* its name in the help; FILE, NAME and DIR complete as paths */
	const char *help; /* one short line */
	const char *const *choices; /* NULL-terminated */
	uint64_t unit; /* OPTION_TIME: nanoseconds in a bare number; 0 for seconds */
	uint64_t min; /* the smallest number, size or time that makes sense */
};

struct option_group {
	const char *title;
	const struct option_spec *specs; /* ends with one that has no name */
	size_t size; /* of the options struct */
	const void *defaults; /* or NULL for zeros */
};
