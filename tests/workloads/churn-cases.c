// SPDX-License-Identifier: GPL-2.0
/*
 * Allocates much, and leaks next to nothing. Each function has its own kind of churn.
 *
 *   churn-cases ROUNDS
 *
 * With ROUNDS of 0, it answers each line of stdin, which holds a number of rounds.
 */
#include <pthread.h>
#include <unistd.h>

#include "site.h"

/* Each of these blocks is temporary. */
static SITE void format_line(void)
{
	free(keep(malloc(64)));
}

static SITE void read_file(void)
{
	free(keep(malloc(10000000)));
}

/* None of these is, since the thread allocates again before the free. */
static SITE void *make_key(void)
{
	return keep(malloc(200));
}

static SITE void *make_value(void)
{
	return keep(malloc(8));
}

static SITE void hold_request(void)
{
	void *request = keep(malloc(300));

	usleep(20000);
	free(request);
}

static SITE void lose_block(void)
{
	keep(malloc(77));
}

static void *format_lines(void *rounds)
{
	for (long i = 0; i < *(long *)rounds; i++)
		format_line();
	return NULL;
}

/* Half of the lines are formatted in a second thread. */
static SITE void work(long rounds)
{
	long half = rounds / 2;
	pthread_t thread;

	check(!pthread_create(&thread, NULL, format_lines, &half));
	format_lines(&half);
	for (long i = 0; i < rounds / 4; i++) {
		void *key = make_key();

		free(make_value());
		free(key);
	}
	for (int i = 0; i < 10; i++)
		read_file();
	hold_request();
	lose_block();
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? atol(argv[1]) : 0;

	if (rounds) {
		work(rounds);
		return 0;
	}
	while (scanf("%ld", &rounds) == 1) {
		if (rounds)
			work(rounds);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
