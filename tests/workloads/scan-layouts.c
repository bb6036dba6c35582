// SPDX-License-Identifier: GPL-2.0
/*
 * Heaps that a scan gets wrong if it misreads an allocator, a thread's stack or an end pointer.
 * Lost blocks come from functions named lose_*, and no others do.
 *
 *   scan-layouts CASE [NUMBER]
 *   scan-layouts wait CASE [NUMBER]    answers each line of stdin with its pid, and runs the case
 *                                      after the second
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "site.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PAGE 4096
#define STACK_SIZE (256 << 10)
#define COUNT 50
#define MEGABYTE (1UL << 20)

/* jemalloc's, if it is there. */
int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size)
	__attribute__((weak));
void *mallocx(size_t size, int flags) __attribute__((weak));

static size_t number;
static int waits;
static void *volatile held[4 * COUNT];
static sem_t done;

static void answer(void)
{
	char byte = 0;

	while (byte != '\n') {
		if (read(STDIN_FILENO, &byte, 1) != 1)
			exit(0);
	}
	check(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0);
}

static void finish(void)
{
	while (waits)
		answer();
	exit(0);
}

static SITE void scrub(void)
{
	char room[16384];

	explicit_bzero(room, sizeof(room));
}

static SITE void *hold_block(size_t size)
{
	return keep(calloc(1, size));
}

static SITE void *lose_block(size_t size)
{
	return keep(calloc(1, size));
}

static void *map(size_t size, size_t alignment)
{
	char *start = mmap(NULL, size + alignment, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	check(start != MAP_FAILED);
	return start + (-(uintptr_t)start & (alignment - 1));
}

static pthread_t start(void *(*run)(void *), void *stack)
{
	pthread_attr_t attributes;
	pthread_t thread;

	check(!pthread_attr_init(&attributes));
	check(!stack || !pthread_attr_setstack(&attributes, stack, STACK_SIZE));
	check(!pthread_create(&thread, &attributes, run, NULL));
	return thread;
}

static void *stay(void)
{
	sem_post(&done);
	for (;;)
		pause();
	return NULL;
}

/* A thread cache still names each of them. */
static void cached(void)
{
	for (int i = 0; i < COUNT; i++)
		lose_block(number);
	/* This one takes the place of the last in the registers. */
	held[0] = hold_block(number);
	scrub();
}

/*
 * jemalloc may give a new thread its first block at a multiple of 4 GB. Any pointer whose low half
 * has been cleared then leads there, which is the matter of at_gigabytes() alone.
 */
static void hold_first_block(size_t size)
{
	held[1] = hold_block(size);
}

static void *lose_and_end(void *unused)
{
	hold_first_block(number);
	cached();
	return unused;
}

static void *lose_and_stay(void *unused)
{
	(void)unused;
	hold_first_block(number);
	cached();
	return stay();
}

static void cached_by_thread(void)
{
	start(lose_and_stay, NULL);
	sem_wait(&done);
}

static void cached_by_ended_thread(void)
{
	check(!pthread_join(start(lose_and_end, NULL), NULL));
}

static SITE void lose_aligned(void)
{
	keep(aligned_alloc((size_t)1 << 30, 100));
}

/* jemalloc's threads remember the first address of each gigabyte that they have looked up. */
static void at_gigabytes(void)
{
	for (int i = 0; i < 12; i++)
		lose_aligned();
	held[0] = hold_block(100);
	scrub();
}

static SITE void lose_through(unsigned int cache)
{
	memset(keep(mallocx(number, (int)(cache + 2) << 8)), 0, number);
}

static void cached_explicitly(void)
{
	unsigned int cache;

	check(!mallctl("tcache.create", &cache, &(size_t){ sizeof(cache) }, NULL, 0));
	for (int i = 0; i < COUNT; i++)
		lose_through(cache);
	scrub();
}

/* It has a context's pointer into itself and registers, and none of its floating-point state. */
static SITE void imitate_context(volatile ucontext_t *context, void *stack_pointer)
{
	explicit_bzero((void *)context, sizeof(*context));
#ifdef __x86_64__
	context->uc_mcontext.fpregs = (void *)&context->__fpregs_mem;
	context->uc_mcontext.gregs[REG_RSP] = (greg_t)stack_pointer;
	context->uc_mcontext.gregs[REG_RIP] = (greg_t)hold_block;
#else
	context->uc_mcontext.sp = (uintptr_t)stack_pointer;
#endif
}

/* The pointers stay far below the frames that follow. */
static SITE void lose_in_dead_frame(void)
{
	void *volatile frame[2048];

	for (int i = 0; i < COUNT; i++)
		frame[i] = lose_block(100);
	frame[COUNT] = hold_block(100);
	imitate_context((ucontext_t *)&frame[2 * COUNT], (void *)frame);
	held[0] = frame[COUNT];
}

static void *leave_frame_and_stay(void *unused)
{
	(void)unused;
	hold_first_block(100);
	lose_in_dead_frame();
	return stay();
}

static void *leave_frame_and_end(void *unused)
{
	hold_first_block(100);
	lose_in_dead_frame();
	return unused;
}

static void dead_frame(void)
{
	start(leave_frame_and_stay, NULL);
	sem_wait(&done);
}

static void ended_thread(void)
{
	check(!pthread_join(start(leave_frame_and_end, NULL), NULL));
}

/* One mapping has a guard, then data, and then a thread's stack. */
static void own_stack(void)
{
	char *area = map(2 * STACK_SIZE, 16 * PAGE);

	check(!mprotect(area, 16 * PAGE, PROT_NONE));
	*(void **)(area + 16 * PAGE) = hold_block(100);
	start(leave_frame_and_stay, area + STACK_SIZE);
	sem_wait(&done);
}

static void finish_in_handler(int signal)
{
	(void)signal;
	if (gettid() == getpid())
		finish();
	stay();
}

static SITE void be_interrupted(void)
{
	void *volatile frame[1024] = { hold_block(100) };

	scrub();
	raise(SIGUSR1);
	free(frame[0]);
}

static void *handle_in_own_frame(void *unused)
{
	char stack[STACK_SIZE / 4];
	struct sigaction action = { .sa_handler = finish_in_handler, .sa_flags = SA_ONSTACK };

	check(!sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL));
	check(!sigaction(SIGUSR1, &action, NULL));
	be_interrupted();
	return unused;
}

