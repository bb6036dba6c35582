// SPDX-License-Identifier: GPL-2.0
/*
 * Takes orders on stdin, and grows by 20 MB for each in a way of its own: "stacks", "shared",
 * "anonymous", "fragments", "expanding", or "blocks", which alone is explained by live malloc
 * blocks.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "site.h"

#define PIECES 200
#define PIECE_SIZE 102400
#define RESERVED ((size_t)1 << 40)
#define ARENA_ALIGNMENT ((size_t)64 << 20)
#define PAGE 4096

static sem_t used;
static void *pieces[PIECES];

static void *use_stack(void *unused)
{
	char bytes[PIECE_SIZE];

	keep(memset(bytes, 1, sizeof(bytes)));
	sem_post(&used);
	/* glibc gives back most of the stack of a thread that ends. */
	pause();
	return unused;
}

/* As an arena's heap grows, but without a rest. No more of it becomes resident. */
static void *expand_mapping(void *unused)
{
	char *start =
		mmap(NULL, RESERVED, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	size_t size = (size_t)PIECES * PIECE_SIZE;

	start += -(size_t)start % ARENA_ALIGNMENT;
	mprotect(start, size, PROT_READ | PROT_WRITE);
	memset(start, 1, size);
	sem_post(&used);
	for (; size < RESERVED - ARENA_ALIGNMENT; size += PAGE)
		mprotect(start + size, PAGE, PROT_READ | PROT_WRITE);
	return unused;
}

static void map(int sharing)
{
	memset(mmap(NULL, PIECE_SIZE, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0), 1,
	       PIECE_SIZE);
}

static void grow(const char *how, int piece)
{
	pthread_t thread;

	if (!strcmp(how, "stacks")) {
		pthread_create(&thread, NULL, use_stack, NULL);
		sem_wait(&used);
	} else if (!strcmp(how, "expanding") && !piece) {
		pthread_create(&thread, NULL, expand_mapping, NULL);
		sem_wait(&used);
	} else if (!strcmp(how, "shared")) {
		map(MAP_SHARED);
	} else if (!strcmp(how, "anonymous")) {
		map(MAP_PRIVATE);
	} else if (!strcmp(how, "fragments") || !strcmp(how, "blocks")) {
		pieces[piece] = keep(memset(malloc(PIECE_SIZE), 1, PIECE_SIZE));
		keep(malloc(24));
	}
}

int main(void)
{
	char how[32];

	sem_init(&used, 0, 0);
	while (scanf("%31s", how) == 1) {
		for (int i = 0; i < PIECES; i++)
			grow(how, i);
		for (int i = 0; !strcmp(how, "fragments") && i < PIECES; i++)
			free(pieces[i]);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
