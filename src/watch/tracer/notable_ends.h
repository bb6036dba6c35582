/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A server's workers come and go for months. Of their ends, a tracer keeps only the latest
 * OOM kills and crashes, and one of the others for when the whole target has ended.
 */
#pragma once

#include "event.h"
#include "profile.h"
#include "watch/target_status.h"

#define MAX_NOTABLE_ENDS 8

struct kept_end {
	struct ending ending;
	char name[64];
};

/* Start with { first_pid }. */
struct notable_ends {
	uint32_t first_pid;
	struct kept_end kept[MAX_NOTABLE_ENDS]; /* The oldest is first. */
	size_t count;
	/* This is the latest of the other ends. The first process's stays if others follow at once.
	 */
	struct kept_end usual;
	uint64_t usual_time;
	/* Whoever reports the OOM kills and the crashes resets these. */
	uint64_t new_oom_kills;
	bool has_new_death;
};

void notable_ends_take(struct notable_ends *ends, const struct event *event);
/* Gives the profile its endings. The usual one is among them only if the target has ended. */
int notable_ends_apply(const struct notable_ends *ends, bool has_ended, struct profile *profile);
/* Words the profile's latest ending, or its latest OOM kill. */
void notable_ends_describe(const struct profile *profile, bool of_oom_kill, char text[REASON_SIZE]);
