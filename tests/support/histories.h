/* SPDX-License-Identifier: GPL-2.0 */
/* Synthetic histories of births and deaths, whose shapes and labels are model-made. */
#pragma once

#include "stack.h"
#include "util/clock.h"

#define STARTED (1000 * SECOND)
#define FOREVER 1e9
#define SUBJECT 0
#define BACKGROUND 1
#define PARTNER 3
#define STACKS 4

struct happening {
	uint64_t time, born;
	int64_t bytes;
	uint32_t stack;
	bool death;
};

/* Times given to a world are parts of its run: 0 to 1. */
struct world {
	uint64_t seed;
	uint64_t length;
	uint64_t lateness; /* of the report */
	bool exits; /* the process ends just before the report */
	uint32_t stack;
	int64_t bytes;
	bool sizeless;
	uint64_t style; /* of resized_block() */
	struct happening *happenings;
	size_t count, capacity;
	struct stack stacks[STACKS];
	uint64_t last_birth[STACKS];
};

struct history_shape {
	const char *name;
	void (*make)(struct world *world);
	bool leak;
};

extern const struct history_shape shapes[21], block_shapes[5];

double between(struct world *world, double low, double high);
double log_between(struct world *world, double low, double high);
double exponential(struct world *world, double mean);
void live(struct world *world, double born, double lifetime);
void stream(struct world *world, double from, double to, double count, double lifetime);
void growing_buffer(struct world *world);
void resized_block(struct world *world, double from, double to, double until, double bytes);
