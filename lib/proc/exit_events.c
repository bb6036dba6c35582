// SPDX-License-Identifier: GPL-2.0
/*
 * The connector announces every fork, exec and exit of the machine. A filter on our socket keeps
 * the end of the process's first thread, and that of any other whose status is not 0, so a server
 * whose threads come and go cannot fill it.
 */
#include "exit_events.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "proc.h"
#include "util/base.h"

/* A thread's end is announced just after the process is seen to have ended. */
#define ANNOUNCEMENT_MS 100

#define PAYLOAD (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define AT(member) (PAYLOAD + offsetof(struct proc_event, member))
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, AT(member))
/* A filter loads its words in the network's byte order. */
#define IF_EQUAL(value, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ, htonl((uint32_t)(value)), yes, no)

static bool attach_filter(int fd, pid_t pid)
{
	struct sock_filter code[] = {
		LOAD(what),
		IF_EQUAL(PROC_EVENT_EXIT, 0, 7),
		LOAD(event_data.exit.process_tgid),
		IF_EQUAL(pid, 0, 5),
		LOAD(event_data.exit.process_pid),
		IF_EQUAL(pid, 2, 0),
		LOAD(event_data.exit.exit_code),
		IF_EQUAL(0, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	return !setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static bool request(int fd, enum proc_cn_mcast_op operation)
{
	char message[PAYLOAD + sizeof(operation)];
	struct nlmsghdr header = { sizeof(message), NLMSG_DONE };
	struct cn_msg address = { { CN_IDX_PROC, CN_VAL_PROC }, .len = sizeof(operation) };

	memcpy(message, &header, sizeof(header));
	memcpy(message + NLMSG_HDRLEN, &address, sizeof(address));
	memcpy(message + PAYLOAD, &operation, sizeof(operation));
	return send(fd, message, sizeof(message), 0) > 0;
}

int exit_events_open(pid_t pid)
{
	struct sockaddr_nl group = { AF_NETLINK, .nl_groups = CN_IDX_PROC };
	int fd;

	if (!pids_are_the_kernels())
		return -1;
	fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
	if (fd >= 0 && attach_filter(fd, pid) &&
	    !bind(fd, (struct sockaddr *)&group, sizeof(group)) &&
	    request(fd, PROC_CN_MCAST_LISTEN))
		return fd;
	close_if_open(fd);
	return -1;
}

void exit_events_close(int fd)
{
	if (fd >= 0)
		request(fd, PROC_CN_MCAST_IGNORE);
	close_if_open(fd);
}

/* The first thread may have left early with 0, so that status stands only if no other follows. */
bool exit_events_read(int fd, int *status)
{
	bool is_known = false;

	*status = 0;
	while (fd >= 0 && !*status &&
	       poll(&(struct pollfd){ fd, POLLIN }, 1, ANNOUNCEMENT_MS) > 0) {
		char message[PAYLOAD + sizeof(struct proc_event)];
		struct sockaddr_nl sender = { 0 };
		socklen_t size = sizeof(sender);
		ssize_t length = recvfrom(fd, message, sizeof(message), 0,
					  (struct sockaddr *)&sender, &size);

		if (sender.nl_pid ||
		    length < (ssize_t)(AT(event_data.exit.exit_code) + sizeof(*status)))
			continue;
		memcpy(status, message + AT(event_data.exit.exit_code), sizeof(*status));
		is_known = true;
	}
	return is_known;
}
