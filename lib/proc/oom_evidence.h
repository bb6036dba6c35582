/* SPDX-License-Identifier: GPL-2.0 */
/* Tells whether the SIGKILL that ended a process came from the OOM killer. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "ending.h"

struct oom_evidence {
	pid_t pid;
	int log; /* /dev/kmsg, from the time of opening on; or -1 */
	/* Without the log, this file counts the OOM kills in the process's cgroup. It may be NULL.
	 */
	char *counter;
	int64_t older_count, newer_count; /* at the last two looks; -1 if unknown */
	uint64_t next_look;
};

void oom_evidence_open(struct oom_evidence *evidence, pid_t pid);
void oom_evidence_close(struct oom_evidence *evidence);
/* Forgets the kills in the cgroup that the process has outlived. */
void oom_evidence_update(struct oom_evidence *evidence, uint64_t now);
/* The process has died of SIGKILL. Returns ENDING_SIGNAL if nothing points to the OOM killer. */
enum ending_kind oom_evidence_judge(struct oom_evidence *evidence);
