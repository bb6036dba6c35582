// SPDX-License-Identifier: GPL-2.0
/*
 * The OOM killer logs its victim's pid before that can end, and never leaves the line out. Where
 * the log is closed to us, a cgroup still counts its kills, but does not say whose they were.
 */
#include "oom_evidence.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "memory_room.h"
#include "proc.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"

#define LOOK_PERIOD (500 * MILLISECOND)
#define MAX_LOG_RECORD 8192
#define COUNT_LABEL "\noom_kill "

static int64_t read_count(const char *counter)
{
	char *text = counter ? slurp(AT_FDCWD, NULL, "%s", counter) : NULL;
	const char *line = text ? strstr(text, COUNT_LABEL) : NULL;
	int64_t count = line ? strtoll(line + strlen(COUNT_LABEL), NULL, 10) : -1;

	free(text);
	return count;
}

/* A process may be moved to another cgroup, where the counts start anew. */
static void look_at_cgroup(struct oom_evidence *evidence)
{
	char *counter = memory_oom_counter_of(evidence->pid);
	int64_t count = read_count(counter);

	/* A large victim takes seconds to end, and its own kill must stay news. */
	if (!counter || process_is_killed(evidence->pid)) {
		free(counter);
		return;
	}
	if (!evidence->counter || strcmp(counter, evidence->counter) != 0)
		evidence->newer_count = count;
	/* The count rises just before the signal is sent, so the latest may include it. */
	evidence->older_count = evidence->newer_count;
	evidence->newer_count = count;
	free(evidence->counter);
	evidence->counter = counter;
}

/* A container may have some other file in the log's place. */
static int open_log(void)
{
	char record[MAX_LOG_RECORD];
	int log =
		pids_are_the_kernels() ? open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

	if (log < 0)
		return -1;
	if (!lseek(log, 0, SEEK_END) && read(log, record, sizeof(record)) != 0)
		return log;
	close(log);
	return -1;
}

void oom_evidence_open(struct oom_evidence *evidence, pid_t pid)
{
	*evidence = (struct oom_evidence){ pid, open_log(), NULL, -1, -1 };
	if (evidence->log < 0)
		look_at_cgroup(evidence);
}

void oom_evidence_close(struct oom_evidence *evidence)
{
	close_if_open(evidence->log);
	free(evidence->counter);
}

void oom_evidence_update(struct oom_evidence *evidence, uint64_t now)
{
	if (evidence->log >= 0 || now < evidence->next_look)
		return;
	evidence->next_look = now + LOOK_PERIOD;
	look_at_cgroup(evidence);
}

/* What programs write to the log has another facility than the kernel's, which is 0. */
static bool log_names_victim(const struct oom_evidence *evidence)
{
	char record[MAX_LOG_RECORD], words[48];

	snprintf(words, sizeof(words), "Killed process %d (", evidence->pid);
	for (;;) {
		ssize_t length = read(evidence->log, record, sizeof(record) - 1);

		/* Old records have been overwritten, and the next read goes on after them. */
		if (length < 0 && errno == EPIPE)
			continue;
		if (length <= 0)
			return false;
		record[length] = '\0';
		if (strtoul(record, NULL, 10) == (LOG_KERN | LOG_ERR) && strstr(record, words))
			return true;
	}
}

enum ending_kind oom_evidence_judge(struct oom_evidence *evidence)
{
	if (evidence->log >= 0)
		return log_names_victim(evidence) ? ENDING_OOM_KILL : ENDING_SIGNAL;
	if (evidence->older_count >= 0 && read_count(evidence->counter) > evidence->older_count)
		return ENDING_OOM_IN_CGROUP;
	return ENDING_SIGNAL;
}
