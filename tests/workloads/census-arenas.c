// SPDX-License-Identifier: GPL-2.0
/*
 * census-arenas THREADS BLOCKS [WORD...] fills and turns over a heap in each thread. Then it prints
 *
 *   allocated=A blocks=B bytes=S pid=P
 *
 * and waits. A is the allocator's own total: uordblks + hblkhd, or jemalloc's stats.allocated. The
 * program holds B blocks, whose usable sizes add up to S; libc has a few more of its own. On each
 * line of input it frees all that it holds, and prints the totals again. It loses no block.
 *
 *   wall       maps a page above the break, so that glibc's main heap is not contiguous
 *   sbrk       moves the break itself, twice
 *   remap      resizes aligned, mmapped blocks with realloc()
 *   heaps      has a thread take so much that its arena needs several heaps
 *   ended      runs some threads to their end first
 *   lookalike  holds blocks that look like tcaches, also in thread-local variables
 *   decoy      maps memory that looks like mmapped chunks, and like the descriptors of threads
 *   trim       calls malloc_trim() before each report
 *   fork       goes on in a child, which inherits the tcaches of threads that it does not have
 *   respawn    has that child start new threads on the stacks of those
 *   busy       has the other threads go on replacing their blocks for ever
 */
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

#define MAX_THREADS 64
#define MAX_EXTRAS 4096
#define MEGABYTE ((size_t)1 << 20)

extern int mallctl(const char *name, void *old, size_t *old_size, void *value, size_t size)
	__attribute__((weak));

static char **words;
static long thread_count, block_count;
static pthread_barrier_t filled;
static void **tables[MAX_THREADS];
static void *extras[MAX_EXTRAS];
static int extra_count;
static __thread void *volatile lookalikes[6];

static bool wants(const char *word)
{
	for (char **given = words; *given; given++) {
		if (!strcmp(*given, word))
			return true;
	}
	return false;
}

static uint32_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005 + 1442695040888963407;
	return *seed >> 33;
}

static void *hold(void *block)
{
	check(block);
	return extras[__sync_fetch_and_add(&extra_count, 1)] = block;
}

static void replace(void **slot, uint64_t *seed)
{
	size_t limit = next_random(seed) % 16 ? 200 : 4000;
	size_t size = 1 + next_random(seed) % limit;
	void *old = *slot;

	*slot = next_random(seed) % 64 ? malloc(size) : memalign(64, size);
	memset(*slot, 'x', size);
	free(old);
}

/* There is an empty and a full one of each layout. The full one lists a block that is in use. */
static void make_lookalikes(void)
{
	static const size_t counts_sizes[] = { 64, 128, 152 }, sizes[] = { 576, 640, 760 };

	for (int i = 0; i < 6; i++) {
		uint16_t *counts = lookalikes[i] = hold(calloc(1, sizes[i / 2]));

		for (int bin = 0; i >= 4 && bin < 76; bin++)
			counts[bin] = 16;
		if (i % 2) {
			counts[0] = i >= 4 ? 15 : 1;
			((void **)counts)[counts_sizes[i / 2] / sizeof(void *)] =
				hold(calloc(1, 24));
		}
	}
}

static void take_from_break(void)
{
	void *memory = sbrk(100003);

	check(memory != (void *)-1 || wants("wall"));
	if (memory != (void *)-1)
		memset(memory, 'y', 50000);
}

static void fill(long number)
{
	void **table = tables[number] = hold(calloc(block_count, sizeof(*table)));
	uint64_t seed = number + 1;

	for (long i = 0; i < 3 * block_count; i++) {
		replace(&table[i < block_count ? i : next_random(&seed) % block_count], &seed);
		if (!number && wants("sbrk") && (i == block_count / 4 || i == block_count / 2))
			take_from_break();
	}
	for (int i = 0; number == 1 && wants("heaps") && i < 1500; i++)
		hold(malloc(100000));
	if (wants("lookalike"))
		make_lookalikes();
	/* This leaves chunks in the tcache, the fastbins and the bins. */
	for (long i = 0; i < block_count; i += 5) {
		free(table[i]);
		table[i] = NULL;
	}
}

static void *work(void *argument)
{
	long number = (long)argument;
	uint64_t seed = number;

	fill(number);
	pthread_barrier_wait(&filled);
	while (wants("busy"))
		replace(&tables[number][next_random(&seed) % block_count], &seed);
	for (;;)
		pause();
}

