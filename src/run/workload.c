/*
 * Launches the command. One socket does the talking: a byte from us lets the child go, and the
 * child answers with an errno if its exec fails, or else with the close that the exec brings.
 */
#include "workload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_NOT_RUN 127
#define STATUS_SIGNALLED 128

static _Noreturn void become_command(char *const *command, int channel, struct source *source,
				     const struct signals *signals)
{
	int failure;
	char go;

	if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) != 1)
		_exit(STATUS_NOT_RUN);
	if (source->ops->prepare_child)
		source->ops->prepare_child(source);
	signals_restore(signals);
	execvp(command[0], command);
	failure = errno;
	send(channel, &failure, sizeof(failure), MSG_NOSIGNAL);
	_exit(STATUS_NOT_RUN);
}

int workload_fork(struct workload *workload, char *const *command, struct source *source,
		  const struct signals *signals, struct error *error)
{
	int ends[2], err;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_system(error, "cannot launch %s: %m", command[0]);
	pid = fork();
	if (pid == 0) {
		close(ends[0]);
		become_command(command, ends[1], source, signals);
	}
	err = pid < 0 ? error_system(error, "cannot launch %s: %m", command[0]) : 0;
	close(ends[1]);
	if (err)
		close(ends[0]);
	else
		*workload = (struct workload){ .pid = pid, .command = command, .channel = ends[0] };
	return err;
}

int workload_release(struct workload *workload, struct error *error)
{
	int failure = 0;

	if (send(workload->channel, "", 1, MSG_NOSIGNAL) == 1 &&
	    TEMP_FAILURE_RETRY(read(workload->channel, &failure, sizeof(failure))) ==
		    sizeof(failure))
		return error_set(error, -failure, "cannot run %s: %s\n  %s", workload->command[0],
				 strerror(failure),
				 failure == ENOENT ? "check its name, or give its path" :
						     "check that it is a program that you may run");
	close(workload->channel);
	workload->channel = -1;
	return 0;
}

void workload_poll(struct workload *workload)
{
	siginfo_t info = { 0 };

	/* Only peek at first: a stop under ptrace is for the source that caused it. */
	if (!workload->pid || workload->exited ||
	    waitid(P_PID, (id_t)workload->pid, &info, WEXITED | WNOHANG | WNOWAIT) ||
	    !info.si_pid || info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED)
		return;
	waitpid(workload->pid, NULL, 0);
	workload->exited = true;
	workload->status = info.si_status + (info.si_code == CLD_EXITED ? 0 : STATUS_SIGNALLED);
}

void workload_abandon(struct workload *workload)
{
	if (!workload->pid || workload->channel < 0)
		return;
	close(workload->channel);
	waitpid(workload->pid, NULL, 0);
	workload->pid = 0;
}
