// SPDX-License-Identifier: GPL-2.0
/*
 * Launches the command. One socket does the talking: a byte from us lets the child go, and the
 * child answers with an errno if its exec fails, or else with the close that the exec brings.
 */
#include "workload.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proc/proc.h"
#include "ptrace/freezer.h"

#define EXEC_WAIT_MS 20
#define STATUS_NOT_RUN 127
#define STATUS_SIGNALLED 128

static _Noreturn void become_command(const struct workload_launch *launch, int channel)
{
	struct source *source = launch->source;
	int failure;
	char go;

	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(STATUS_NOT_RUN);
	if (source->ops->prepare_child)
		source->ops->prepare_child(source);
	if (launch->prepare)
		launch->prepare();
	signals_restore(launch->signals);
	execvp(launch->command[0], launch->command);
	failure = errno;
	send(channel, &failure, sizeof(failure), MSG_NOSIGNAL);
	_exit(STATUS_NOT_RUN);
}

int workload_fork(struct workload *workload, const struct workload_launch *launch,
		  struct error *error)
{
	char *const *command = launch->command;
	int ends[2], err;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_system(error, "cannot launch %s: %m", command[0]);
	pid = fork();
	if (pid == 0) {
		close(ends[0]);
		become_command(launch, ends[1]);
	}
	err = pid < 0 ? error_system(error, "cannot launch %s: %m", command[0]) : 0;
	close(ends[1]);
	if (err) {
		close(ends[0]);
		return err;
	}
	workload->pid = pid;
	workload->command = command;
	workload->channel = ends[0];
	if (workload->init)
		workload->init->command = pid;
	return 0;
}

void workload_release(const struct workload *workload)
{
	send(workload->channel, "", 1, MSG_NOSIGNAL);
}

int workload_await_exec(struct workload *workload, struct error *error)
{
	int failure = 0;

	/* Under ptrace, any signal stops the child until we pass it on. */
	freezer_pass_signals(workload->pid);
	if (poll(&(struct pollfd){ workload->channel, POLLIN }, 1, EXEC_WAIT_MS) <= 0)
		return 0;
	if (read(workload->channel, &failure, sizeof(failure)) == sizeof(failure))
		return error_set(error, -failure, "cannot run %s: %s\n  %s", workload->command[0],
				 strerror(failure),
				 failure == ENOENT ? "check its name, or give its path" :
						     "check that it is a program that you may run");
	close(workload->channel);
	workload->channel = -1;
	return 1;
}

bool workload_is_stopped(const void *workload)
{
	char state = thread_state(((const struct workload *)workload)->pid);

	return state == THREAD_STOPPED || state == THREAD_TRACED;
}

int workload_status_of(const siginfo_t *end)
{
	return end->si_status + (end->si_code == CLD_EXITED ? 0 : STATUS_SIGNALLED);
}

/* The init must not signal a process that has been given the command's number. */
static void reap(const struct workload *workload)
{
	if (workload->init) {
		workload->init->status = workload->status;
		workload->init->command = 0;
	}
	waitpid(workload->pid, NULL, 0);
}

/* This only peeks: a stop under ptrace is for the source that caused it. */
static bool peek_at_end(const struct workload *workload, siginfo_t *end)
{
	end->si_pid = 0;
	return workload->pid && !workload->exited &&
	       !waitid(P_PID, (id_t)workload->pid, end, WEXITED | WNOHANG | WNOWAIT) &&
	       end->si_pid && end->si_code != CLD_TRAPPED && end->si_code != CLD_STOPPED;
}

bool workload_awaits_reaping(const struct workload *workload)
{
	siginfo_t end;

	return peek_at_end(workload, &end);
}

void workload_poll(struct workload *workload)
{
	siginfo_t end;

	if (!peek_at_end(workload, &end))
		return;
	workload->exited = true;
	workload->end = end;
	workload->status = workload_status_of(&end);
	reap(workload);
}

void workload_abandon(struct workload *workload)
{
	if (!workload->pid || workload->channel < 0)
		return;
	close(workload->channel);
	kill(workload->pid, SIGKILL);
	reap(workload);
	workload->pid = 0;
}
