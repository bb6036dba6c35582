// SPDX-License-Identifier: GPL-2.0
/* The init is a process of its own, so that the command also outlives a tracer that is killed. */
#include "container_init.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "util/base.h"
#include "util/slurp.h"
#include "util/str.h"
#include "workload.h"

/* Runtimes and images put these in front of a command. Each ends as soon as its child does. */
static const struct small_init {
	const char *name;
	bool signals_group; /* If it does, the command gets each signal without us. */
} small_inits[] = {
	{ "docker-init" }, { "tini" }, { "catatonit" }, { "podman-init" }, { "dumb-init", true },
};

struct init {
	struct init_link *link;
	pid_t tracer; /* This is 0 once the tracer has ended. */
	int tracer_status;
	bool parent_signals_group;
};

static const struct small_init *find_small_init(void)
{
	char *name = getppid() == 1 ? slurp(AT_FDCWD, NULL, "/proc/1/comm") : NULL;
	const struct small_init *found = NULL;

	for (size_t i = 0; name && i < ARRAY_SIZE(small_inits); i++) {
		if (str_starts_with(name, small_inits[i].name))
			found = &small_inits[i];
	}
	free(name);
	return found;
}

static void reap(struct init *init)
{
	siginfo_t end;

	while (end.si_pid = 0, !waitid(P_ALL, 0, &end, WEXITED | WNOHANG) && end.si_pid) {
		if (end.si_pid == init->tracer) {
			init->tracer = 0;
			init->tracer_status = workload_status_of(&end);
		} else if (end.si_pid == init->link->command) {
			init->link->status = workload_status_of(&end);
			init->link->command = 0;
		}
	}
}

/* A terminal signals its whole foreground group, which the command is in unless it has left. */
static void pass_on(const struct init *init, const siginfo_t *signal)
{
	pid_t command = init->link->command;
	bool is_for_group =
		signal->si_code == SI_KERNEL || (init->parent_signals_group && signal->si_pid == 1);

	if (command && !(is_for_group && getpgid(command) == getpgrp()))
		kill(command, signal->si_signo);
	else if (!command && init->tracer &&
		 (signal->si_signo == SIGTERM || signal->si_signo == SIGINT))
		kill(init->tracer, signal->si_signo);
}

static _Noreturn void serve(struct init *init, const sigset_t *signals)
{
	while (init->tracer || init->link->command) {
		siginfo_t signal;

		if (sigwaitinfo(signals, &signal) < 0)
			continue;
		if (signal.si_signo == SIGCHLD)
			reap(init);
		else
			pass_on(init, &signal);
	}
	if (init->tracer_status == EXIT_LEAKS || !init->link->status)
		_exit(init->tracer_status);
	_exit(init->link->status);
}

int container_init_start(struct init_link **link, struct error *error)
{
	const struct small_init *parent = find_small_init();
	struct sigaction by_default = { .sa_handler = SIG_DFL }, inherited_action;
	struct init init = { .parent_signals_group = parent && parent->signals_group };
	sigset_t all, inherited_mask;

	*link = NULL;
	if (getpid() != 1 && !parent)
		return 0;
	init.link = mmap(NULL, sizeof(*init.link), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (init.link == MAP_FAILED)
		return -ENOMEM;
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &inherited_mask);
	sigaction(SIGCHLD, &by_default, &inherited_action);
	init.tracer = fork();
	if (init.tracer > 0)
		serve(&init, &all);
	if (init.tracer < 0)
		return error_system(error, "cannot start a tracer beside the container's init: %m");
	sigaction(SIGCHLD, &inherited_action, NULL);
	sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
	*link = init.link;
	return 0;
}
