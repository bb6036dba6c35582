// SPDX-License-Identifier: GPL-2.0
/* Attaches to the tracer at the start of a program and after each fork, and waits for it. */
#include "agent/connection.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/loaded_objects.h"
#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "glibc_only.h"
#include "util/clock.h"

#define WAIT_TIMEOUT (20 * MILLISECOND)

enum {
	FD_CONTROL,
	FD_AREA,
	FDS
};

static struct attachment no_attachment;
/* This is a copy, since the program may clear its environment and then fork. */
static struct abi_setting setting;
static uint32_t last_serial;

__thread struct agent_thread self;
_Atomic bool tracing_over, connection_forbidden;
struct attachment *attachment = &no_attachment;
struct abi_control *control;

/* This does not use getenv(), which shells replace with a version that does not work yet. */
static bool read_setting(void)
{
	const size_t prefix = strlen(ABI_VARIABLE "=");

	for (char **entry = environ; !setting.socket[0] && entry && *entry; entry++) {
		if (!strncmp(*entry, ABI_VARIABLE "=", prefix) &&
		    strlen(*entry) == prefix + sizeof(setting))
			memcpy(&setting, *entry + prefix, sizeof(setting));
	}
	return setting.socket[0];
}

/* Returns the connection, or -1. */
static int send_message(enum abi_topic topic, int other, enum abi_obstacle obstacle,
			const char *path)
{
	struct sockaddr_un address = { AF_UNIX };
	struct abi_message message = {
		.version = ABI_VERSION,
		.topic = topic,
		.obstacle = obstacle,
		.other = other,
		.entry = getauxval(AT_ENTRY),
	};
	int fd = -1;

	if (!connection_forbidden)
		fd = (int)raw_syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
	if (fd < 0)
		return -1;
	message.pid = (int32_t)raw_syscall(SYS_getpid);
	memcpy(address.sun_path + 1, setting.socket, sizeof(setting.socket));
	memcpy(message.client_token, setting.client_token, sizeof(message.client_token));
	memcpy(message.path, path, strnlen(path, sizeof(message.path) - 1));
	if (!raw_syscall_retry(SYS_connect, fd, &address,
			       offsetof(struct sockaddr_un, sun_path) + 1 +
				       sizeof(setting.socket)) &&
	    raw_syscall_retry(SYS_sendto, fd, &message, sizeof(message), MSG_NOSIGNAL, NULL) > 0)
		return fd;
	raw_syscall(SYS_close, fd);
	return -1;
}

/*
 * Leaves -1 for each descriptor that does not arrive. Returns false if the answer is not the
 * tracer's.
 */
static bool receive_descriptors(int connection, int fds[FDS])
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(FDS * sizeof(int))];
	} rights = { 0 };
	char server_token[sizeof(setting.server_token)] = "";
	struct msghdr answer = {
		.msg_iov = &(struct iovec){ server_token, sizeof(server_token) },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};

	if (raw_syscall_retry(SYS_recvmsg, connection, &answer, MSG_CMSG_CLOEXEC) > 0 &&
	    answer.msg_controllen && rights.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
	return !memcmp(server_token, setting.server_token, sizeof(server_token));
}

static void *map(size_t size, int flags, int fd, int advice)
{
	void *start = (void *)raw_syscall(SYS_mmap, NULL, size, (long)(PROT_READ | PROT_WRITE),
					  (long)flags, (long)fd);

	if ((long)start < 0)
		return NULL;
	raw_syscall(SYS_madvise, start, size, MADV_DONTDUMP);
	if (!raw_syscall(SYS_madvise, start, size, advice))
		return start;
	raw_syscall(SYS_munmap, start, size);
	return NULL;
}

/* Yama lets only ancestors use ptrace, and a daemon is about to lose the tracer as one. */
static void allow_ptrace(int connection)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	if (!raw_syscall(SYS_getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	    peer.pid)
		raw_syscall(SYS_prctl, PR_SET_PTRACER, (long)peer.pid);
}

static struct abi_area *handshake(void)
{
	int connection = send_message(ABI_HELLO, (int)last_serial, ABI_NO_OBSTACLE, ""),
	    fds[FDS] = { -1, -1 };
	struct abi_area *area = NULL;
	bool genuine;

