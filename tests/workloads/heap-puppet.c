// SPDX-License-Identifier: GPL-2.0
/*
 * Allocates on order, and answers each line of stdin with its pid.
 *
 *   hold N      N blocks of 32 bytes, kept until "release"
 *   release     frees them
 *   leak N      N blocks of 48 bytes
 *   churn N     N blocks, each freed at once
 *   fork        a child does some churning
 *   scribble    writes rubbish over the start of a preloaded tracer's rings
 */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

static void *held[100000];
static long held_count;

static SITE void hold(long count)
{
	while (count--)
		held[held_count++] = malloc(32);
}

static SITE void leak(long count)
{
	while (count--)
		keep(malloc(48));
}

static SITE void churn(long count)
{
	while (count--)
		free(keep(malloc(64)));
}

static void churn_in_child(void)
{
	int status;

	if (!fork()) {
		churn(100000);
		_exit(0);
	}
	check(wait(&status) > 0 && !status);
}

static void scribble(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end;
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		if (strstr(line, "perf-prof-rings") && sscanf(line, "%lx-%lx", &start, &end) == 2 &&
		    end - start > 1 << 20)
			memset((char *)start + (12 << 10), 0xa5, 512 << 10);
	}
	fclose(maps);
}

int main(void)
{
	char line[64];

	while (fgets(line, sizeof(line), stdin)) {
		long count = atol(line + strcspn(line, " "));

		if (!strncmp(line, "hold", 4))
			hold(count);
		while (!strncmp(line, "release", 7) && held_count)
			free(held[--held_count]);
		if (!strncmp(line, "leak", 4))
			leak(count);
		if (!strncmp(line, "churn", 5))
			churn(count);
		if (!strncmp(line, "fork", 4))
			churn_in_child();
		if (!strncmp(line, "scribble", 8))
			scribble();
		printf("%d\n", getpid());
		fflush(stdout);
	}
	return 0;
}
