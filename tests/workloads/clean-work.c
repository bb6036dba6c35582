// SPDX-License-Identifier: GPL-2.0
/*
 * Kernel workloads that leak nothing: whatever a tracer reports from their stacks is false.
 *
 *   clean-work NAME [ROUNDS [DELAY_MS [LINGER_MS]]]
 *
 * Sleeps DELAY_MS so that a tracer can attach, runs ROUNDS rounds (default 2000), each of which
 * releases all it took, then sleeps LINGER_MS. Without arguments, lists the names.
 * Traffic stays on loopback, and files stay in /dev/shm.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define MUST(call) must((call), #call)

static char buffer[4096];

static long must(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		exit(1);
	}
	return result;
}

static void pass_bytes(int from, int to)
{
	MUST(write(from, buffer, 1000));
	MUST(read(to, buffer, sizeof(buffer)));
}

/* Returns a socket bound to a free loopback port, and connects *client to it. */
static int loopback_pair(int type, int *client)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	socklen_t length = sizeof(address);
	int server = MUST(socket(AF_INET, type, 0));

	MUST(bind(server, (struct sockaddr *)&address, length));
	MUST(getsockname(server, (struct sockaddr *)&address, &length));
	if (type == SOCK_STREAM)
		MUST(listen(server, 1));
	*client = MUST(socket(AF_INET, type, 0));
	MUST(connect(*client, (struct sockaddr *)&address, length));
	return server;
}

static void tcp_round(struct linger linger)
{
	int client, server = loopback_pair(SOCK_STREAM, &client);
	int peer = MUST(accept(server, NULL, NULL));

	pass_bytes(client, peer);
	pass_bytes(peer, client);
	MUST(setsockopt(client, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
	close(client);
	close(peer);
	close(server);
}

/* An orderly close: the kernel keeps a TIME_WAIT socket for 60 seconds. */
static void tcp(void)
{
	tcp_round((struct linger){ .l_onoff = 0 });
}

/* A reset: nothing stays behind. */
static void tcp_reset(void)
{
	tcp_round((struct linger){ .l_onoff = 1 });
}

static void udp(void)
{
	int client, server = loopback_pair(SOCK_DGRAM, &client);

	pass_bytes(client, server);
	close(client);
	close(server);
}

static void unix_socket(void)
{
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pass_bytes(ends[0], ends[1]);
	close(ends[0]);
	close(ends[1]);
}

static void epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = MUST(epoll_create1(0)), fd = MUST(eventfd(0, 0));

	MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
	MUST(epoll_ctl(set, EPOLL_CTL_DEL, fd, NULL));
	close(fd);
	close(set);
}

static void fork_exec(void)
{
	pid_t child = MUST(fork());

	if (child == 0)
		MUST(execl("/bin/true", "true", NULL));
	MUST(waitpid(child, NULL, 0));
}

/* The name is too long for a dentry's inline storage, so it is kmalloc'ed. */
static void tmpfs(void)
{
	static unsigned serial;
	char path[128];

	snprintf(path, sizeof(path), "/dev/shm/clean-work-%d-%040u", getpid(), serial++);
	int fd = MUST(open(path, O_CREAT | O_EXCL | O_WRONLY, 0600));
	MUST(write(fd, buffer, sizeof(buffer)));
	close(fd);
	MUST(unlink(path));
}

static void pipes(void)
{
	int ends[2];

	MUST(pipe(ends));
	pass_bytes(ends[1], ends[0]);
	close(ends[0]);
	close(ends[1]);
}

static void timers(void)
{
	struct itimerspec later = { .it_value.tv_sec = 100 };
	struct sigevent quiet = { .sigev_notify = SIGEV_NONE };
	int fd = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
	timer_t timer;

	MUST(timerfd_settime(fd, 0, &later, NULL));
	close(fd);
	MUST(timer_create(CLOCK_MONOTONIC, &quiet, &timer));
	MUST(timer_settime(timer, 0, &later, NULL));
	MUST(timer_delete(timer));
}

static void mappings(void)
{
	size_t page = getpagesize();
	char *map =
		mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	must(map == MAP_FAILED ? -1 : 0, "mmap");
	map[0] = 1;
	MUST(mprotect(map + page, page, PROT_READ));
	MUST(munmap(map, 3 * page));
}

/* 1024 iovecs are a 16 KiB kmalloc, which is too large for the slab caches. */
static void big_writev(void)
{
	static struct iovec vectors[1024];
	int fd = MUST(open("/dev/null", O_WRONLY));

	for (size_t i = 0; i < COUNT(vectors); i++)
		vectors[i] = (struct iovec){ buffer, 1 };
	MUST(writev(fd, vectors, COUNT(vectors)));
	close(fd);
}

static void big_poll(void)
{
	static struct pollfd fds[1000];

	for (size_t i = 0; i < COUNT(fds); i++)
		fds[i].fd = -1;
	MUST(poll(fds, COUNT(fds), 0));
}

static const struct {
	const char *name;
	void (*round)(void);
} workloads[] = {
	{ "tcp", tcp },		 { "tcp-reset", tcp_reset }, { "udp", udp },
	{ "unix", unix_socket }, { "epoll", epoll },	     { "exec", fork_exec },
	{ "tmpfs", tmpfs },	 { "pipe", pipes },	     { "timer", timers },
	{ "mmap", mappings },	 { "writev", big_writev },   { "poll", big_poll },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; i < COUNT(workloads); i++) {
		if (argc < 2) {
			puts(workloads[i].name);
		} else if (!strcmp(argv[1], workloads[i].name)) {
			usleep(argc > 3 ? atoi(argv[3]) * 1000 : 0);
			for (long n = argc > 2 ? atol(argv[2]) : 2000; n > 0; n--)
				workloads[i].round();
			usleep(argc > 4 ? atoi(argv[4]) * 1000 : 0);
			return 0;
		}
	}
	if (argc >= 2)
		fprintf(stderr, "clean-work: no workload named %s\n", argv[1]);
	return argc < 2 ? 0 : 2;
}
