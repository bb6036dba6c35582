// SPDX-License-Identifier: GPL-2.0
/* The table of the calls that a stop disturbs, and what their arguments say. */
#include "call_kinds.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "proc/proc.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/slurp.h"

#ifndef SYS_io_uring_enter
#define SYS_io_uring_enter 426
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

#define RING_GETS_EVENTS (1U << 0)
#define RING_HAS_WAIT (1U << 3)
/* With either flag, the timeout is an absolute time, or lies in registered memory. */
#define RING_OTHER_WAIT (1U << 5 | 1U << 6)
#define MEMORY_DEVICES 1 /* the major number of /dev/zero and /dev/urandom */
#define MAX_SECONDS (UINT64_C(1) << 32)

#define KIND(name, ...)                        \
	{                                      \
		SYS_##name, #name, __VA_ARGS__ \
	}

static const struct call_kind kinds[] = {
#ifdef __x86_64__
	KIND(epoll_wait, CALL_WAITS_MILLISECONDS, 3),
	KIND(vfork, CALL_HOLDS_PARENT),
#endif
	KIND(epoll_pwait, CALL_WAITS_MILLISECONDS, 3),
	KIND(epoll_pwait2, CALL_WAITS_TIMESPEC, 3),
	KIND(semtimedop, CALL_WAITS_TIMESPEC, 3),
	KIND(rt_sigtimedwait, CALL_WAITS_TIMESPEC, 2),
	KIND(io_getevents, CALL_WAITS_TIMESPEC, 4),
	KIND(io_pgetevents, CALL_WAITS_TIMESPEC, 4),
	KIND(io_uring_enter, CALL_WAITS_RING),
	KIND(connect, CALL_WAITS_SOCKET),
	KIND(accept, CALL_WAITS_SOCKET, .receives = true),
	KIND(accept4, CALL_WAITS_SOCKET, .receives = true),
	KIND(readv, CALL_WAITS_SOCKET, .receives = true),
	KIND(write, CALL_MOVES_BUFFER, 1),
	KIND(sendto, CALL_MOVES_BUFFER, 1, 3),
	KIND(writev, CALL_MOVES_PIECES, 1),
	KIND(pwritev2, CALL_MOVES_PIECES, 1),
	KIND(sendmsg, CALL_MOVES_MESSAGE, 1, 2),
	KIND(sendfile, CALL_MOVES_FILE, 3),
	KIND(splice, CALL_MOVES_FILE, 4, .file_place = 2),
	KIND(sendmmsg, CALL_MOVES_BATCH, 2, 3),
	KIND(read, CALL_MOVES_BUFFER, 1, .receives = true),
	KIND(getrandom, CALL_MOVES_BUFFER, 0, .receives = true),
	KIND(recvfrom, CALL_MOVES_BUFFER, 1, 3, true),
	KIND(recvmsg, CALL_MOVES_MESSAGE, 1, 2, true),
	KIND(recvmmsg, CALL_MOVES_BATCH, 2, 3, true),
	KIND(close, CALL_LINGERS),
	KIND(clone, CALL_HOLDS_PARENT),
	KIND(clone3, CALL_HOLDS_PARENT),
};

const struct call_kind *call_kind_of(long number)
{
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (kinds[i].number == number)
			return &kinds[i];
	}
	return NULL;
}

static uint64_t ring_timespec(pid_t tid, const struct system_call *call)
{
	struct ring_wait wait = { 0 };

	if (call->arguments[3] & RING_HAS_WAIT && !(call->arguments[3] & RING_OTHER_WAIT))
		process_read(tid, call->arguments[RING_WAIT_PLACE], &wait, sizeof(wait));
	return wait.timeout;
}

bool call_timeout(pid_t tid, const struct call_kind *kind, const struct system_call *call,
		  uint64_t *timeout)
{
	uint64_t argument = call->arguments[kind->place];
	struct timespec time;

	if (kind->shape == CALL_WAITS_MILLISECONDS) {
		*timeout = (uint32_t)argument * MILLISECOND;
		return (int32_t)argument >= 0;
	}
	if (kind->shape == CALL_WAITS_RING)
		argument = ring_timespec(tid, call);
	else if (kind->shape != CALL_WAITS_TIMESPEC)
		return false;
	if (!argument || !process_read(tid, argument, &time, sizeof(time)) ||
	    (uint64_t)time.tv_sec >= MAX_SECONDS)
		return false;
	*timeout = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
	return true;
}

