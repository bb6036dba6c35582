/* SPDX-License-Identifier: GPL-2.0 */
/* Decodes the records of a perf ring. What comes out points into the record, and is in bounds. */
#pragma once

#include <linux/perf_event.h>

#include "spec/field.h"
#include "symbols/mappings.h"

/* Every sample has these, so its owner and its time are found before it is decoded. */
#define SAMPLE_ALWAYS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME)

struct sample_layout {
	uint64_t type; /* SAMPLE_ALWAYS and any of TID, CALLCHAIN, RAW, REGS_USER, STACK_USER */
	uint32_t register_count;
};

/* A part that was not asked for is zero. */
struct sample {
	uint64_t time;
	uint32_t pid, tid;
	uint16_t cpu;
	bool duplicate; /* another event with the same cookie has just reported this very hit */
	const uint64_t *callchain; /* with its PERF_CONTEXT_* markers */
	uint64_t depth;
	struct raw_record raw;
	const uint64_t *registers; /* NULL unless the thread has 64-bit user registers */
	struct raw_record user_stack;
};

/* Returns the id of the evsel that made a sample, or 0 if the record is too short. */
static inline uint64_t sample_id(const struct perf_event_header *record)
{
	return record->size >= 16 ? *(const uint64_t *)(const void *)(record + 1) : 0;
}

bool sample_decode(const struct perf_event_header *record, const struct sample_layout *layout,
		   struct sample *sample);

enum task_change {
	TASK_FORK,
	TASK_EXIT,
	TASK_RENAME,
	TASK_EXEC,
	TASK_MAP
};

struct task_record {
	enum task_change change;
	uint64_t time;
	uint32_t pid, tid;
	uint32_t parent_pid, parent_tid; /* TASK_FORK */
	const char *comm; /* TASK_RENAME and TASK_EXEC */
	struct mapping mapping; /* TASK_MAP */
};

/*
 * Returns the time of a record that is no sample. Such a record ends with the time and the
 * identifier.
 */
static inline uint64_t record_time(const struct perf_event_header *record)
{
	return record->size >= 24 ? ((const uint64_t *)(const void *)record)[record->size / 8 - 2] :
				    0;
}

/* Decodes a fork, an exit, a rename, an exec or a mapping. Returns false for any other record. */
bool task_record_decode(const struct perf_event_header *record, struct task_record *task);

/* Returns how many records a PERF_RECORD_LOST stands for. */
uint64_t record_lost_count(const struct perf_event_header *record);
