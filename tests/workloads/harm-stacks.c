// SPDX-License-Identifier: GPL-2.0
/*
 * Allocates on stacks that lead an unwinder astray, while what they point to comes and goes.
 *
 *   harm-stacks LIBRARY ROUNDS     with 0 rounds, goes on for ever, and answers each line of stdin
 *
 * Each stack is full of random words: addresses in code, in its neighbours, and in LIBRARY. One
 * thread maps and unmaps the neighbours, and loads and unloads the library. Another runs on such
 * stacks, both mapped ones and parts of its own.
 */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../support/random.h"
#include "site.h"

#define PAGE ((size_t)4096)
#define STACK (8 * PAGE)
/* This much of a stack is above the frames of the allocation. */
#define FILLED (2 * PAGE)
#define NEIGHBOUR (16 * PAGE)

static unsigned char *region; /* a stack, and its neighbour above it */
static _Atomic uintptr_t in_library;
static uint64_t seed = 1;

/* Jumps to the function with this stack and frame pointer, as if the top word had called it. */
void run_on(void *stack, uintptr_t frame, void (*function)(void));
void leave_stack(void);
__asm__(".pushsection .text\n"
	"run_on:	.irp r, rbx, rbp, r12, r13, r14, r15\n push %\\r\n .endr\n"
	"	mov %rsp, home(%rip); mov %rdi, %rsp; mov %rsi, %rbp; jmp *%rdx\n"
	"leave_stack: mov home(%rip), %rsp\n"
	"	.irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
	"	ret\n"
	".lcomm home, 8\n"
	".popsection");

static SITE void allocate(void)
{
	free(keep(malloc(64)));
	leave_stack();
}

static uintptr_t random_word(void)
{
	const uintptr_t code[] = { (uintptr_t)random_word, (uintptr_t)qsort, (uintptr_t)printf,
				   (uintptr_t)sigaction, in_library };

	switch (random_below(&seed, 4)) {
	case 0:
		return (uintptr_t)region + STACK - FILLED + 8 * random_below(&seed, NEIGHBOUR / 8);
	case 1:
		return random_below(&seed, UINT64_MAX);
	default:
		return code[random_below(&seed, 5)] - 2000 + random_below(&seed, 4000);
	}
}

static void fill(void *start, size_t size)
{
	for (size_t i = 0; i < size / sizeof(uintptr_t); i++)
		((uintptr_t *)start)[i] = random_word();
}

static void run_at_random(unsigned char *stack)
{
	fill(stack + STACK - FILLED, FILLED);
	run_on(stack + STACK - 8 - 16 * random_below(&seed, FILLED / 16), random_word(), allocate);
}

static void *come_and_go(void *path)
{
	for (;; usleep(100)) {
		void *library = dlopen(path, RTLD_NOW);
		uintptr_t *neighbour = (uintptr_t *)(region + STACK);

		check(library);
		in_library = (uintptr_t)dlsym(library, "plugin_get");
		for (int i = 0; i < 10; i++) {
			check(!mprotect(neighbour, NEIGHBOUR, PROT_READ | PROT_WRITE));
			for (size_t j = 0; j < NEIGHBOUR / sizeof(*neighbour); j++)
				neighbour[j] =
					j % 2 ? in_library + j % 64 : (uintptr_t)&neighbour[j + 2];
			check(mmap(neighbour, NEIGHBOUR, PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == neighbour);
		}
		check(!dlclose(library));
	}
	return NULL;
}

static void *wander(void *rounds)
{
	unsigned char own[STACK] __attribute__((aligned(16)));
	char line[64];

	for (size_t round = 1; round != (size_t)rounds; round++) {
		run_at_random(round % 4 ? region : own);
		if (!rounds && round % 100 == 0 && poll(&(struct pollfd){ 0, POLLIN }, 1, 1) > 0)
			check(read(0, line, sizeof(line)) > 0 && write(1, "ok\n", 3) == 3);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	check(argc == 3);
	region = mmap(NULL, STACK + NEIGHBOUR, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		      -1, 0);
	check(!pthread_create(&thread, NULL, come_and_go, argv[1]));
	wander((void *)atol(argv[2]));
	check(!pthread_create(&thread, NULL, wander, (void *)atol(argv[2])) &&
	      !pthread_join(thread, NULL));
	_exit(0);
}
