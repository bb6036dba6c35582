/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What growth.c remembers and the verdicts read. It is private to this folder.
 *
 * Times here count from growth.started. Every scale is a power of two that doubles when the run
 * outgrows it, which is what bounds the memory.
 */
#pragma once

#include "growth_resizes.h"
#include "profile.h"
#include "util/clock.h"

#define HISTORY_BUCKETS 64 /* the bits of history.used */
#define LIFETIME_CLASSES 38
#define LIFETIME_SHIFT 16 /* class n > 0 starts at 2 to the power of this plus n - 1 */
#define ACTIVITY_CELLS 8192

/* What has risen for less than this is not called growing. */
#define MIN_EVIDENCE SECOND

/* How long after the work has ended a report may come, and still be judged as of that end. */
#define GRACE (3 * SECOND)

struct bucket {
	struct tally survivors; /* the objects that were born in this bucket, and are still live */
	int64_t peak; /* the highest level during it */
	int64_t close; /* the level at its end; not valid in the last one */
};

/* Deaths that came too late for a bucket of their own, and all count in the one before them. */
struct trail {
	uint64_t from, until;
	int64_t first_level, last_level;
};

/* Only the buckets in which something happened take room. */
struct history {
	struct bucket *current; /* the last one, which nearly every event falls in */
	uint64_t current_from, current_until;
	uint64_t base; /* the start of bucket 0 */
	uint64_t made; /* whatever was born before this counts in bucket 0 */
	uint64_t used; /* a bit for each of `buckets` */
	struct tally left; /* the survivors whose processes have exited */
	uint64_t left_age; /* the greatest age that one of those had at its process's exit */
	int64_t most_running; /* the most that running processes held, at any of those exits */
	struct trail trail; /* the latest trail of deaths */
	uint8_t shift; /* log2 of a bucket's width */
	uint8_t last; /* the highest bit of `used` */
	uint8_t count, capacity;
	uint32_t deaths[LIFETIME_CLASSES]; /* by lifetime; they stop at their maximum */
	struct bucket buckets[];
};

/* Every stack has a summary. It gets a history once it has held objects for a while. */
struct summary {
	struct tally live;
	uint64_t since; /* without a history: when it was last found empty */
	uint64_t last_birth;
	uint64_t deaths;
	double lifetimes; /* the sum of the lifetimes of those dead objects */
	uint64_t last_death; /* kept only while there is no history */
	struct history *history;
};

enum activity {
	ACTIVITY_BIRTH = 1 << 0,
	ACTIVITY_DEATH = 1 << 1,
};

struct growth {
	uint64_t started;
	uint64_t first_birth, last_birth;
	uint64_t last_exit; /* the last exit of a process that left objects */
	int64_t left_objects;
	uint64_t stopped; /* when we stopped watching allocations; or 0 */
	struct summary *summaries; /* by stack id */
	size_t capacity;
	size_t history_memory;
	uint8_t shift; /* log2 of a cell's width */
	uint8_t cells[ACTIVITY_CELLS]; /* enum activity, of all stacks together */
	uint64_t work[ACTIVITY_CELLS]; /* the births and deaths in each of those cells */
	struct resizes resizes;
};

/* The run as of one report. It is large, so it lives on the heap. */
struct run_clock {
	const struct growth *growth;
	uint64_t now;
	uint64_t end; /* the end of the evidence: now, or when the target ended */
	uint64_t grace;
	uint64_t horizon; /* the end, less a silence of up to `grace` */
	uint64_t busy_before[ACTIVITY_CELLS + 1]; /* cells with both a birth and a death */
	uint64_t work_before[ACTIVITY_CELLS + 1];
};

/* The part of a pause in which the target did next to nothing. */
struct idleness {
	uint64_t length;
	bool silent; /* not even timers ran in most of that part */
};

/* Returns what the stack held at the end of the bucket that has this time. It is in growth.c. */
int64_t summary_level_at(const struct summary *summary, uint64_t time);

/* run_clock.c */

/* `time` is the report's. The caller frees the result, which is NULL if memory runs out. */
struct run_clock *run_clock_new(const struct growth *growth, uint64_t time);
/* Reads a clock that runs only while the target both allocates and frees. It counts cells. */
double run_busy_place(const struct run_clock *run, uint64_t time);
/* Returns how many births and deaths there were between two times. */
double run_work(const struct run_clock *run, uint64_t from, uint64_t to);
/* Judges the pause from `to` to `until` by the work that went on from `from` to `to`. */
struct idleness run_idleness(const struct run_clock *run, uint64_t from, uint64_t to,
			     uint64_t until);

static inline int64_t to_count(double value)
{
	return value < 0x1p62 ? (int64_t)((value > 0 ? value : 0) + 0.5) : INT64_C(1) << 62;
}

/* Returns the bytes, or the objects for an origin that has no sizes. */
static inline int64_t level_of(struct tally tally)
{
	return tally.bytes ? tally.bytes : tally.objects;
}

static inline uint64_t elapsed(uint64_t from, uint64_t to)
{
	return to > from ? to - from : 0;
}
