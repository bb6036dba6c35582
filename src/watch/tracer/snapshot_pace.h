/* SPDX-License-Identifier: GPL-2.0 */
/* Decides when a target gets a snapshot: on a timer, and more often as it nears its limit. */
#pragma once

#include <stdbool.h>

#include "proc/memory_room.h"

/* Start with { every, now, now, NO_MEMORY_LIMIT }. */
struct snapshot_pace {
	uint64_t every;
	uint64_t started, last;
	/* This is the least room at any snapshot since the last one that the timer has asked for.
	 */
	uint64_t least_left;
};

bool snapshot_pace_is_due(const struct snapshot_pace *pace, struct memory_room room, uint64_t now);
void snapshot_pace_note(struct snapshot_pace *pace, struct memory_room room, uint64_t now);
/* Returns when the timer will next ask for one, if the room stays as it is. */
uint64_t snapshot_pace_deadline(const struct snapshot_pace *pace, struct memory_room room);
