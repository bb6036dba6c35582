/*
 * census-cases CASE [NUMBER]: a heap whose holders and lost blocks are known. It answers "ready".
 * Each block starts with the address of a global, which a census takes for its label.
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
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

static __attribute__((noipa)) void clear_stack(void)
{
	volatile char room[16384];

	for (size_t i = 0; i < sizeof(room); i++)
		room[i] = 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*make)(void);
	} cases[] = {
		{ "hidden", hidden }, { "lose", lose },	  { "roots", roots },
		{ "busy", busy },     { "large", large }, { "large-and-lose", large_and_lose }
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
