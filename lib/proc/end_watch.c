// SPDX-License-Identifier: GPL-2.0
/*
 * The status of another's child is in /proc until it is reaped. After that, a pidfd has it from
 * Linux 6.15 on, and an older kernel announces it through the process connector.
 */
#include "end_watch.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "exit_events.h"
#include "oom_evidence.h"
#include "proc.h"
#include "util/base.h"

/* The kernel wakes us as it reaps, and stores the status just afterwards. */
#define REAPING_MS 100

/* This is the first version of the kernel's struct pidfd_info. */
struct pidfd_facts {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t wait_status;
};

#define PIDFD_GET_FACTS _IOWR(0xff, 11, struct pidfd_facts)
#define PIDFD_FACT_EXIT (1U << 3)

struct end_watch {
	pid_t pid;
	uint64_t started; /* in ticks since boot, which tells it from a later owner of its pid */
	int pidfd, exit_events; /* either may be -1 */
	struct oom_evidence oom;
};

/* A pidfd of a live process does not show whether it will keep the status. */
static bool pidfds_keep_status(void)
{
	struct utsname system;
	unsigned long major;
	char *rest;

	if (uname(&system))
		return false;
	major = strtoul(system.release, &rest, 10);
	return major > 6 || (major == 6 && *rest && strtoul(rest + 1, NULL, 10) >= 15);
}

struct end_watch *end_watch_open(pid_t pid, bool is_child)
{
	struct end_watch *watch = malloc(sizeof(*watch));

	if (!watch)
		return NULL;
	*watch = (struct end_watch){ pid, thread_stat(pid, STAT_START_TIME), -1, -1 };
	if (!is_child)
		watch->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (!is_child && (watch->pidfd < 0 || !pidfds_keep_status()))
		watch->exit_events = exit_events_open(pid);
	oom_evidence_open(&watch->oom, pid);
	return watch;
}

void end_watch_close(struct end_watch *watch)
{
	if (!watch)
		return;
	close_if_open(watch->pidfd);
	exit_events_close(watch->exit_events);
	oom_evidence_close(&watch->oom);
	free(watch);
}

static bool owns_pid(const struct end_watch *watch)
{
	return thread_stat(watch->pid, STAT_START_TIME) == watch->started;
}

static bool has_ended(const struct end_watch *watch)
{
	if (watch->pidfd >= 0)
		return poll(&(struct pollfd){ watch->pidfd, POLLIN }, 1, 0) > 0;
	return process_has_ended(watch->pid) || !owns_pid(watch);
}

/* The kernel shows a status of 0 to those who may not look at the process's namespaces either. */
static bool read_zombie(const struct end_watch *watch, int *status)
{
	*status = (int)thread_stat(watch->pid, STAT_WAIT_STATUS);
	return (*status || process_namespace(watch->pid, "pid")) && owns_pid(watch);
}

static bool read_pidfd(const struct end_watch *watch, int *status)
{
	if (watch->pidfd < 0 || !pidfds_keep_status())
		return false;
	for (int waited = 0; waited < REAPING_MS; waited++) {
		struct pidfd_facts facts = { PIDFD_FACT_EXIT };

		if (!ioctl(watch->pidfd, PIDFD_GET_FACTS, &facts) && facts.mask & PIDFD_FACT_EXIT) {
			*status = facts.wait_status;
			return true;
		}
		poll(NULL, 0, 1);
	}
	return false;
}

static struct ending ending_of(struct end_watch *watch, bool has_exited, int code)
{
	struct ending ending = { has_exited ? ENDING_EXIT : ENDING_SIGNAL, (uint32_t)code,
				 (uint32_t)watch->pid };

	if (!has_exited && code == SIGKILL)
		ending.kind = oom_evidence_judge(&watch->oom);
	return ending;
}

bool end_watch_poll(struct end_watch *watch, uint64_t now, struct ending *ending)
{
	int status;

	if (!has_ended(watch)) {
		oom_evidence_update(&watch->oom, now);
		return false;
	}
	if (read_zombie(watch, &status) || read_pidfd(watch, &status) ||
	    exit_events_read(watch->exit_events, &status))
		*ending = ending_of(watch, WIFEXITED(status),
				    WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
	else
		*ending = (struct ending){ ENDING_UNKNOWN, .pid = (uint32_t)watch->pid };
	return true;
}

bool end_watch_poll_child(struct end_watch *watch, uint64_t now, const siginfo_t *end,
			  struct ending *ending)
{
	if (end)
		*ending = ending_of(watch, end->si_code == CLD_EXITED, end->si_status);
	else
		oom_evidence_update(&watch->oom, now);
	return end != NULL;
}
