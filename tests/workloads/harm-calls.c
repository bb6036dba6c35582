// SPDX-License-Identifier: GPL-2.0
/*
 * Blocks in one system call that a stop would disturb, and says how that call has ended.
 *
 *   harm-calls KIND [MILLISECONDS]
 *
 * It prints "ready", makes the call, and prints "ok" with the milliseconds that the call has taken,
 * or else what was wrong. A transfer is finished by a second thread, once a line comes on stdin.
 * The program then waits for the end of stdin.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "site.h"

#define SIZE (4 << 20)
#define HALF (SIZE / 2)

static unsigned char sent[SIZE], received[SIZE];
static struct timespec timeout;
static int milliseconds, ends[2];
static pthread_t peer;

static void await_line(void)
{
	char line[16];

	check(read(STDIN_FILENO, line, sizeof(line)) >= 0);
}

static bool epoll(void)
{
	struct epoll_event event;

	return !epoll_wait(epoll_create1(0), &event, 1, milliseconds);
}

/* As Go makes the call. Every register but the result must come back as it was. */
static bool epoll_without_libc(void)
{
	bool is_kept = true;
#ifdef __x86_64__
	long result = SYS_epoll_wait, fd = epoll_create1(0), first = fd, third = 1;
	struct epoll_event event, *second = &event;
	register long fourth __asm__("r10") = milliseconds;

	__asm__ volatile("syscall"
			 : "+a"(result), "+D"(first), "+S"(second), "+d"(third), "+r"(fourth)
			 :
			 : "rcx", "r11", "memory");
	is_kept =
		!result && first == fd && second == &event && third == 1 && fourth == milliseconds;
#endif
	return is_kept;
}

static bool signal_wait(void)
{
	sigset_t wanted;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	return sigtimedwait(&wanted, NULL, &timeout) < 0 && errno == EAGAIN;
}

static bool aio(void)
{
	aio_context_t context = 0;
	struct io_event event;

	check(!syscall(SYS_io_setup, 1, &context));
	return !syscall(SYS_io_getevents, context, 1, 1, &event, &timeout);
}

static bool masked_aio(void)
{
	aio_context_t context = 0;
	struct io_event event;

	check(!syscall(SYS_io_setup, 1, &context));
	return !syscall(SYS_io_pgetevents, context, 1, 1, &event, &timeout, NULL);
}

static bool timed_socket(void)
{
	struct timeval limit = { timeout.tv_sec, timeout.tv_nsec / 1000 };

	check(!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)));
	return recv(ends[0], received, 1, 0) < 0 && errno == EAGAIN;
}

static bool ring_timeout(void)
{
	struct io_uring_params parameters = { 0 };
	struct io_uring_getevents_arg wait = { .ts = (uintptr_t)&timeout };
	long ring = syscall(SYS_io_uring_setup, 1, &parameters);

	return syscall(SYS_io_uring_enter, ring, 0, 1,
		       IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &wait, sizeof(wait)) < 0 &&
	       errno == ETIME;
}

/* Submits a poll of stdin, and waits for it in the same call or in another. */
static bool ring_poll(bool in_one_call)
{
	struct io_uring_params parameters = { 0 };
	int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
	char *queues =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = mmap(NULL, sizeof(*entry), PROT_READ | PROT_WRITE, MAP_SHARED,
					  ring, IORING_OFF_SQES);

	check(queues != MAP_FAILED && entry != MAP_FAILED);
	*entry = (struct io_uring_sqe){ IORING_OP_POLL_ADD, .fd = STDIN_FILENO,
					.poll_events = POLLIN };
	*(volatile unsigned int *)(queues + parameters.sq_off.tail) = 1;
	check(in_one_call || syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0) == 1);
	return syscall(SYS_io_uring_enter, ring, in_one_call, 1, IORING_ENTER_GETEVENTS, NULL, 0) ==
		       in_one_call &&
	       *(volatile unsigned int *)(queues + parameters.cq_off.tail) == 1;
}

static bool ring_wait(void)
{
	return ring_poll(false);
}

static bool ring_submit(void)
{
	return ring_poll(true);
}

static void *drain(void *unused)
{
	await_line();
	for (ssize_t done = 0, got = 1; done < SIZE && got > 0; done += got)
		got = read(ends[0], received + done, (size_t)(SIZE - done));
	return unused;
}