static bool is_blocking(pid_t tid, int fd)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/fdinfo/%d", tid, fd);
	const char *flags = text ? strstr(text, "\nflags:") : NULL;
	bool blocks = flags && !(strtoul(flags + strlen("\nflags:"), NULL, 8) & O_NONBLOCK);

	free(text);
	return blocks;
}

/* Before Linux 5.15, only this table tells the kinds of Unix socket apart. */
static bool is_listed_as_stream(pid_t tid, uint64_t inode)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/net/unix", tid), *rest = text, *line;
	bool is_stream = false;

	while ((line = strsep(&rest, "\n"))) {
		unsigned long long number;
		unsigned int type;

		if (sscanf(line, "%*s %*x %*x %*x %x %*x %llu", &type, &number) == 2 &&
		    number == inode)
			is_stream = type == SOCK_STREAM;
	}
	free(text);
	return is_stream;
}

static bool is_stream(pid_t tid, const char *path, uint64_t inode)
{
	char protocol[32] = "";

	getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
	if (!strcmp(protocol, "UNIX"))
		return is_listed_as_stream(tid, inode);
	return strstr(protocol, "TCP") || strstr(protocol, "STREAM");
}

/* The file is not asked anything, since its server may be slow. */
static bool file_insists(pid_t tid, const struct call_kind *kind, int fd, uint64_t flags)
{
	struct statx file;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, fd);
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file))
		return false;
	if (S_ISCHR(file.stx_mode) && file.stx_rdev_major == MEMORY_DEVICES)
		return kind->receives;
	if (S_ISREG(file.stx_mode) || S_ISBLK(file.stx_mode) || !is_blocking(tid, fd))
		return false;
	/* Into a pipe, splice() moves what there is and no more. */
	if (kind->number == SYS_splice)
		return S_ISSOCK(file.stx_mode);
	if (!kind->receives || kind->shape == CALL_MOVES_BATCH)
		return true;
	return flags & MSG_WAITALL && is_stream(tid, path, file.stx_ino);
}

bool call_insists(pid_t tid, const struct call_kind *kind, const struct system_call *call)
{
	const uint64_t *arguments = call->arguments;
	uint64_t flags = kind->flags_place ? arguments[kind->flags_place] : 0;

	if (kind->shape == CALL_WAITS_RING)
		return arguments[3] & RING_GETS_EVENTS && (uint32_t)arguments[2];
	if (kind->number == SYS_io_getevents || kind->number == SYS_io_pgetevents)
		return arguments[1] > 1;
	if (kind->shape == CALL_LINGERS)
		return true;
	if (kind->shape < CALL_MOVES_BUFFER || kind->shape == CALL_HOLDS_PARENT ||
	    flags & MSG_DONTWAIT)
		return false;
	if (kind->shape == CALL_MOVES_BATCH &&
	    ((uint32_t)arguments[kind->place] < 2 || flags & MSG_WAITFORONE))
		return false;
	return kind->number == SYS_getrandom ||
	       file_insists(tid, kind, (int)arguments[kind->file_place], flags);
}

bool call_read_pieces(pid_t tid, const struct call_kind *kind, const struct system_call *call,
		      struct call_pieces *pieces)
{
	uint64_t address = call->arguments[kind->place];

	if (kind->shape == CALL_MOVES_MESSAGE) {
		/* The first part would have used up the room for control messages. */
		if (!process_read(tid, address, &pieces->message, sizeof(pieces->message)) ||
		    (kind->receives && pieces->message.msg_control))
			return false;
		address = (uintptr_t)pieces->message.msg_iov;
		pieces->count = pieces->message.msg_iovlen;
	} else {
		pieces->count = (uint32_t)call->arguments[kind->place + 1];
	}
	return pieces->count <= MAX_PIECES &&
	       process_read(tid, address, pieces->items, pieces->count * sizeof(*pieces->items));
}
