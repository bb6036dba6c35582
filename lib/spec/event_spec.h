/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Parses the event syntax: SOURCE[/FILTER/ATTR/ATTR/.../], in lists joined by commas. This is the
 * syntax alone. Whether an event or a field exists is for the kernel to say.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "error.h"

struct arena;

enum spec_kind {
	SOURCE_TRACEPOINT,
	SOURCE_KPROBE,
	SOURCE_UPROBE,
};

/* Strings that were not given are NULL. */
struct event_spec {
	const char *text; /* SOURCE as it was written */
	enum spec_kind source;
	bool on_return;
	const char *system; /* of a tracepoint; like its name, it may hold wildcards */
	const char *name; /* of a tracepoint, or of a probed function */
	const char *file; /* of a uprobe */
	const char *filter;
	const char *pointer, *size;
	const char *alias;
	const char *cpus;
	bool stack;
	uint16_t max_stack;
};

struct event_specs {
	struct event_spec *items; /* the caller frees this; the strings are the arena's */
	size_t count, capacity;
};

/* Appends each event of a list. */
int event_specs_parse(struct event_specs *specs, const char *text, struct arena *arena,
		      struct error *error);
