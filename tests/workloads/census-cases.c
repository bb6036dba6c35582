// SPDX-License-Identifier: GPL-2.0
/*
 * census-cases CASE [NUMBER]: a heap whose holders and lost blocks are known. It answers "ready",
 * after the pid of its child if it forks. Each block starts with the address of a global, which a
 * census takes for its label.
 */
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT 100
#define THREADS 4
#define SLOTS 1000

struct node {
	const int *kind;
	struct node *next, *other;
};

int kept_kind, lost_kind, child_kind, cycle_kind, stack_kind, local_kind, mapped_kind, huge_kind;

struct __attribute__((packed)) {
	char odd;
	void *pointers[COUNT];
} unaligned;
uintptr_t tagged[COUNT];
char *interior[COUNT];
void *last_members;
struct node **mapped_table, **table, *untouched;
struct {
	long padding;
	struct node *users, *jobs;
} server;
static __thread struct node *volatile local;
static long number;

static __attribute__((noipa)) struct node *make(const int *kind, struct node *next, size_t size)
{
	struct node *node = calloc(1, size);

	*node = (struct node){ kind, next };
	return node;
}

static struct node *make_list(const int *kind, long length)
{
	struct node *list = NULL;

	while (length--)
		list = make(kind, list, sizeof(*list));
	return list;
}

/* Every block is reachable, and none by a plain pointer to its start. */
static void hidden(void)
{
	int set = epoll_create1(0);

	for (int i = 0; i < COUNT; i++) {
		struct node *node = make(&kept_kind, NULL, sizeof(*node));
		struct epoll_event event = { EPOLLIN, { make(&kept_kind, NULL, 40) } };

		node->other = last_members;
		last_members = &node->other;
		unaligned.pointers[i] = make(&kept_kind, NULL, 40);
		tagged[i] = (uintptr_t)make(&kept_kind, NULL, 40) | UINT64_C(0xbeef) << 48 | 3;
		interior[i] = (char *)make(&kept_kind, NULL, 200) + 101;
		epoll_ctl(set, EPOLL_CTL_ADD, epoll_create1(0), &event);
	}
}

/* It loses 100 blocks with two children each, and a ring of 50. */
static void lose(void)
{
	struct node *ring = make_list(&cycle_kind, COUNT / 2), *last = ring;

	while (last->next)
		last = last->next;
	last->next = ring;
	for (int i = 0; i < COUNT; i++)
		make(&lost_kind, make_list(&child_kind, 2), 1000);
}

static void *hold_in_thread(void *barrier)
{
	struct node *volatile list = make_list(&stack_kind, 300);

	local = make_list(&local_kind, 400);
	pthread_barrier_wait(barrier);
	while (list)
		pause();
	return NULL;
}

static void roots(void)
{
	static pthread_barrier_t barrier;
	pthread_t thread;

	server.users = make_list(&kept_kind, 100);
	server.jobs = make_list(&kept_kind, 200);
	mapped_table = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < 500; i++)
		mapped_table[i] = make_list(&mapped_kind, 1);
	untouched = make(&huge_kind, NULL, 1 << 30);
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, hold_in_thread, &barrier);
	pthread_barrier_wait(&barrier);
}

static void *churn(void *slots)
{
	struct node **mine = slots;

	for (unsigned int seed = (unsigned int)(uintptr_t)slots;;) {
		struct node **slot = &mine[rand_r(&seed) % SLOTS], *old = *slot;

		*slot = make(&kept_kind, make_list(&child_kind, 1), 24 + rand_r(&seed) % 3000);
		if (old)
			free(old->next);
		free(old);
	}
	return NULL;
}

/* Its threads are nearly always inside the allocator. */
static void busy(void)
{
	pthread_t thread;

	table = calloc((size_t)THREADS * SLOTS, sizeof(*table));
	for (long i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, churn, table + i * SLOTS);
}

/* A hash table of about NUMBER MB. Its entries have a value each, and 256 bytes on average. */
static void large(void)
{
	size_t entries = (size_t)number * 2048, buckets = entries;
	unsigned int seed = 1;

	table = calloc(buckets, sizeof(*table));
	for (size_t i = 0; i < entries; i++) {
		struct node **bucket = &table[(size_t)rand_r(&seed) % buckets];
		size_t size = 24 + rand_r(&seed) % 832;

		*bucket = make(&kept_kind, *bucket, 40);
		(*bucket)->other = memset(malloc(size), 'v', size);
	}
}

static void large_and_lose(void)
{
	large();
	lose();
}

/* Only the child returns. A fork copies no page table of a shared mapping. */
static void fork_and_wait(void)
{
	if (fork())
		exit(wait(NULL) < 0);
	dprintf(STDOUT_FILENO, "%d\n", getpid());
}

static void *hold_and_cache(void *barrier)
{
	for (size_t size = 8; size < 4000; size += 8)
		free(make(&kept_kind, NULL, sizeof(struct node) + size));
	return hold_in_thread(barrier);
}

/* The child of a fork has the blocks and the caches of a thread that it lacks. */
static void threaded_fork(void)
{
	static pthread_barrier_t barrier;
	pthread_t thread;

	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&thread, NULL, hold_and_cache, &barrier);
	pthread_barrier_wait(&barrier);
	fork_and_wait();
}