static void interrupted(void)
{
	start(handle_in_own_frame, NULL);
	sem_wait(&done);
	handle_in_own_frame(NULL);
}

static SITE void give_to_kernel(void *(*allocate)(size_t size))
{
	stack_t stack = { .ss_sp = allocate(STACK_SIZE / 4), .ss_size = STACK_SIZE / 4 };

	check(!sigaltstack(&stack, NULL));
}

static void *keep_signal_stack(void *unused)
{
	(void)unused;
	give_to_kernel(hold_block);
	scrub();
	return stay();
}

/* The kernel forgets a stack that is replaced. */
static void signal_stacks(void)
{
	start(keep_signal_stack, NULL);
	sem_wait(&done);
	give_to_kernel(lose_block);
	give_to_kernel(hold_block);
	scrub();
}

static void exit_on_signal_stack(void)
{
	struct sigaction action = { .sa_handler = finish_in_handler, .sa_flags = SA_ONSTACK };

	give_to_kernel(hold_block);
	check(!sigaction(SIGUSR1, &action, NULL));
	be_interrupted();
}

/* Headers with nothing after them, each of a size of its own. */
static void headers(void)
{
	static const size_t sizes[] = { 8, 16, 24, 48, 96, 144, 256 };
	void **table = held[0] = hold_block(1000);

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		char *end = (char *)hold_block(sizes[i]) + sizes[i];

		if (i % 2)
			table[i] = end;
		else
			held[1 + i] = end;
	}
	scrub();
}

/*
 * Code that ran before the trace may have freed some slots of this size, and still point to them.
 * mimalloc hands those out only after the rest of their page.
 */
static void take_used_slots(size_t size)
{
	for (int i = 2 * COUNT; i < 4 * COUNT; i++)
		held[i] = hold_block(size);
}

/* Each lost block ends where a live one, or a freed one that is still pointed to, begins. */
static void neighbours(void)
{
	take_used_slots(number);
	for (int i = 0; i < 2 * COUNT; i++) {
		lose_block(number);
		held[i] = hold_block(number);
	}
	for (int i = 0; i < COUNT; i++)
		free(held[i]);
	scrub();
}

/* The freed tables fill pages of their own, and still have every pointer in them. */
static void freed_tables(void)
{
	take_used_slots(100);
	for (int i = 0; i < COUNT; i++) {
		void **table = held[i] = hold_block(PAGE);

		table[100] = lose_block(100);
	}
	for (int i = 0; i < COUNT; i++)
		free(held[i]);
	held[0] = hold_block(100);
	scrub();
}

static void cursor(void)
{
	held[0] = (char *)lose_block(1024) + 1024;
	scrub();
}

/* Each of these writes what an allocator might, with the only pointer to a block in it. */
static void like_mimalloc_page(uint64_t *words)
{
	words[2] = 1 | 12 << 16 | 2024UL << 32;
	words[5] = 64;
	words[6] = (uintptr_t)hold_block(64);
}

static void like_jemalloc_cache(uint64_t *words, const char *last)
{
	memcpy(words, "zzzzzzzz", 8);
	words[1] = (uintptr_t)hold_block(64);
	memcpy(&words[2], last, 8);
}

