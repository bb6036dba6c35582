// SPDX-License-Identifier: GPL-2.0
/*
 * Heaps whose lost blocks are known. Those come from functions named lose_*, and no others do.
 *
 *   scan-cases CASE [NUMBER]
 *   scan-cases wait CASE [NUMBER]    answers each line of stdin with its pid, and runs the case
 *                                    after the second
 */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "site.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define THREADS 4

struct node {
	struct node *next;
	char payload[56];
};

static long number;
static void *volatile held[2000];

static void answer(void)
{
	char byte = 0;

	while (byte != '\n') {
		if (read(STDIN_FILENO, &byte, 1) != 1)
			exit(0);
	}
	check(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0);
}

static void *zeroed(size_t size)
{
	return keep(calloc(1, size));
}

static void start_threads(void *(*run)(void *), int count)
{
	pthread_t thread;

	while (count--)
		check(!pthread_create(&thread, NULL, run, NULL));
}

/* So that no copy of a pointer is left where later frames have holes. */
static SITE void scrub(void)
{
	char room[16384];

	explicit_bzero(room, sizeof(room));
}

static SITE void *hold_block(size_t size)
{
	return keep(zeroed(size));
}

static SITE void lose_block(size_t size)
{
	keep(zeroed(size));
}

static void one(void)
{
	lose_block(48);
}

static void none(void)
{
	held[0] = hold_block(48);
}

/* Among blocks that are kept, and others that come and go. */
static void thousand(void)
{
	for (size_t i = 0; i < 1000; i++) {
		held[i] = hold_block(16 + i % 200);
		lose_block(number ? (size_t)number : 16 + i * 7 % 200);
		free(held[1000 + i % 50]);
		held[1000 + i % 50] = hold_block(16 + i * 13 % 500);
	}
}

static SITE void lose_list(void)
{
	struct node *head = NULL;

	for (int i = 0; i < 10; i++) {
		struct node *node = zeroed(sizeof(*node));

		node->next = head;
		head = keep(node);
	}
}

static SITE void lose_ring(void)
{
	struct node *first = zeroed(sizeof(*first));

	first->next = zeroed(sizeof(*first));
	first->next->next = first;
	keep(first);
}

/* The freed array still has every pointer in it. */
static SITE void lose_elements(void)
{
	void **array = zeroed(300 * sizeof(*array));

	for (int i = 0; i < 300; i++)
		array[i] = zeroed(40);
	free(keep(array));
}

/* One stack, two fates. */
static SITE void lose_every_other(void)
{
	for (int i = 0; i < 100; i++)
		held[i / 2] = zeroed(100);
}

static SITE void **lose_table(void)
{
	return keep(zeroed(100 * sizeof(void *)));
}

static void table(void)
{
	void **items = lose_table();

	for (int i = 0; i < 100; i++)
		items[i] = hold_block(40);
}

static void shapes(void)
{
	lose_list();
	lose_ring();
	lose_every_other();
	lose_elements();
	/* glibc's pointer to the top of its heap points into this one. */
	lose_block(20008);
	scrub();
}

static void *lose_and_idle(void *unused)
{
	static _Atomic int done;

	(void)unused;
	lose_block(24);
	scrub();
	if (++done == THREADS)
		held[0] = &done;
	for (;;)
		pause();
}

static void threads(void)
{
	start_threads(lose_and_idle, THREADS);
	while (!held[0])
		usleep(1000);
}

/* The kernel joins the thread's heap with a mapping below it that has the same flags. */
static void *lose_beside_mapping(void *flags)
{
	char *block = hold_block(16), *heap = block - (uintptr_t)block % (64 << 20);
	size_t page = (size_t)getpagesize();
	void **below =
		mmap(heap - page, page, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE | *(int *)flags, -1, 0);

	if (below == MAP_FAILED)
		held[1] = block;
	else
		*below = block;
	lose_block(24);
	return NULL;
}

static void adjoining(void)
{
	static int flags;
	pthread_t thread;

	flags = number ? MAP_NORESERVE : 0;
	check(!pthread_create(&thread, NULL, lose_beside_mapping, &flags));
	check(!pthread_join(thread, NULL));
}

static void *lose_number(void *unused)
{
	lose_block((size_t)number);
	return unused;
}

