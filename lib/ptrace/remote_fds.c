// SPDX-License-Identifier: GPL-2.0
/*
 * Gives a process that makes calls for us copies of our descriptors, through a socket pair of its
 * own.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "error.h"
#include "proc/proc.h"
#include "remote_state.h"
#include "util/base.h"

#define PIDFD_OF_THREAD O_EXCL

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(REMOTE_FDS * sizeof(int))];
};

/* This follows struct remote_page, for the call by which the process sends us a socket. */
struct remote_loan {
	struct msghdr message;
	struct sockaddr_un address;
	union rights rights;
};

static void *in_page(const struct remote *remote, size_t offset)
{
	return (void *)(uintptr_t)(remote->page + offset); /* NOLINT(performance-no-int-to-ptr) */
}

static int take_socket(const struct remote *remote, int theirs)
{
	const struct remote_place *place = &remote->place;
	int pidfd = (int)syscall(SYS_pidfd_open, place->tid,
				 place->tid == place->pid ? 0 : PIDFD_OF_THREAD);
	int ours = pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, pidfd, theirs, 0);

	if (ours < 0)
		ours = error_from_errno();
	close_if_open(pidfd);
	return ours;
}

/* Anyone may send to an abstract address, so the socket must be the one that the process has. */
static int receive_socket(const struct remote *remote, int inbox, int theirs)
{
	union rights rights = { 0 };
	struct msghdr message = { .msg_control = &rights, .msg_controllen = CMSG_LEN(sizeof(int)) };
	struct stat received, expected;
	char path[64];
	int ours;

	if (recvmsg(inbox, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0)
		return error_from_errno();
	if (!message.msg_controllen)
		return -EKEYREJECTED;
	memcpy(&ours, CMSG_DATA(&rights.header), sizeof(ours));
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", remote->place.tid, theirs);
	if (!fstat(ours, &received) && !stat(path, &expected) &&
	    received.st_ino == expected.st_ino && received.st_dev == expected.st_dev)
		return ours;
	close(ours);
	return -EPERM;
}

/*
 * Has the process send us its socket. That takes a common network namespace, as in one container.
 */
static int ask_for_socket(struct remote *remote, int theirs)
{
	struct remote_loan loan = { .address.sun_family = AF_UNIX,
				    .rights.header = { CMSG_LEN(sizeof(int)), SOL_SOCKET,
						       SCM_RIGHTS } };
	const size_t place = sizeof(struct remote_page);
	int inbox = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), result = 0;
	socklen_t length = sizeof(loan.address);

	if (inbox < 0)
		return error_from_errno();
	/* With so short an address, the kernel chooses one. */
	if (bind(inbox, (struct sockaddr *)&loan.address, sizeof(loan.address.sun_family)) ||
	    getsockname(inbox, (struct sockaddr *)&loan.address, &length))
		result = error_from_errno();
	memcpy(CMSG_DATA(&loan.rights.header), &theirs, sizeof(theirs));
	loan.message = (struct msghdr){
		.msg_name = in_page(remote, place + offsetof(struct remote_loan, address)),
		.msg_namelen = length,
		.msg_control = in_page(remote, place + offsetof(struct remote_loan, rights)),
		.msg_controllen = CMSG_LEN(sizeof(int)),
	};
	if (!result)
		result = remote_write(remote->place.memory, remote->page + place, &loan,
				      sizeof(loan));
	if (!result)
		result = (int)REMOTE_CALL(remote, SYS_sendmsg, (uint64_t)theirs,
					  remote->page + place, MSG_DONTWAIT);
	if (!result)
		result = receive_socket(remote, inbox, theirs);
	close(inbox);
	return result;
}

static int send_fds(struct remote *remote, int their_socket, const int *fds, bool may_send)
{
	union rights rights = { { CMSG_LEN(REMOTE_FDS * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &rights, .msg_controllen = sizeof(rights) };
	int ours = take_socket(remote, their_socket), err;

	if (ours < 0 && may_send && process_shares_namespace(remote->place.tid, "net"))
		ours = ask_for_socket(remote, their_socket);
	if (ours < 0)
		return ours;
	memcpy(CMSG_DATA(&rights.header), fds, REMOTE_FDS * sizeof(int));
	err = sendmsg(ours, &message, MSG_DONTWAIT) < 0 ? error_from_errno() : 0;
	close(ours);
	return err;
}

/* The kernel drops a descriptor in the same way for want of room, and if it is forbidden. */
static bool has_spare_descriptor(pid_t tid)
{
	struct stat link;
	char path[64];
	long limit = 0;

	process_scanf(tid, "limits", "\nMax open files", "%ld", &limit);
	for (long fd = limit - 1; fd >= 0; fd--) {
		snprintf(path, sizeof(path), "/proc/%d/fd/%ld", tid, fd);
		if (lstat(path, &link))
			return true;
	}
	return false;
}

/* A socket pair needs no name, so this works across every kind of namespace. */
int remote_pass_fds(struct remote *remote, const int ours[REMOTE_FDS], int theirs[REMOTE_FDS],
		    bool may_send)
{
	uint64_t message_address = remote->page + offsetof(struct remote_page, message);
	struct msghdr message = {
		.msg_control = in_page(remote, offsetof(struct remote_page, rights)),
		.msg_controllen = CMSG_LEN(REMOTE_FDS * sizeof(int)),
	};
	int memory = remote->place.memory;
	struct remote_page page;
	int err = (int)REMOTE_CALL(remote, SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0,
				   remote->page + offsetof(struct remote_page, pair));

	if (!err)
		err = remote_read(memory, remote->page, &page, sizeof(page));
	if (!err)
		err = send_fds(remote, page.pair[0], ours, may_send);
	if (!err)
		err = remote_write(memory, message_address, &message, sizeof(message));
	if (!err)
		err = (int)REMOTE_CALL(remote, SYS_recvmsg, (uint64_t)page.pair[1], message_address,
				       MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (!err)
		err = remote_read(memory, remote->page, &page, sizeof(page));
	if (err)
		return err;
	memcpy(theirs, page.passed, sizeof(page.passed));
	if (theirs[REMOTE_FDS - 1] >= 0)
		return 0;
	return has_spare_descriptor(remote->place.tid) ? -EKEYREJECTED : -EMFILE;
}