static void like_jemalloc_base(uint64_t *words)
{
	words[0] = 2 * MEGABYTE;
	words[2] = 0xe80afff;
	words[3] = (uintptr_t)words + PAGE;
	words[4] = 2 * MEGABYTE - PAGE;
	words[9] = (uintptr_t)hold_block(64);
	words[10] = PAGE;
}

/* An arena's pointers to chunks lead to the last word of a block. */
static void like_glibc_heap(uint64_t *words)
{
	words[0] = (uintptr_t)words + 48;
	words[2] = words[3] = 16 * PAGE;
	words[8] = (uintptr_t)hold_block(40) + 32;
}

static void lookalikes(void)
{
	void **list = NULL;

	/* Some of these start a slice of mimalloc's, with the block that they point to behind. */
	for (int i = 0; i < 20000; i++) {
		void **entry = hold_block(64);

		like_mimalloc_page((uint64_t *)entry);
		entry[7] = list;
		list = entry;
		if (i % 100 == 0)
			held[1 + i / 200] = realloc(held[1 + i / 200], 16 + i % 200 / 5);
	}
	held[0] = list;
	like_jemalloc_cache(map(PAGE, PAGE), "zzzzzzzz");
	like_jemalloc_cache(map(PAGE, PAGE), "\xa7\xa7\xa7\xa7\xa7\xa7\xa7\xa7");
	like_glibc_heap(map(16 * PAGE, 64 * MEGABYTE));
	if (!mallctl)
		like_jemalloc_base(map(2 * MEGABYTE, 2 * MEGABYTE));
	check(!posix_memalign((void **)&held[3 * COUNT], 2 * MEGABYTE, 2 * MEGABYTE));
	like_jemalloc_base(memset(held[3 * COUNT], 0, PAGE));
	scrub();
}

/* Changes a flag in the first record of jemalloc's metadata, as a later release might. */
static void strange_jemalloc(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	uintptr_t from, to;
	char access[5];

	held[0] = hold_block(100);
	while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &from, &to, access) == 3) {
		for (from += -from % (2 * MEGABYTE); access[1] == 'w' && from < to;
		     from += 2 * MEGABYTE) {
			uint64_t *words = (uint64_t *)from;

			if (words[0] && words[3] + words[4] == from + words[0])
				words[2] ^= 1 << 15;
		}
	}
	fclose(maps);
}

extern char spare_code[];
__asm__(".pushsection .text; .balign 4096; spare_code: .skip 4096; .popsection");

static SITE void put_into_code(void *page, void *(*allocate)(size_t size))
{
	check(!mprotect(page, PAGE, PROT_READ | PROT_WRITE));
	*(void **)page = allocate(100);
	check(!mprotect(page, PAGE, PROT_READ | PROT_EXEC));
}

/* The bytes of an instruction in a file are a block's address. A JIT's code has a real pointer. */
static void in_code(void)
{
	put_into_code(spare_code, lose_block);
	put_into_code(map(PAGE, PAGE), hold_block);
	scrub();
}

/* Go programs end in this way. */
static void raw_exit(void)
{
	held[0] = hold_block(100);
#ifdef __x86_64__
	__asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0));
#else
	__asm__ volatile("mov x0, #0; mov x8, %0; svc #0" : : "i"(SYS_exit_group));
#endif
}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	{ "cached", cached },
	{ "cached-by-thread", cached_by_thread },
	{ "cached-by-ended-thread", cached_by_ended_thread },
	{ "cached-explicitly", cached_explicitly },
	{ "at-gigabytes", at_gigabytes },
	{ "in-code", in_code },
	{ "dead-frame", dead_frame },
	{ "ended-thread", ended_thread },
	{ "own-stack", own_stack },
	{ "interrupted", interrupted },
	{ "signal-stacks", signal_stacks },
	{ "exit-on-signal-stack", exit_on_signal_stack },
	{ "headers", headers },
	{ "neighbours", neighbours },
	{ "freed-tables", freed_tables },
	{ "cursor", cursor },
	{ "lookalikes", lookalikes },
	{ "strange-jemalloc", strange_jemalloc },
	{ "raw-exit", raw_exit },
};

int main(int argc, char **argv)
{
	size_t i = 0;

	waits = argc > 1 && !strcmp(argv[1], "wait");
	check(argc > 1 + waits);
	number = argc > 2 + waits ? (size_t)atol(argv[2 + waits]) : 64;
	while (strcmp(cases[i].name, argv[1 + waits]) != 0)
		check(++i < ARRAY_SIZE(cases));
	if (waits) {
		answer();
		answer();
	}
	cases[i].run();
	finish();
}
