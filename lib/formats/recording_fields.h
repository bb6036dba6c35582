/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A recording has the same four fields for every event but an allocation, a free and a gap. These
 * functions map the members of each kind of event to those fields, and back.
 */
#pragma once

#include "event.h"

struct recorded_fields {
	uint64_t address, size;
	const struct stack *stack;
	const char *text;
};

/* Events before this kind are recorded without a stack and a text. */
#define FIRST_KIND_WITH_TEXT EVENT_UNCERTAIN

/* Neither function handles a holder, which takes several events in a recording. */
struct recorded_fields recorded_fields_of(const struct event *event);
/* The event has its kind already. Returns false if a number is too large for its member. */
bool recorded_fields_apply(const struct recorded_fields *fields, struct event *event);
