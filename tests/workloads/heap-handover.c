// SPDX-License-Identifier: GPL-2.0
/*
 * One thread is given an address while another is still inside the realloc() that freed it, and
 * keeps it. They take turns, so that they share a ring. With -DALLOCATOR this is their allocator.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "site.h"

#define ROUNDS 2000
#define KEPT_SIZE 77

enum turn {
	ALLOCATING,
	WARMING,
	RESIZING,
	OVERTAKING,
	RETURNING
};

extern _Atomic enum turn turn;

static void await(enum turn wanted)
{
	for (unsigned int spins = 1; turn != wanted; spins++) {
		if (spins % 100000 == 0)
			sched_yield();
	}
}

#ifdef ALLOCATOR
_Atomic enum turn turn;
static char arena[4 << 20] __attribute__((aligned(16)));
static _Atomic size_t used;
static void *given_up;

void *malloc(size_t size)
{
	if (size == KEPT_SIZE)
		return given_up;
	return arena + atomic_fetch_add(&used, (size + 16) & ~(size_t)15);
}

void *calloc(size_t nmemb, size_t size)
{
	return keep(malloc(nmemb * size));
}

void *realloc(void *ptr, size_t size)
{
	given_up = ptr;
	turn = OVERTAKING;
	await(RETURNING);
	return malloc(size);
}

void free(void *ptr)
{
	keep(ptr);
}
#else
static SITE void *overtake(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		await(WARMING);
		free(keep(malloc(1)));
		turn = RESIZING;
		await(OVERTAKING);
		keep(malloc(KEPT_SIZE));
		turn = RETURNING;
	}
	return unused;
}

static SITE void resize(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		void *block = keep(malloc(100));

		turn = WARMING;
		await(RESIZING);
		free(keep(realloc(block, 200)));
	}
}

int main(void)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, overtake, NULL));
	resize();
	return pthread_join(thread, NULL);
}
#endif
