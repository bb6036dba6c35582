// SPDX-License-Identifier: GPL-2.0
/*
 * Makes and frees kernel objects on command. Each eventfd is one kmalloc of 64 bytes.
 * It reads lines of "ORDER COUNT", and answers each with "done".
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

static int kept[1 << 20];
static long kept_count;

static int must(int result)
{
	if (result < 0) {
		perror("kernel-puppet");
		exit(1);
	}
	return result;
}

static void keep(long count)
{
	while (count--)
		kept[kept_count++] = must(eventfd(0, 0));
}

static void release(long count)
{
	while (count--)
		close(kept[--kept_count]);
}

static void release_slowly(long count)
{
	while (count--) {
		release(1);
		usleep(10000);
	}
}

static void churn(long count)
{
	while (count--)
		close(must(eventfd(0, 0)));
}

/* An epoll set is freed through RCU, which no tracepoint shows. One in ten stays open. */
static void keep_epolls(long count)
{
	for (long i = 0; i < 10 * count; i++) {
		int set = must(epoll_create1(0));

		if (i % 10)
			close(set);
		else
			usleep(200);
	}
}

/* All are open at once, so no address is used twice. */
static void burst_of_timers(long count)
{
	for (long i = 0; i < count; i++)
		kept[kept_count++] = must(timerfd_create(CLOCK_MONOTONIC, 0));
	release(count);
}

static void *keep_and_end(void *count)
{
	keep((long)count);
	return NULL;
}

static void keep_in_thread(long count)
{
	pthread_t thread;

	must(-pthread_create(&thread, NULL, keep_and_end, (void *)count));
	pthread_join(thread, NULL);
}

static void keep_in_child(long count)
{
	int done[2];
	char byte;

	must(pipe(done));
	if (!must(fork())) {
		keep(count);
		must(write(done[1], "", 1));
		pause();
	}
	must(read(done[0], &byte, 1));
}

/* Each has per-CPU memory. */
static void keep_aio_contexts(long count)
{
	while (count--) {
		unsigned long context = 0;

		must((int)syscall(SYS_io_setup, 1, &context));
	}
}

static void keep_files(long count)
{
	while (count--)
		kept[kept_count++] = must(open("/dev/null", O_RDONLY));
}

/* Shared mappings never merge, so each has a vm_area_struct of its own. */
static void keep_mappings(long count)
{
	static int fd;

	fd = fd ?: must(memfd_create("mapped", 0));
	while (count--)
		must(mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0) == MAP_FAILED ? -1 : 0);
}

/* The queue goes with our own IPC namespace. */
static void keep_messages(long count)
{
	struct {
		long type;
		char text[100];
	} message = { 1 };
	int queue;

	must(unshare(CLONE_NEWIPC));
	queue = must(msgget(IPC_PRIVATE, 0600));
	while (count--)
		must(msgsnd(queue, &message, sizeof(message.text), IPC_NOWAIT));
}

/* Three leaks, each of 20 objects a second. */
static void leak_slowly(long count)
{
	while (count--) {
		keep(1);
		keep_files(1);
		keep_mappings(1);
		usleep(50000);
	}
}

/* A call site that frees both ways: the first options go through RCU, and bad ones at once. */
static void replace_ip_options(long count)
{
	while (count--) {
		int fd = must(socket(AF_INET, SOCK_DGRAM, 0));

		setsockopt(fd, IPPROTO_IP, IP_OPTIONS, "\7\1\1", 4);
		must(setsockopt(fd, IPPROTO_IP, IP_OPTIONS, "\1\1\1", 4));
		must(setsockopt(fd, IPPROTO_IP, IP_OPTIONS, "\1\1\1", 4));
		close(fd);
	}
}

/* Workers take each namespace apart, long after it has been left. */
static void leave_namespaces(long count)
{
	while (count--)
		must(unshare(CLONE_NEWNET));
}

static const struct {
	const char *name;
	void (*run)(long count);
} orders[] = {
	{ "trickle", release_slowly },
	{ "keep", keep },
	{ "release", release },
	{ "churn", churn },
	{ "epolls", keep_epolls },
	{ "timers", burst_of_timers },
	{ "thread", keep_in_thread },
	{ "child", keep_in_child },
	{ "aio", keep_aio_contexts },
	{ "files", keep_files },
	{ "messages", keep_messages },
	{ "slowly", leak_slowly },
	{ "options", replace_ip_options },
	{ "namespaces", leave_namespaces },
};

int main(void)
{
	struct rlimit files;
	char line[64];

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	while (fgets(line, sizeof(line), stdin)) {
		size_t length = strcspn(line, " \n");

		for (size_t i = 0; i < sizeof(orders) / sizeof(*orders); i++) {
			if (!strncmp(line, orders[i].name, length))
				orders[i].run(atol(line + length));
		}
		must(write(STDOUT_FILENO, "done\n", 5));
	}
	return 0;
}
