// SPDX-License-Identifier: GPL-2.0
/*
 * planted.c for the kernel: each object is an eventfd. Build it with frame pointers.
 *
 *   planted-kernel ROUNDS PAUSE_MS
 *
 * It starts on a line from stdin, says "done" after the last round, and ends with its stdin.
 *   fill_cache    1,000 objects, made once                          retained
 *   grow_list     one more each round                               growing
 *   churn         64 objects, replaced 100 times a round            retained
 *   spike         2,000 objects, live only during the middle round  the peak
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define SITE __attribute__((noipa))
#define SPIKE 2000

static int recent[64];
static volatile int made;

/* The C library keeps no frame pointer, so a stack lacks the caller of eventfd(): this one. */
static SITE int make(void)
{
	int fd = eventfd(0, 0);

	if (fd < 0)
		abort();
	return fd;
}

static SITE void fill_cache(void)
{
	for (int i = 0; i < 1000; i++)
		made = make();
}

static SITE void grow_list(void)
{
	made = make();
}

static SITE void churn(void)
{
	for (int i = 0; i < 100; i++) {
		if (recent[i % 64])
			close(recent[i % 64]);
		recent[i % 64] = make();
	}
}

static SITE void spike(void)
{
	int fds[SPIKE];

	for (int i = 0; i < SPIKE; i++)
		fds[i] = make();
	for (int i = 0; i < SPIKE; i++)
		close(fds[i]);
}

int main(int argc, char **argv)
{
	struct rlimit files;
	char line[16];
	long rounds;

	if (argc != 3 || !fgets(line, sizeof(line), stdin))
		return 2;
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);

	rounds = atol(argv[1]);
	fill_cache();
	for (long round = 0; round < rounds; round++) {
		grow_list();
		churn();
		if (round == rounds / 2)
			spike();
		usleep(atol(argv[2]) * 1000);
	}
	puts("done");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
