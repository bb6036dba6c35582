// SPDX-License-Identifier: GPL-2.0
/*
 * Kernel workload with a known answer: each eventfd is one kmalloc, and closing it is one kfree.
 *
 *   eventfds CHURN KEEP [SECONDS]
 *
 * Opens and closes CHURN eventfds and prints the cost of a pair. Then opens KEEP more and
 * leaves them to a child that lives for SECONDS (default 2), so that they outlast this process.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static double now_ns(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		fputs("usage: eventfds CHURN KEEP [SECONDS]\n", stderr);
		return 2;
	}
	long churn = atol(argv[1]), keep = atol(argv[2]);
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);

	double start = now_ns();
	for (long i = 0; i < churn; i++)
		close(eventfd(0, 0));
	if (churn)
		fprintf(stderr, "%.0f ns/pair\n", (now_ns() - start) / churn);

	for (long i = 0; i < keep; i++) {
		if (eventfd(0, 0) < 0) {
			perror("eventfd");
			return 1;
		}
	}
	if (keep && fork() == 0) {
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		sleep(argc > 3 ? atoi(argv[3]) : 2);
	}
	return 0;
}
