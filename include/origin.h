/* SPDX-License-Identifier: GPL-2.0 */
/* Where evidence comes from, and so which questions it can answer. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Recordings hold these bits: add new ones at the end. */
enum origin_trait {
	ORIGIN_SIZES = 1 << 0, /* without it, every byte count is 0 and objects are the weight */
	ORIGIN_COUNTS = 1 << 1, /* without it, every object count is 0 */
	ORIGIN_OBJECTS = 1 << 2, /* it has each allocation and free, and so a peak */
	ORIGIN_TIMES = 1 << 3, /* event times are elapsed real time */
	ORIGIN_COMMS = 1 << 4,
	ORIGIN_RSS = 1 << 5, /* there are EVENT_RSS gauges */
	ORIGIN_SCANS = 1 << 6, /* there is a pointer scan behind the verdicts */
	ORIGIN_VERDICTS = 1 << 7, /* reports show verdicts, source lines and inlined calls */
	ORIGIN_STATS_HEADING = 1 << 8, /* the text report opens with KMEMLEAK STATS */
	ORIGIN_RUNTIME_BLOCKS = 1 << 9, /* what runtimes and allocators keep is suppressed */
	ORIGIN_CPU_TIMES = 1 << 10, /* event times are CPU time that the process has used */
	ORIGIN_EVENTS = 1 << 11, /* it counts events, and not live objects */
	ORIGIN_REFS = 1 << 12, /* an allocation adds a reference, and a free drops the newest */
	/* The user chose the events, so an address that repeats with no free is a flaw in them. */
	ORIGIN_OWN_EVENTS = 1 << 13,
	ORIGIN_PROCESSES = 1 << 14, /* objects can be told apart by process */
	/* Frees are those of the whole system, and so do not show that the target did anything. */
	ORIGIN_FOREIGN_FREES = 1 << 15,
	/* Without verdicts, the text report has the layout of the original perf-prof. */
	ORIGIN_CLASSIC_LAYOUT = 1 << 16,
	/* Any objects in SPACE_CUSTOM come from kernel events, and may lie in slab caches. */
	ORIGIN_KERNEL_EVENTS = 1 << 17,
	/* A row's stack is no call stack, but a path of holders: see census_account.h. */
	ORIGIN_HOLDER_PATHS = 1 << 18,
	ORIGIN_UNSAMPLED_EVENTS = 1 << 19, /* it samples, and delivers EVENT_UNSAMPLED */
};

/* The traits that kmemleak always has. In a file, ORIGIN_STATS_HEADING stands for all of them. */
#define KMEMLEAK_TRAITS \
	(ORIGIN_STATS_HEADING | ORIGIN_FOREIGN_FREES | ORIGIN_CLASSIC_LAYOUT | ORIGIN_KERNEL_EVENTS)

static inline uint32_t origin_traits_from_file(uint32_t traits)
{
	return traits & ORIGIN_STATS_HEADING ? traits | KMEMLEAK_TRAITS : traits;
}

static inline uint32_t origin_traits_for_file(uint32_t traits)
{
	return traits & ORIGIN_STATS_HEADING ? (traits & ~KMEMLEAK_TRAITS) | ORIGIN_STATS_HEADING :
					       traits;
}

/* What stacks are ranked and drawn by. */
enum measure_kind {
	MEASURE_LIVE,
	MEASURE_ALLOCATIONS, /* the number of objects that were ever allocated */
	MEASURE_ALLOCATED, /* their bytes */
	/* The number of objects that were freed before their thread's next allocation. */
	MEASURE_TEMPORARY,
	MEASURES
};

static inline uint32_t measure_bit(enum measure_kind measure)
{
	return 1U << measure;
}

/* This is the target of a run that counts every task. */
#define WHOLE_SYSTEM "the whole system"

/* An origin borrows its strings: they are literals, arguments, or strings of the stack table. */
struct origin {
	const char *tool; /* "kmemleak", "heap", "memlog", ... */
	const char *host; /* or NULL */
	const char *target; /* what was traced, in words; or NULL */
	uint32_t traits;
	uint32_t spaces; /* a bit for each enum space_kind that was watched */
	uint64_t sample_interval; /* mean bytes between samples; if not 0, totals are estimates */
	uint64_t started; /* the event time at which watching began */
	int64_t wall_offset; /* event time + this = nanoseconds since 1970; 0 if unknown */

	/*
	 * Prints an object's payload as one line, with no newline. It is NULL if objects have none.
	 */
	void (*print_payload)(void *context, const void *payload, size_t size, FILE *out);
	void *context;

	/* In a profile, this has a bit for each measure of churn that its rows are complete for. */
	uint32_t measures;
};

/* Returns a bit for each measure of churn that evidence of this origin can serve. */
static inline uint32_t origin_measures(const struct origin *origin)
{
	uint32_t measures = measure_bit(MEASURE_ALLOCATIONS);
	/* The one log that has no times does not name its threads either. */
	bool has_threads = origin->traits & (ORIGIN_TIMES | ORIGIN_CPU_TIMES);

	if (!(origin->traits & ORIGIN_OBJECTS))
		return origin->measures;
	if (origin->traits & ORIGIN_SIZES)
		measures |= measure_bit(MEASURE_ALLOCATED);
	if (has_threads && (!origin->sample_interval || origin->traits & ORIGIN_UNSAMPLED_EVENTS))
		measures |= measure_bit(MEASURE_TEMPORARY);
	return measures;
}