/* Each is the first of its size, so the allocator's records point to it. */
static void first(void)
{
	pthread_t thread;

	lose_number(NULL);
	check(!pthread_create(&thread, NULL, lose_number, NULL));
	check(!pthread_join(thread, NULL));
}

/* The room before each aligned block is a free chunk, whose header is in the last lost word. */
static void aligning(void)
{
	for (int i = 0; i < 20; i++) {
		lose_block(16392);
		held[i] = memalign(8192, 16384);
	}
}

/* A block is freed, its memory comes back as a mapping, and that holds the only pointers. */
static void remapped(void)
{
	size_t size = 1 << 20;
	char *block = zeroed(size);
	void *place = block - (uintptr_t)block % (size_t)getpagesize(), **mapping;

	held[0] = hold_block(size);
	free(block);
	mapping = mmap(place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	check(mapping == place);
	for (size_t i = 0; i < size / sizeof(*mapping); i += 256)
		mapping[i] = hold_block(32);
}

static _Atomic long rounds;

/* The only pointers to its blocks are in an array that is always on the move. */
static void *resize_for_ever(void *unused)
{
	void **array = zeroed(1 << 17);

	(void)unused;
	for (int i = 0; i < 50; i++)
		array[i] = hold_block(32);
	for (size_t i = 0;; i++, rounds++) {
		void *obstacle;

		array = realloc(array, 400 + i % 7 * 20000);
		obstacle = hold_block(1 + i % 5 * 20000);
		array = realloc(array, 120000);
		free(obstacle);
	}
}

static void resizing(void)
{
	start_threads(resize_for_ever, THREADS);
	while (rounds < 100)
		usleep(1000);
}

static int ends[2];

/* Its pointers spend most of their time in a pipe. */
static void *relay(void *unused)
{
	(void)unused;
	for (;;) {
		void *volatile block = hold_block(64);

		check(write(ends[1], (void *)&block, sizeof(block)) == sizeof(block));
		block = NULL;
		usleep(2000);
		check(read(ends[0], (void *)&block, sizeof(block)) == sizeof(block));
		free(block);
	}
}

static void piping(void)
{
	check(!pipe(ends));
	start_threads(relay, 1);
}

static void *do_little(void *unused)
{
	free(hold_block(32));
	return unused;
}

static void *spawn_for_ever(void *unused)
{
	pthread_t thread;

	(void)unused;
	for (;;)
		check(!pthread_create(&thread, NULL, do_little, NULL) &&
		      !pthread_join(thread, NULL));
}

static void spawning(void)
{
	start_threads(spawn_for_ever, 2);
}

static _Atomic long received;

static void count_signal(int signal)
{
	(void)signal;
	received++;
}

/* Real-time signals are queued, so each must arrive, and before the call returns. */
static void *signal_for_ever(void *unused)
{
	(void)unused;
	for (long sent = 1;; sent++)
		check(!pthread_kill(pthread_self(), SIGRTMIN) && received == sent);
}

static void *poll_for_ever(void *unused)
{
	struct epoll_event event;

	(void)unused;
	epoll_wait(epoll_create1(0), &event, 1, -1);
	abort();
}

static void touchy(void)
{
	none();
	signal(SIGRTMIN, count_signal);
	start_threads(signal_for_ever, 1);
#ifdef __x86_64__
	start_threads(poll_for_ever, 1);
#endif
}

static void *outlive(void *unused)
{
	(void)unused;
	held[0] = hold_block(32);
	lose_block(48);
	scrub();
	usleep(20000);
	exit(0);
}

static void headless(void)
{
	start_threads(outlive, 1);
	pthread_exit(NULL);
}

static void *exec_one(void *unused)
{
	execl("/proc/self/exe", "scan-cases", "one", NULL);
	return unused;
}

static void execing(void)
{
	lose_block(1000);
	threads();
	start_threads(exec_one, 1);
	for (;;)
		pause();
}

static void *idle(void *unused)
{
	(void)unused;
	for (;;)
		pause();
}

static void *exec_again(void *unused)
{
	char left[24];

	snprintf(left, sizeof(left), "%ld", number - 1);
	usleep(number % 10 * 300);
	execl("/proc/self/exe", "scan-cases", "restless", left, NULL);
	return unused;
}

/* Runs itself NUMBER times over, from the last of many threads. */
static void restless(void)
{
	none();
	if (!number)
		return;
	start_threads(idle, 30);
	start_threads(exec_again, 1);
	idle(NULL);
}

static void forking(void)
{
	none();
	for (int i = 0; i < 3; i++) {
		if (!fork()) {
			lose_block(48);
			scrub();
			(i == 0 ? exit : i == 1 ? _exit : quick_exit)(0);
		}
		check(wait(NULL) > 0);
	}
	if (!vfork()) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
		_exit(0);
	check(wait(NULL) > 0);
	lose_block(48);
}

static SITE void switch_from_below(ucontext_t *coroutine)
{
	void *volatile mine[100] = { hold_block(32) };
	static ucontext_t suspended;

	scrub();
	swapcontext(&suspended, coroutine);
	free(mine[0]);
}

static void leave(void)
{
	_exit(0);
}

/* The coroutine's stack lies above the frame that has the pointer. */
static void coroutine(void)
{
	char stack[1 << 16];
	ucontext_t context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&context, leave, 0);
	switch_from_below(&context);
}