	if (connection < 0)
		return NULL;
	genuine = receive_descriptors(connection, fds);
	if (genuine && !control)
		control = map(sizeof(*control), MAP_SHARED, fds[FD_CONTROL], MADV_NORMAL);
	if (genuine && control)
		area = map(sizeof(*area), MAP_SHARED, fds[FD_AREA], MADV_DONTFORK);
	if (area)
		allow_ptrace(connection);
	raw_syscall(SYS_close, connection);
	for (int i = 0; i < FDS; i++) {
		if (fds[i] >= 0)
			raw_syscall(SYS_close, fds[i]);
	}
	return area;
}

static bool tracer_gone(void)
{
	if (control && atomic_load(&control->tracer) & FUTEX_OWNER_DIED)
		tracing_over = true;
	return tracing_over;
}

static void attach(void)
{
	struct abi_area *area = handshake();

	if (!area) {
		if (control)
			atomic_fetch_add(&control->strays, 1);
		tracing_over = true;
		return;
	}
	last_serial = area->serial;
	area->blind_spots = blind_spots;
	sampling = control->sample_interval != 0;
	attachment->pid = raw_syscall(SYS_getpid);
	atomic_store(&attachment->area, area);
}

/* The first call comes before there is a second thread, since making one allocates. */
static bool prepare(void)
{
	struct attachment *page = NULL;

	if (attachment != &no_attachment)
		return true;
	/* The loader may allocate before libc has an environment. */
	if (!environ)
		return false;
	if (runs_on_glibc() && read_setting())
		page = map(sizeof(*page), MAP_PRIVATE | MAP_ANONYMOUS, -1, MADV_WIPEONFORK);
	if (page)
		attachment = page;
	else
		tracing_over = true;
	return page != NULL;
}

struct abi_area *connection_attach(void)
{
	if (tracer_gone() || self.attaching)
		return NULL;
	self.attaching = true;
	if (real_ready() && prepare()) {
		if (!atomic_exchange(&attachment->begun, true))
			attach();
		while (!atomic_load(&attachment->area) && !tracing_over)
			raw_syscall(SYS_sched_yield);
	}
	self.attaching = false;
	return atomic_load(&attachment->area);
}

bool connection_notify(enum abi_topic topic, int other, enum abi_obstacle obstacle,
		       const char *path)
{
	int connection;

	/*
	 * A process that has stopped being traced has been reported, and its descendants with it.
	 */
	if (!control || tracer_gone())
		return true;
	connection = send_message(topic, other, obstacle, path);
	if (connection >= 0)
		raw_syscall(SYS_close, connection);
	else
		atomic_fetch_add(&control->strays, 1);
	return connection >= 0;
}

void connection_retract_exec(bool told)
{
	if (told)
		connection_notify(ABI_EXEC_FAILED, 0, ABI_NO_OBSTACLE, "");
	else
		atomic_fetch_sub(&control->strays, 1);
}

void connection_abandon(enum abi_blind_spot why)
{
	struct abi_area *area = atomic_load(&attachment->area);

	/* The tracer must know of this before the first free goes unrecorded. */
	if (area)
		atomic_fetch_or(&area->blind_spots, 1U << why);
	tracing_over = true;
	atomic_store(&attachment->area, NULL);
}

bool connection_await(_Atomic uint32_t *futex, uint32_t value)
{
	struct timespec timeout = clock_timespec(WAIT_TIMEOUT);

	if (tracer_gone())
		return false;
	connection_wake();
	raw_syscall(SYS_futex, futex, FUTEX_WAIT, value, &timeout, NULL);
	return true;
}

/* A child attaches at once, before it can enter a sandbox that hides the socket. */
static void attach_child(void)
{
	self.random = self.until_sample = self.held_back = 0;
	connection_area();
}

__attribute__((constructor)) static void start(void)
{
	struct hook_call call = call_begin(HEAP_MALLOC);
	int saved_errno = errno;

	new_resolve();
	exec_resolve();
	exit_prepare();
	sandbox_resolve();
	loader_catch_up();
	if (connection_area())
		__register_atfork(NULL, NULL, attach_child, NULL);
	errno = saved_errno;
	call_end(&call);
}

__attribute__((destructor)) static void finish(void)
{
	record_rss();
}
