// SPDX-License-Identifier: GPL-2.0
/* Borrows the descriptor for a moment, since /proc shows none of these settings. */
#include "file_settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "util/base.h"
#include "util/clock.h"
#include "util/hash.h"
#include "util/slurp.h"

/* Returns a hash of the process's net_cls and net_prio cgroups, which only version 1 has. */
static uint64_t network_groups(pid_t pid)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/cgroup", pid), *rest = text, *line;
	uint64_t hash = 0;

	while ((line = strsep(&rest, "\n"))) {
		if (strstr(line, ":net_") || strstr(line, ",net_"))
			hash = hash_bytes(line, strlen(line), hash);
	}
	free(text);
	return hash;
}

/* A socket moves to the traffic class of whoever receives it, and a plain file may be flushed. */
static bool may_borrow(pid_t pid, int fd)
{
	struct statx file;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &file))
		return false;
	return S_ISCHR(file.stx_mode) ||
	       (S_ISSOCK(file.stx_mode) && network_groups(pid) == network_groups(getpid()));
}

static int borrow(pid_t pid, int fd)
{
	int pidfd = may_borrow(pid, fd) ? (int)syscall(SYS_pidfd_open, pid, 0) : -1, ours;

	if (pidfd < 0)
		return -1;
	ours = (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
	close(pidfd);
	return ours;
}

static int socket_number(int fd, int option)
{
	int number = 0;

	getsockopt(fd, SOL_SOCKET, option, &number, &(socklen_t){ sizeof(number) });
	return number;
}

struct file_settings file_settings_of(pid_t pid, int fd, bool receives)
{
	struct file_settings settings = { 0 };
	int ours = borrow(pid, fd);
	struct termios terminal;
	struct timeval time;

	if (ours < 0)
		return settings;
	if (!getsockopt(ours, SOL_SOCKET, receives ? SO_RCVTIMEO : SO_SNDTIMEO, &time,
			&(socklen_t){ sizeof(time) })) {
		settings.timeout =
			(uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * MICROSECOND;
		if (socket_number(ours, SO_TYPE) == SOCK_STREAM)
			settings.least = (uint64_t)socket_number(ours, SO_RCVLOWAT);
	} else if (!tcgetattr(ours, &terminal) && !(terminal.c_lflag & ICANON) &&
		   !terminal.c_cc[VTIME]) {
		settings.least = terminal.c_cc[VMIN];
	}
	close(ours);
	return settings;
}
