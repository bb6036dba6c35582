// SPDX-License-Identifier: GPL-2.0
/* The supervisor has one thread, so a child may do anything after the fork. */
#include "child_process.h"

#include <bsd/unistd.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "channel.h"
#include "error.h"
#include "util/base.h"

/* Each descriptor first moves out of the way, since it may have the number that another wants. */
static bool keep_only(int messages, int channel, int resource)
{
	int nothing = open("/dev/null", O_RDWR);
	int wanted[] = { nothing, nothing, messages, channel, resource };

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
		wanted[i] = fcntl(wanted[i], F_DUPFD, (int)ARRAY_SIZE(wanted));
	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		if (dup2(wanted[i], (int)i) < 0)
			return false;
	}
	closefrom(ARRAY_SIZE(wanted));
	return true;
}

int child_process_start(struct child_process *child, const char *name, int resource,
			int (*run)(const void *context), const void *context)
{
	int channel[2] = { -1, -1 }, messages[2] = { -1, -1 };
	pid_t parent = getpid(), pid = -1;
	int err = channel_open(channel);

	if (!err)
		err = channel_open(messages);
	if (!err && (pid = fork()) < 0)
		err = error_from_errno();
	if (!pid) {
		setpgid(0, 0);
		prctl(PR_SET_NAME, name);
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		if (getppid() != parent || !keep_only(messages[1], channel[1], resource))
			_exit(EXIT_FAILURE);
		_exit(run(context));
	}
	close_if_open(channel[1]);
	close_if_open(messages[1]);
	*child = (struct child_process){ MAX(pid, 0), channel[0], messages[0] };
	if (err)
		child_process_release(child);
	return err;
}

void child_process_release(struct child_process *child)
{
	close_if_open(child->channel);
	close_if_open(child->messages);
	*child = NO_CHILD;
}
