// SPDX-License-Identifier: GPL-2.0
/*
 * A malloc() that does what the usual ones do not. With -DINDIRECT it is an ifunc.
 *
 *   uprobe-odd-malloc         jumps out of calls, allocates in a handler inside one, and copies
 *   uprobe-odd-malloc wait    for each byte of stdin, enters a call and waits there for another
 */
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "site.h"

enum {
	JUMPS = 1001,
	WAITS,
	RAISES
};

static char arena[1 << 20] __attribute__((aligned(16)));
static size_t used;
static jmp_buf escape;

static inline __attribute__((always_inline)) void *serve(size_t size)
{
	char byte;

	if (size == JUMPS)
		longjmp(escape, 1);
	if (size == RAISES)
		raise(SIGUSR1);
	if (size == WAITS)
		check(write(1, "inside\n", 7) == 7 && read(0, &byte, 1) == 1);
	used += (size + 16) & ~(size_t)15;
	return arena + sizeof(arena) - used;
}

#ifdef INDIRECT
static SITE void *chosen(size_t size)
{
	return serve(size);
}

static void *(*choose(void))(size_t size)
{
	return chosen;
}

void *malloc(size_t size) __attribute__((ifunc("choose")));
#else
SITE void *malloc(size_t size)
{
	return serve(size);
}
#endif

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
SITE void free(void *block)
{
	keep(block);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
SITE char *strdup(const char *text)
{
	size_t size = strlen(text) + 1;

	return memcpy(serve(size), text, size);
}

static SITE void handler(int number)
{
	keep(malloc((size_t)number));
}

static SITE void interrupted(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler }, NULL);
	keep(malloc(RAISES));
}

static SITE void copy(void)
{
	keep(strdup(keep("eleven byte")));
}

static SITE void deeper(void)
{
	char room[256];

	keep(room);
	keep(malloc(77));
}

static SITE void jump_out(void)
{
	if (!setjmp(escape))
		keep(malloc(JUMPS));
	deeper();
	if (!setjmp(escape))
		keep(malloc(JUMPS));
	keep(malloc(5));
}

int main(int argc, char **argv)
{
	char byte;

	keep(argv);
	if (argc == 1) {
		jump_out();
		interrupted();
		copy();
	}
	while (argc > 1 && read(0, &byte, 1) == 1)
		check(keep(malloc(WAITS)) == arena + sizeof(arena) - used &&
		      write(1, "returned\n", 9) == 9);
	return 0;
}
