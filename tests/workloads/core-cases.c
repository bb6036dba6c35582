// SPDX-License-Identifier: GPL-2.0
/*
 * core-cases [CASE]: a process to take a core of. It prints "ready", and then waits.
 *
 * The global `kept` holds 2,000 blocks of 200 bytes, and 500 of 120 bytes are lost. A second thread
 * holds 300 of 72 bytes from its stack. 8 MB are mapped and touched once, and 4 MB are reserved.
 *
 * "dontdump" has 400 more blocks, which only a mapping with MADV_DONTDUMP points to. "file PATH"
 * maps that file privately, and writes to one page of it. "many" makes 66,000 more mappings.
 * "number" sets the global `limit` to a round number that is an address within a block of `kept`,
 * and leaves a block of 5,000 bytes whose only pointer, in `aligned`, is a round number too.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MB (1UL << 20)
#define ROUND (1UL << 16)

void *volatile kept, *volatile hidden;
void *volatile aligned;
volatile unsigned long limit;
static pthread_barrier_t built;

static __attribute__((noinline)) void *make_list(int count, size_t size)
{
	void *head = NULL;

	while (count--) {
		void **block = malloc(size);

		memset(block, 'x', size);
		*block = head;
		head = block;
	}
	return head;
}

static __attribute__((noinline)) void lose(int count, size_t size)
{
	while (count--) {
		void *volatile block = malloc(size);

		memset(block, 'y', size);
		block = NULL;
	}
}

static void *hold(void *unused)
{
	void *volatile list = make_list(300, 72);

	pthread_barrier_wait(&built);
	while (list)
		pause();
	return unused;
}

static void *map(size_t size, int protection, int fd)
{
	void *start =
		mmap(NULL, size, protection, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

	if (start == MAP_FAILED)
		exit(1);
	madvise(start, size, MADV_NOHUGEPAGE);
	return start;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	char order;

	lose(500, 120);
	kept = make_list(2000, 200);
	*(volatile char *)map(8 * MB, PROT_READ | PROT_WRITE, -1) = 1;
	map(4 * MB, PROT_NONE, -1);
	if (argc > 1 && !strcmp(argv[1], "dontdump")) {
		void **slots = hidden = map(MB, PROT_READ | PROT_WRITE, -1);

		madvise(slots, MB, MADV_DONTDUMP);
		for (int i = 0; i < 400; i++)
			slots[i] = make_list(1, 56);
	} else if (argc > 2 && !strcmp(argv[1], "file")) {
		int fd = open(argv[2], O_RDONLY);

		*(volatile char *)map((size_t)lseek(fd, 0, SEEK_END), PROT_READ | PROT_WRITE, fd) =
			1;
	} else if (argc > 1 && !strcmp(argv[1], "number")) {
		limit = ((unsigned long)kept - 100000) & -ROUND;
		if (!(((unsigned long)kept - limit) %
		      (unsigned long)((char *)kept - *(char **)kept)))
			limit -= ROUND;
		aligned = aligned_alloc(ROUND, 5000);
	} else if (argc > 1 && !strcmp(argv[1], "many")) {
		for (int i = 0; i < 66000; i++)
			map(1, i % 2 ? PROT_READ : PROT_NONE, -1);
	}
	pthread_barrier_init(&built, NULL, 2);
	pthread_create(&thread, NULL, hold, NULL);
	pthread_barrier_wait(&built);
	/* stdio would allocate after the test has been told to look. */
	return write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &order, 1) < 0;
}
