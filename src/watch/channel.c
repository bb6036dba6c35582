// SPDX-License-Identifier: GPL-2.0
/* A channel is a pair of sockets. Each message starts with a byte for each of its descriptors. */
#include "channel.h"

#include <string.h>
#include <sys/socket.h>

#include "error.h"
#include "util/base.h"

union passed_fds {
	struct cmsghdr header;
	char room[CMSG_SPACE(CHANNEL_FDS * sizeof(int))];
};

int channel_open(int ends[2])
{
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_from_errno();
	return 0;
}

int channel_send(int channel, const void *message, size_t size, const int fds[CHANNEL_FDS])
{
	char is_present[CHANNEL_FDS];
	struct iovec parts[] = { { is_present, sizeof(is_present) }, { (void *)message, size } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	union passed_fds rights = { .room = { 0 } };
	int present[CHANNEL_FDS];
	size_t count = 0;

	for (size_t i = 0; i < CHANNEL_FDS; i++) {
		is_present[i] = (char)(fds[i] >= 0);
		if (is_present[i])
			present[count++] = fds[i];
	}
	if (count) {
		rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(rights.room + CMSG_LEN(0), present, count * sizeof(int));
		packet.msg_control = &rights;
		packet.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	return sendmsg(channel, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? error_from_errno() : 0;
}

int channel_receive(int channel, void *message, size_t size, int fds[CHANNEL_FDS])
{
	char is_present[CHANNEL_FDS];
	struct iovec parts[] = { { is_present, sizeof(is_present) }, { message, size } };
	union passed_fds rights = { .room = { 0 } };
	struct msghdr packet = { .msg_iov = parts,
				 .msg_iovlen = ARRAY_SIZE(parts),
				 .msg_control = &rights,
				 .msg_controllen = sizeof(rights) };
	ssize_t length = recvmsg(channel, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	int present[CHANNEL_FDS];
	size_t count = 0, taken = 0;

	if (length < 0 && errno != ECONNRESET)
		return error_from_errno();
	if (length <= 0)
		return -EPIPE;
	/* The kernel leaves out the descriptors that we have no room for. */
	if (packet.msg_controllen)
		count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(present, rights.room + CMSG_LEN(0), sizeof(present));
	for (size_t i = 0; i < CHANNEL_FDS; i++)
		fds[i] = is_present[i] && taken < count ? present[taken++] : -1;
	return 0;
}
