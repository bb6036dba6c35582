// SPDX-License-Identifier: GPL-2.0
/*
 * Fills a cache, says "full", and then keeps replacing its entries until it is killed.
 *
 *   warm-heap [WORD...]
 *
 * fifo     replaces them in order, and not at random
 * resize   replaces them with realloc()
 * leak     also grows a list, with blocks of the same size as the cache's
 * release  frees older blocks of another size, in place of replacing any
 * mapping  also touches more and more of a mapping of its own
 * thread   does all this in a second thread, so that the cache moves to another arena
 * pause    stops all work after two seconds, and exits two seconds later
 */
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "site.h"

#define SLOTS 30000
#define ENTRY 1000
#define OTHER_ENTRY 1600
#define REPLACED_IN_TURN 8
#define TURN_MICROSECONDS 4000
#define MAPPING (1L << 30)
#define MAPPED_IN_TURN 32768

static void *slots[SLOTS];
void **list;

static bool has_word(char **words, const char *word)
{
	while (*words && strcmp(*words, word) != 0)
		words++;
	return *words;
}

static double seconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static SITE void replace(size_t slot, size_t size)
{
	void *entry = size ? memset(keep(malloc(size)), 1, size) : NULL;

	free(slots[slot]);
	slots[slot] = entry;
}

static SITE void resize(size_t slot)
{
	slots[slot] = realloc(slots[slot], ENTRY - 1);
}

static SITE void grow_list(void)
{
	void **entry = memset(keep(malloc(ENTRY)), 1, ENTRY);

	*entry = list;
	list = entry;
}

static void *serve(void *words)
{
	char **argv = words;
	char *mapping = mmap(NULL, MAPPING, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	bool releases = has_word(argv, "release");
	bool in_order = releases || has_word(argv, "fifo");
	size_t next = 0, mapped = 0;
	unsigned int seed = 1;
	double start;

	check(mapping != MAP_FAILED);
	/* No mapping of ours may begin where an arena of glibc's would. */
	check(!munmap(mapping, 4096) && !madvise(mapping += 4096, MAPPING - 4096, MADV_NOHUGEPAGE));
	check(write(STDOUT_FILENO, "full\n", 5) == 5);
	for (start = seconds(); !has_word(argv, "pause") || seconds() < start + 2;
	     usleep(TURN_MICROSECONDS)) {
		for (int i = 0; i < REPLACED_IN_TURN; i++) {
			size_t slot = (in_order ? next++ : (size_t)rand_r(&seed)) % SLOTS;

			if (has_word(argv, "resize"))
				resize(slot);
			else
				replace(slot, releases ? 0 : ENTRY);
		}
		if (has_word(argv, "leak"))
			grow_list();
		if (has_word(argv, "mapping") && mapped + MAPPED_IN_TURN < MAPPING / 2) {
			memset(mapping + mapped, 1, MAPPED_IN_TURN);
			mapped += MAPPED_IN_TURN;
		}
	}
	sleep(2);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	(void)argc;
	for (size_t i = 0; i < SLOTS; i++)
		replace(i, has_word(argv, "release") ? OTHER_ENTRY : ENTRY);
	if (has_word(argv, "thread"))
		check(!pthread_create(&thread, NULL, serve, argv) && !pthread_join(thread, NULL));
	else
		serve(argv);
	return 0;
}
