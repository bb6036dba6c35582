// SPDX-License-Identifier: GPL-2.0
/*
 * The guardian: a small process that takes our patches out if we are killed, or could not do so
 * ourselves. We tell it through a pipe of each process before we change it, and it acts when the
 * pipe closes. It has a session and a name of its own, so that what kills us is likely to spare it.
 */
#include <bsd/unistd.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inject_internal.h"
#include "proc/choice.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/str.h"

#define RETRY_PERIOD (5 * SECOND)
/* The guardian goes on trying for a day. */
#define MAX_ROUNDS (24 * HOUR / RETRY_PERIOD)
#define FIRST_PRUNING 64

_Static_assert(sizeof(struct remote_place) <= PIPE_BUF, "a message is written whole");

static bool has_ended(void *context UNUSED, int pid)
{
	return process_has_ended(pid);
}

/*
 * Returns false if the tracer has cleaned up by itself, which it says by a pid of 0. Only the
 * latest stub can be left, since it makes calls in one process at a time.
 */
static bool read_until_closed(struct id_list *pids, struct remote_place *latest)
{
	struct remote_place place;
	size_t pruning = FIRST_PRUNING;

	while (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &place, sizeof(place))) == sizeof(place)) {
		if (!place.pid)
			return false;
		*latest = place;
		if (pids->count >= pruning) {
			id_list_drop(pids, has_ended, NULL);
			pruning = 2 * pids->count + FIRST_PRUNING;
		}
		id_list_include(pids, place.pid);
	}
	return true;
}

/* Whoever reads our output waits until every copy of it is closed. */
static void linger(struct inject *inject, const struct id_list *pids, const struct detachment *how)
{
	sigset_t end;

	close(STDERR_FILENO);
	sigemptyset(&end);
	sigaddset(&end, SIGTERM);
	sigprocmask(SIG_UNBLOCK, &end, NULL);
	for (uint64_t round = 0; round < MAX_ROUNDS; round++) {
		if (!injection_detach_all(inject, pids, how, NULL))
			return;
		clock_sleep(RETRY_PERIOD);
	}
}

static void clean_up(struct inject *inject, const struct id_list *pids,
		     const struct remote_place *latest)
{
	struct detachment how = { GUARDIAN_PATIENCE, .stub = latest };

	/* The pipe may close a moment before the kernel marks the tracer's death. */
	atomic_store(&inject->control->common.tracer, FUTEX_OWNER_DIED);
	inject->control = NULL;
	inject->reader.heap.options.notes = NULL;
	inject->freezer = freezer_new(0);
	if (inject->freezer &&
	    injection_detach_all(inject, pids, &how, inject->reader.heap.options.console)) {
		how.patience = RETRY_PERIOD;
		linger(inject, pids, &how);
	}
	freezer_free(inject->freezer);
}

static _Noreturn void guard(struct inject *inject, int pipe)
{
	struct remote_place latest = { 0 };
	struct id_list pids = { 0 };

	setsid();
	prctl(PR_SET_NAME, GUARDIAN_NAME);
	dup2(pipe, STDIN_FILENO);
	close(STDOUT_FILENO);
	closefrom(STDERR_FILENO + 1);
	if (chdir("/"))
		_exit(EXIT_FAILURE);
	if (read_until_closed(&pids, &latest))
		clean_up(inject, &pids, &latest);
	id_list_release(&pids);
	_exit(EXIT_SUCCESS);
}

int guardian_start(struct inject *inject, struct error *error)
{
	int ends[2], err = 0;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return error_system(error, "cannot make a pipe: %m");
	pid = fork();
	if (!pid)
		guard(inject, ends[0]);
	if (pid < 0)
		err = error_system(error, "cannot start the process that cleans up after us: %m");
	close(ends[0]);
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	inject->guardian = (struct guardian){ MAX(pid, 0), ends[1] };
	return err;
}

void guardian_tell(const struct guardian *guardian, const struct remote_place *place)
{
	if (guardian->pid)
		TEMP_FAILURE_RETRY(write(guardian->pipe, place, sizeof(*place)));
}

void guardian_end(struct guardian *guardian, bool has_work)
{
	if (!guardian->pid)
		return;
	if (!has_work) {
		const struct remote_place none = { 0 };
		bool is_told = write(guardian->pipe, &none, sizeof(none)) == sizeof(none);

		kill(guardian->pid, is_told ? SIGCONT : SIGKILL);
		waitpid(guardian->pid, NULL, 0);
	}
	close(guardian->pipe);
	guardian->pid = 0;
}

bool guardian_is(pid_t pid)
{
	char *name = process_name(pid);
	bool is_guardian = str_equal(name, GUARDIAN_NAME);

	free(name);
	return is_guardian;
}
