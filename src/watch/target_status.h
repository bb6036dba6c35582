/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the processes of the service tell each other. A tracer sends bulletins to the supervisor,
 * which sends notices to the HTTP process. The supervisor does not listen to that process, so no
 * request reaches a tracer. All times here are nanoseconds since 1970, and 0 means never.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proc/memory_room.h"

/* A name is valid UTF-8 without control characters. This size includes its NUL. */
#define SERVED_NAME_SIZE 81
#define REASON_SIZE 600
#define KERNEL_TARGET "kernel"

enum target_state {
	TARGET_STARTING,
	TARGET_TRACED,
	TARGET_ACCOUNTED, /* The kernel cannot be sampled, so we give its account. */
	TARGET_DECLINED,
	TARGET_FAILED, /* Its tracer has ended, and it has not. */
	TARGET_ENDED,
	TARGET_STATES
};

static inline bool target_has_figures(enum target_state state)
{
	return state == TARGET_TRACED || state == TARGET_ACCOUNTED;
}

enum bulletin_kind {
	BULLETIN_FIGURES, /* This comes with a bundle. */
	BULLETIN_ACCOUNT, /* So does this. The reason says why the kernel is not sampled. */
	BULLETIN_END, /* So does this. The reason says how a process of the target has ended. */
	BULLETIN_FAILURE,
};

struct bulletin {
	enum bulletin_kind kind;
	int failure; /* This is a negative errno. */
	bool has_findings;
	bool has_ended; /* No process of the target is left. */
	uint64_t oom_kills; /* These are new since the last bulletin. */
	uint64_t time;
	uint64_t snapshot_time, snapshot_failures;
	struct memory_room room;
	char reason[REASON_SIZE];
};

struct target_status {
	char name[SERVED_NAME_SIZE];
	enum target_state state;
	char reason[REASON_SIZE]; /* This explains the state, or is empty. */
	bool has_findings;
	uint64_t figures_time, snapshot_time;
	uint64_t attaches, oom_kills, snapshot_failures;
	struct memory_room room;
	/* These tell of the latest OOM kill, or if there was none, of the latest end. */
	uint64_t end_time;
	char end[REASON_SIZE];
};

/* These are the places of a notice's descriptors. */
enum bundle_role {
	BUNDLE_LATEST,
	BUNDLE_AT_END,
};

enum notice_kind {
	NOTICE_TARGET,
	NOTICE_TARGET_FORGOTTEN,
	NOTICE_CHOICE,
};

/* A choice is one --name, --unit, --container or --cgroups. */
struct choice_status {
	char text[SERVED_NAME_SIZE];
	bool is_matched;
};

struct notice {
	enum notice_kind kind;
	union {
		struct target_status target;
		struct choice_status choice;
	};
};