static void shared_fork(void)
{
	struct node **shared =
		mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < COUNT; i++)
		shared[i * 1000] = make_list(&kept_kind, 1);
	lose();
	fork_and_wait();
}

/* Each block is held by a pointer to its end, as an empty array of C++ is. */
static void ends(void)
{
	for (int i = 0; i < COUNT; i++) {
		char *block = calloc(1, number);

		interior[i] = block + number;
	}
}

/* The terminator of each text overwrites the low byte of an old pointer into a long list. */
static void texts_over_pointers(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		size_t length = (i + 1) * sizeof(void *);
		char **old = calloc(i + 2, sizeof(*old));

		server.users = make(&kept_kind, server.users, 1000);
		old[i + 1] = (char *)server.users + 500;
		interior[i] = memset(old, 't', length);
		interior[i][length] = '\0';
	}
}

static void signal_stack(void)
{
	sigaltstack(&(stack_t){ make(&kept_kind, NULL, 1 << 16), .ss_size = 1 << 16 }, NULL);
}

/* Only the kernel has the pointers, in requests that wait for a pipe. */
static void requests(void)
{
	aio_context_t context = 0;
	int pipe_ends[2];

	if (pipe(pipe_ends) || syscall(SYS_io_setup, COUNT, &context))
		abort();
	for (int i = 0; i < COUNT; i++) {
		struct iocb request = { (uintptr_t)make_list(&kept_kind, 1),
					.aio_lio_opcode = IOCB_CMD_POLL,
					.aio_fildes = (uint32_t)pipe_ends[0], .aio_buf = POLLIN };

		syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request });
	}
}

/* Some pages of a mapping start like mmapped chunks, with sizes among those of the real ones. */
static void false_headers(void)
{
	static const size_t real[] = { 300, 500, 700 }, decoys[] = { 64, 320, 640 };
	size_t *pages =
		mmap(NULL, 4 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < 3; i++) {
		interior[i] = malloc(real[i] << 10);
		pages[(i << 20) / sizeof(*pages) + 1] = decoys[i] << 10 | 2;
	}
}

/* It reads 64 MB that it never writes to. */
static void zeros(void)
{
	volatile char *pages =
		mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	pages[0] = 1;
	for (size_t i = 0; i < 64 << 20; i += 4096)
		number += pages[i];
}

static __attribute__((noipa)) void clear_stack(void)
{
	volatile char room[16384];

	for (size_t i = 0; i < sizeof(room); i++)
		room[i] = 0;
}

static volatile uintptr_t inverted;

static __attribute__((noipa)) void lose_list(void)
{
	inverted = ~(uintptr_t)make_list(&lost_kind, COUNT);
}

static __attribute__((noipa)) void fill_red_zone(void)
{
	volatile uintptr_t words[12];

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++)
		words[i] = ~inverted;
}

/*
 * The last thing that this does before it waits is to handle a list, and to leave the list in all
 * the registers that the call does not need. If the number is 1, it reads into the list's head.
 */
static void lose_and_wait(void)
{
	typedef void call_fn(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
	call_fn *volatile call = (call_fn *)(number ? (void (*)(void))read : (void (*)(void))pause);

	lose_list();
	dprintf(STDOUT_FILENO, "ready\n");
	clear_stack();
	fill_red_zone();
	call(number ? STDIN_FILENO : ~inverted, ~inverted, number ? 1 : ~inverted, ~inverted,
	     ~inverted, ~inverted);
}

#ifdef __x86_64__
/* Each register that select() must save has the only pointer to a block. */
static void wait_with_registers(void)
{
	register struct node *rbx __asm__("rbx") = make_list(&kept_kind, 1);
	register struct node *r12 __asm__("r12") = make_list(&kept_kind, 1);
	register struct node *r13 __asm__("r13") = make_list(&kept_kind, 1);
	register struct node *r14 __asm__("r14") = make_list(&kept_kind, 1);
	register struct node *r15 __asm__("r15") = make_list(&kept_kind, 1);

	__asm__ volatile("" : "+r"(rbx), "+r"(r12), "+r"(r13), "+r"(r14), "+r"(r15));
	dprintf(STDOUT_FILENO, "ready\n");
	clear_stack();
	select(0, NULL, NULL, NULL, NULL);
	__asm__ volatile("" : : "r"(rbx), "r"(r12), "r"(r13), "r"(r14), "r"(r15));
}
#endif

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*make)(void);
	} cases[] = {
		{ "hidden", hidden },
		{ "lose", lose },
		{ "roots", roots },
		{ "busy", busy },
		{ "large", large },
		{ "large-and-lose", large_and_lose },
		{ "threaded-fork", threaded_fork },
		{ "shared-fork", shared_fork },
		{ "ends", ends },
		{ "texts-over-pointers", texts_over_pointers },
		{ "signal-stack", signal_stack },
		{ "requests", requests },
		{ "false-headers", false_headers },
		{ "zeros", zeros },
		{ "lose-and-wait", lose_and_wait },
#ifdef __x86_64__
		{ "wait-with-registers", wait_with_registers },
#endif
	};
	char order[16];

	number = argc > 2 ? atol(argv[2]) : 0;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(cases[i].name, argv[1]))
			cases[i].make();
	}
	clear_stack();
	do
		dprintf(STDOUT_FILENO, "ready\n");
	while (read(STDIN_FILENO, order, sizeof(order)) > 0);
	return 0;
}