/* It stays until the orphan that it leaves has ended. */
static void orphan(void)
{
	char byte;

	check(!pipe(ends));
	if (!fork()) {
		pid_t parent = getpid();

		if (fork())
			_exit(0);
		while (getppid() == parent)
			usleep(1000);
		one();
		scrub();
		exit(0);
	}
	close(ends[1]);
	check(read(ends[0], &byte, 1) == 0);
}

static void debugged(void)
{
	if (fork()) {
		check(wait(NULL) > 0);
		return;
	}
	check(!ptrace(PTRACE_TRACEME, 0, 0, 0));
	one();
}

/* By signal NUMBER. */
static void killed(void)
{
	one();
	scrub();
	raise((int)number);
}

static void secretive(void)
{
	one();
	prctl(PR_SET_DUMPABLE, 0);
}

/* NUMBER megabytes, in blocks of 4 KB. */
static void big(void)
{
	for (long i = 0; i < number * 256; i++) {
		struct node *node = memset(hold_block(4080), 'x', 4080);

		node->next = held[0];
		held[0] = node;
	}
}

/* The same, and after two more orders a thousand blocks at the far end of that list. */
static void appending(void)
{
	struct node *last;

	big();
	answer();
	answer();
	for (last = held[0]; last->next;)
		last = last->next;
	for (int i = 0; i < 1000; i++)
		last = last->next = memset(hold_block(4080), 0, 4080);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Prints the length in nanoseconds of each stop. A stop makes a timed epoll_wait() fail. */
static void *time_stops(void *unused)
{
	int set = epoll_create1(0);
	struct epoll_event event;

	(void)unused;
	for (;;) {
		uint64_t before = now();

		if (epoll_wait(set, &event, 1, 1) < 0 && errno == EINTR)
			dprintf(STDOUT_FILENO, "%lu\n", (unsigned long)(now() - before));
	}
}

static void timed(void)
{
	big();
	start_threads(time_stops, 1);
}

#define CASE(name)          \
	{                   \
#name, name \
	}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(one),	 CASE(none),	 CASE(thousand),  CASE(shapes),	  CASE(threads),
	CASE(remapped),	 CASE(resizing), CASE(piping),	  CASE(spawning), CASE(touchy),
	CASE(headless),	 CASE(execing),	 CASE(forking),	  CASE(killed),	  CASE(secretive),
	CASE(big),	 CASE(timed),	 CASE(restless),  CASE(debugged), CASE(coroutine),
	CASE(orphan),	 CASE(table),	 CASE(adjoining), CASE(aligning), CASE(first),
	CASE(appending),
};

int main(int argc, char **argv)
{
	int waits = argc > 1 && !strcmp(argv[1], "wait");
	size_t i = 0;

	check(argc > 1 + waits);
	number = argc > 2 + waits ? atol(argv[2 + waits]) : 0;
	while (strcmp(cases[i].name, argv[1 + waits]) != 0)
		check(++i < ARRAY_SIZE(cases));
	if (waits) {
		answer();
		answer();
	}
	cases[i].run();
	if (!waits)
		return 0;
	for (;;)
		answer();
}