static void *feed(void *unused)
{
	check(send(ends[1], sent, 1000, 0) == 1000);
	await_line();
	check(send(ends[1], sent + 1000, SIZE - 1000, 0) == SIZE - 1000);
	return unused;
}

static void start_peer(void *(*work)(void *))
{
	check(!pthread_create(&peer, NULL, work, NULL));
}

static bool is_whole(ssize_t result)
{
	return result == SIZE && !pthread_join(peer, NULL) && !memcmp(sent, received, SIZE);
}

static bool pipe_write(void)
{
	check(!pipe(ends));
	start_peer(drain);
	return is_whole(write(ends[1], sent, SIZE));
}

static bool socket_send(void)
{
	start_peer(drain);
	return is_whole(send(ends[1], sent, SIZE, 0));
}

static bool pieces(void)
{
	struct iovec parts[] = { { sent, 10 }, { sent + 10, HALF - 10 }, { sent + HALF, HALF } };

	start_peer(drain);
	return is_whole(writev(ends[1], parts, 3));
}

static bool message(void)
{
	struct iovec parts[] = { { sent, HALF }, { sent + HALF, HALF } };

	start_peer(drain);
	return is_whole(sendmsg(ends[1], &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, 0));
}

static bool file(void)
{
	int fd = memfd_create("file", 0);

	check(pwrite(fd, sent, SIZE, 0) == SIZE);
	start_peer(drain);
	return is_whole(sendfile(ends[1], fd, NULL, SIZE));
}

static bool wait_all(void)
{
	start_peer(feed);
	return is_whole(recv(ends[0], received, SIZE, MSG_WAITALL));
}

static bool wait_all_message(void)
{
	struct iovec parts[] = { { received, 10 }, { received + 10, SIZE - 10 } };

	start_peer(feed);
	return is_whole(recvmsg(ends[0], &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
				MSG_WAITALL));
}

/* No second call could finish this one. */
static bool batch(void)
{
	struct iovec parts[] = { { sent, HALF }, { sent + HALF, HALF } };
	struct mmsghdr messages[] = { { { .msg_iov = parts, .msg_iovlen = 1 } },
				      { { .msg_iov = parts + 1, .msg_iovlen = 1 } } };

	start_peer(drain);
	return sendmmsg(ends[1], messages, 2, 0) == 2 &&
	       is_whole(messages[0].msg_len + messages[1].msg_len);
}

static bool pieces_with_flags(void)
{
	struct iovec parts[] = { { sent, HALF }, { sent + HALF, HALF } };

	check(!pipe(ends));
	start_peer(drain);
	return is_whole(pwritev2(ends[1], parts, 2, -1, 0));
}

static void *drain_a_megabyte(void *unused)
{
	await_line();
	check(recv(ends[0], received, 1 << 20, MSG_WAITALL) == 1 << 20);
	return unused;
}

static bool from_pipe(void)
{
	int full[2];

	check(!pipe(full) && fcntl(full[1], F_SETPIPE_SZ, 1 << 20) == 1 << 20);
	check(write(full[1], sent, 1 << 20) == 1 << 20);
	start_peer(drain_a_megabyte);
	return splice(full[0], NULL, ends[1], NULL, SIZE, 0) == 1 << 20;
}

static void *feed_a_few(void *unused)
{
	check(write(ends[1], sent, 10) == 10);
	await_line();
	check(write(ends[1], sent + 10, 40) == 40);
	return unused;
}

static bool read_fifty(void)
{
	start_peer(feed_a_few);
	return read(ends[0], received, 60) == 50 && !memcmp(sent, received, 50);
}

static bool low_water(void)
{
	check(!setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){ 50 }, sizeof(int)));
	return read_fifty();
}

static bool terminal(void)
{
	struct termios modes;

	ends[1] = posix_openpt(O_RDWR | O_NOCTTY);
	check(!unlockpt(ends[1]));
	ends[0] = open(ptsname(ends[1]), O_RDWR | O_NOCTTY);
	check(!tcgetattr(ends[0], &modes));
	cfmakeraw(&modes);
	modes.c_cc[VMIN] = 50;
	check(!tcsetattr(ends[0], TCSANOW, &modes));
	return read_fifty();
}

static int listen_on_loopback(struct sockaddr_in *address)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	*address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	check(!bind(listener, (struct sockaddr *)address, sizeof(*address)) &&
	      !listen(listener, 0));
	check(!getsockname(listener, (struct sockaddr *)address, &(socklen_t){ sizeof(*address) }));
	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	check(!connect(ends[0], (struct sockaddr *)address, sizeof(*address)));
	return listener;
}

