// SPDX-License-Identifier: GPL-2.0
/*
 * Plants the same leak in the kernel and on the heap, amid a storm of threads and forks.
 *
 *   storm THREADS FORKS [wait]
 *
 * It leaves 100 + THREADS blocks of 48 bytes from plant(), and as many eventfds, which a child
 * holds for a minute. The forks leave nothing. With "wait", it first has all its threads alive,
 * says "ready", and waits for a line. At its end it says "done".
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

#define FORKS_AT_ONCE 20

static pthread_barrier_t barrier;
void *volatile latest;

static void must(int ok)
{
	if (!ok)
		abort();
}

static SITE void plant(void)
{
	latest = malloc(48);
	must(eventfd(0, 0) >= 0);
}

static void *plant_with_the_others(void *unused)
{
	pthread_barrier_wait(&barrier);
	plant();
	return unused;
}

static SITE void fork_and_leave_nothing(void)
{
	pid_t child = fork();

	must(child >= 0);
	if (child)
		return;
	free(latest = malloc(48));
	close(eventfd(0, 0));
	_exit(0);
}

int main(int argc, char **argv)
{
	static pthread_t threads[10000];
	int thread_count = argc > 1 ? atoi(argv[1]) : 0, forks = argc > 2 ? atoi(argv[2]) : 0;
	pthread_attr_t small;
	char line[16];

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_barrier_init(&barrier, NULL, thread_count + 1);
	for (int i = 0; i < thread_count; i++)
		must(!pthread_create(&threads[i], &small, plant_with_the_others, NULL));
	if (argc > 3)
		must(write(STDOUT_FILENO, "ready\n", 6) == 6 &&
		     read(STDIN_FILENO, line, sizeof(line)) > 0);

	for (int i = 0; i < forks + FORKS_AT_ONCE; i++) {
		int status = 0;

		if (i < forks)
			fork_and_leave_nothing();
		if (i >= FORKS_AT_ONCE)
			must(wait(&status) > 0 && !status);
	}
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
		/* Unrolled, the loop would be several call sites. */
#pragma GCC unroll 1
	for (int i = 0; i < 100; i++)
		plant();
	if (!fork()) {
		close(STDOUT_FILENO);
		sleep(60);
		_exit(0);
	}
	return write(STDOUT_FILENO, "done\n", 5) != 5;
}
