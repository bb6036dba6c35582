// SPDX-License-Identifier: GPL-2.0
/* Ends in the way that an order on stdin names. "leak" only answers. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "site.h"

#define PIECE (1 << 20)

static pthread_t first_thread;

SITE static void lose_piece(void)
{
	keep(memset(malloc(PIECE), 1, PIECE));
}

static void *outlive_first_thread(void *unused)
{
	pthread_join(first_thread, NULL);
	exit(5);
	return unused;
}

int main(void)
{
	pthread_t thread;
	char order[32];

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	first_thread = pthread_self();
	while (scanf("%31s", order) == 1) {
		if (!strcmp(order, "abort"))
			abort();
		if (!strcmp(order, "fail"))
			return 3;
		if (!strcmp(order, "hand-over")) {
			pthread_create(&thread, NULL, outlive_first_thread, NULL);
			pthread_exit(NULL);
		}
		do
			lose_piece();
		while (!strcmp(order, "hog"));
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