static void *end_soon(void *argument)
{
	for (size_t size = 8; size < 1000; size += 8)
		free(keep(malloc(size)));
	return argument;
}

static void run_short_threads(void)
{
	pthread_t threads[4];

	for (int i = 0; i < 4; i++)
		check(!pthread_create(&threads[i], NULL, end_soon, NULL));
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void make_large_blocks(void)
{
	static const size_t alignments[] = { 16, 32, 256, 4096, 65536, 2 * MEGABYTE };

	for (int i = 0; i < 6; i++) {
		void *block = memset(memalign(alignments[i], MEGABYTE), i % 2, MEGABYTE);

		if (wants("remap"))
			block = realloc(block, i == 2 ? MEGABYTE / 2 : 9 * MEGABYTE);
		hold(block);
	}
	hold(calloc(1, 40 * MEGABYTE));
}

/* It is a pool of linked objects of 512 bytes, and two of its pages start like mmapped chunks. */
static void make_decoy(void)
{
	size_t count = 12 * MEGABYTE / sizeof(size_t);
	size_t *pool = mmap(NULL, 12 * MEGABYTE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check(pool != MAP_FAILED);
	for (size_t i = 64; i < count; i += 64)
		pool[i] = (size_t)&pool[i - 64];
	for (size_t i = 0; i < count; i += count / 2) {
		pool[i] = 0;
		pool[i + 1] = 0x10002;
	}
}

static size_t allocated(void)
{
	size_t value = 1, size = sizeof(value);

	if (mallctl) {
		check(!mallctl("epoch", NULL, NULL, &value, size));
		check(!mallctl("stats.allocated", &value, &size, NULL, 0));
		return value;
	}
#if __GLIBC_PREREQ(2, 33)
	struct mallinfo2 info = mallinfo2();
#else
	struct mallinfo info = mallinfo();
#endif
	return (size_t)info.uordblks + (size_t)info.hblkhd;
}

static void visit_blocks(void (*visit)(void **slot))
{
	for (long number = 0; number < thread_count && !wants("busy"); number++) {
		for (long i = 0; tables[number] && i < block_count; i++)
			visit(&tables[number][i]);
	}
	for (int i = 0; i < extra_count; i++)
		visit(&extras[i]);
}

static size_t held_blocks, held_bytes;

static void count_block(void **slot)
{
	held_blocks += *slot != NULL;
	held_bytes += malloc_usable_size(*slot);
}

static void free_block(void **slot)
{
	free(*slot);
	*slot = NULL;
}

/* It uses no stream, which would allocate a buffer. */
static void report(void)
{
	char line[128];
	int length;

	if (wants("trim"))
		malloc_trim(0);
	held_blocks = held_bytes = 0;
	visit_blocks(count_block);
	length = snprintf(line, sizeof(line), "allocated=%zu blocks=%zu bytes=%zu pid=%d\n",
			  allocated(), held_blocks, held_bytes, getpid());
	check(write(STDOUT_FILENO, line, length) == length);
}

static void go_on_in_child(void)
{
	if (fork()) {
		wait(NULL);
		_exit(0);
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (wants("respawn"))
		run_short_threads();
}

int main(int argc, char **argv)
{
	pthread_t thread;
	char order;

	check(argc >= 3);
	thread_count = atol(argv[1]);
	block_count = atol(argv[2]);
	words = argv + 3;
	check(thread_count >= 1 && thread_count <= MAX_THREADS);
	if (wants("wall")) {
		uintptr_t wall = ((uintptr_t)sbrk(0) + MEGABYTE) & -(uintptr_t)getpagesize();

		check(mmap((void *)wall, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
		      (void *)wall);
	}
	make_large_blocks();
	if (wants("decoy"))
		make_decoy();
	if (wants("ended"))
		run_short_threads();
	pthread_barrier_init(&filled, NULL, thread_count);
	for (long i = 1; i < thread_count; i++)
		check(!pthread_create(&thread, NULL, work, (void *)i));
	fill(0);
	pthread_barrier_wait(&filled);
	if (wants("fork"))
		go_on_in_child();
	report();
	while (read(STDIN_FILENO, &order, 1) == 1) {
		if (order != '\n')
			continue;
		visit_blocks(free_block);
		memset(tables, 0, sizeof(tables));
		report();
	}
	for (;;)
		pause();
}
