// SPDX-License-Identifier: GPL-2.0
/*
 * A cache may stay near its limit for months, so being there only shortens the timer. It is the
 * loss of room that asks for a snapshot at once.
 */
#include "snapshot_pace.h"

#include "util/base.h"
#include "util/clock.h"

/* A young run has snapshots at 10 s, 50 s, 4 min and 21 min, so that a crash leaves some. */
#define FIRST_WAIT (10 * SECOND)
#define EARLY_FACTOR 4
#define MAX_SPEEDUP 16

static bool is_half_full(struct memory_room room)
{
	return room.limit != NO_MEMORY_LIMIT && room.left < room.limit / 2;
}

uint64_t snapshot_pace_deadline(const struct snapshot_pace *pace, struct memory_room room)
{
	uint64_t early = MAX(FIRST_WAIT, EARLY_FACTOR * (pace->last - pace->started));
	uint64_t speedup = is_half_full(room) ? room.limit / 2 / (room.left + 1) : 1;

	return pace->last + MIN(early, pace->every / MAX(MIN(speedup, MAX_SPEEDUP), 1));
}

/* The last hundredth of the limit is within the noise of the kernel's caches. */
static bool has_lost_room(const struct snapshot_pace *pace, struct memory_room room)
{
	uint64_t before = MIN(pace->least_left, room.limit);

	return is_half_full(room) && room.left < before - before / 3 && before > room.limit / 100;
}

bool snapshot_pace_is_due(const struct snapshot_pace *pace, struct memory_room room, uint64_t now)
{
	return now >= snapshot_pace_deadline(pace, room) || has_lost_room(pace, room);
}

void snapshot_pace_note(struct snapshot_pace *pace, struct memory_room room, uint64_t now)
{
	if (now >= snapshot_pace_deadline(pace, room) || room.left < pace->least_left)
		pace->least_left = room.left;
	pace->last = now;
}