/* The listener's queue is full. */
static bool timed_connect(void)
{
	struct timeval limit = { timeout.tv_sec, timeout.tv_nsec / 1000 };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address;

	listen_on_loopback(&address);
	check(!setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)));
	return connect(fd, (struct sockaddr *)&address, sizeof(address)) && errno == EINPROGRESS;
}

static bool timed_socket_in_time(void)
{
	check(!setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 600 },
			  sizeof(struct timeval)));
	start_peer(feed_a_few);
	if (read(ends[0], received, 60) != 10)
		return false;
	return read(ends[0], received, 60) == 40;
}

static void *reset(void *unused)
{
	check(write(ends[1], sent, 10) == 10);
	await_line();
	check(!setsockopt(ends[1], SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			  sizeof(struct linger)));
	close(ends[1]);
	return unused;
}

/* A loop that goes on after a part must learn of the reset, which the kernel tells only once. */
static bool until_reset(bool writes)
{
	struct sockaddr_in address;
	ssize_t result;

	ends[1] = accept(listen_on_loopback(&address), NULL, NULL);
	start_peer(reset);
	do
		result = writes ? write(ends[0], sent, SIZE) :
				  recv(ends[0], received, SIZE, MSG_WAITALL);
	while (result > 0);
	return result < 0 && errno == ECONNRESET;
}

static bool write_until_reset(void)
{
	return until_reset(true);
}

static bool read_until_reset(void)
{
	return until_reset(false);
}

static void do_nothing(int number)
{
	(void)number;
}

/* A handler must still end the call, with what has been written. */
static bool interrupted_write(void)
{
	ssize_t result;

	check(!pipe(ends));
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	result = write(ends[1], sent, SIZE);
	return result == fcntl(ends[1], F_GETPIPE_SZ);
}

static const struct {
	const char *name;
	bool (*call)(void);
} kinds[] = {
	{ "epoll", epoll },
	{ "epoll-without-libc", epoll_without_libc },
	{ "signal-wait", signal_wait },
	{ "aio", aio },
	{ "timed-socket", timed_socket },
	{ "ring-timeout", ring_timeout },
	{ "ring-wait", ring_wait },
	{ "ring-submit", ring_submit },
	{ "write", pipe_write },
	{ "send", socket_send },
	{ "writev", pieces },
	{ "sendmsg", message },
	{ "sendfile", file },
	{ "wait-all", wait_all },
	{ "wait-all-message", wait_all_message },
	{ "pwritev2", pieces_with_flags },
	{ "splice", from_pipe },
	{ "low-water", low_water },
	{ "terminal", terminal },
	{ "timed-connect", timed_connect },
	{ "timed-socket-in-time", timed_socket_in_time },
	{ "write-until-reset", write_until_reset },
	{ "read-until-reset", read_until_reset },
	{ "masked-aio", masked_aio },
	{ "batch", batch },
	{ "interrupted-write", interrupted_write },
};

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* A process with no traced block is not stopped for a scan, so one block is always live. */
static void *allocate(void *unused)
{
	static void *volatile held;

	for (;; usleep(10000)) {
		void *old = held;

		held = malloc(10);
		free(old);
	}
	return unused;
}

int main(int argc, char **argv)
{
	size_t kind = 0;
	pthread_t thread;
	char rest[16];
	long began;

	while (strcmp(kinds[kind].name, argv[1]) != 0)
		check(++kind < sizeof(kinds) / sizeof(*kinds));
	milliseconds = argc > 2 ? atoi(argv[2]) : 0;
	timeout = (struct timespec){ milliseconds / 1000, milliseconds % 1000 * 1000000L };
	for (size_t i = 0; i < SIZE; i++)
		sent[i] = (unsigned char)(i * i / 251);
	check(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	check(!pthread_create(&thread, NULL, allocate, NULL));
	dprintf(STDOUT_FILENO, "ready\n");
	began = now();
	if (kinds[kind].call())
		dprintf(STDOUT_FILENO, "ok %ld\n", now() - began);
	else
		dprintf(STDOUT_FILENO, "disturbed: %m\n");
	while (read(STDIN_FILENO, rest, sizeof(rest)) > 0)
		;
	return 0;
}
