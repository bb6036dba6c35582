// SPDX-License-Identifier: GPL-2.0
/*
 * census-jemalloc [WORD...] uses the features that only jemalloc has. Then it prints
 *
 *   allocated=A blocks=B bytes=S pid=P
 *
 * and waits, as census-arenas does. A line of input has it free those blocks, and print again.
 *
 *   explicit   leaves freed blocks in caches from "tcache.create", and destroys another such cache
 *   disabled   turns its thread's cache off, and takes the memory of that cache for its own blocks
 *   hooks      makes an arena whose hooks lie in a block that only jemalloc points to
 *   destroyed  makes an arena, uses it and destroys it
 *   aligned    keeps, as its only large block for good, one of 18 pages that starts on a page
 *   fork       goes on in a child
 *   lose       loses 300 small blocks and 30 large ones, which jemalloc's records still point to
 */
#include <jemalloc/jemalloc.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

#define MAX_HELD 4096
#define LOST_SMALL 300
#define LOST_LARGE 30

/* jemalloc brings the C++ runtime with it, and this frees the large block that the runtime keeps.
 */
extern void free_cxx_pool(void) __asm__("_ZN9__gnu_cxx9__freeresEv") __attribute__((weak));

static char **words;
static void *held[MAX_HELD];
static void *volatile aligned;
static int held_count;

static bool wants(const char *word)
{
	for (char **given = words; *given; given++) {
		if (!strcmp(*given, word))
			return true;
	}
	return false;
}

static unsigned int create(const char *name)
{
	unsigned int number;
	size_t size = sizeof(number);

	check(!mallctl(name, &number, &size, NULL, 0));
	return number;
}

/* It frees one block of each size from 8 bytes to 100 kB, and holds another if it is asked to. */
static void use_sizes(int flags, bool holds)
{
	for (size_t size = 8; size < 100000; size += 1 + size / 4) {
		if (holds)
			held[held_count++] = mallocx(size, flags | MALLOCX_ZERO);
		dallocx(keep(mallocx(size, flags)), flags);
	}
}

static void use_explicit_caches(void)
{
	unsigned int caches[3];

	for (int i = 0; i < 3; i++) {
		caches[i] = create("tcache.create");
		use_sizes(MALLOCX_TCACHE(caches[i]), true);
	}
	check(!mallctl("tcache.destroy", NULL, NULL, &caches[0], sizeof(caches[0])));
}

static void disable_cache(void)
{
	bool is_enabled = false;

	check(!mallctl("thread.tcache.enabled", NULL, NULL, &is_enabled, sizeof(is_enabled)));
	for (size_t size = 16384; size <= 49152; size += 4096)
		held[held_count++] = malloc(size);
}

static SITE void use_own_hooks(void)
{
	extent_hooks_t *usual, *own = malloc(sizeof(*own));
	unsigned int arena = create("arenas.create");
	size_t size = sizeof(usual);
	char name[64];

	check(!mallctl("arena.0.extent_hooks", &usual, &size, NULL, 0));
	*own = *usual;
	snprintf(name, sizeof(name), "arena.%u.extent_hooks", arena);
	check(!mallctl(name, NULL, NULL, &own, sizeof(own)));
	use_sizes(MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE, true);
}

static void destroy_an_arena(void)
{
	unsigned int arena = create("arenas.create");
	char name[64];

	use_sizes(MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE, false);
	snprintf(name, sizeof(name), "arena.%u.destroy", arena);
	check(!mallctl(name, NULL, NULL, NULL, 0));
}

static void keep_aligned_block(void)
{
	size_t page = (size_t)getpagesize();

	check(free_cxx_pool);
	free_cxx_pool();
	aligned = aligned_alloc(page, 18 * page);
}

static SITE void lose_blocks(void)
{
	for (int i = 0; i < LOST_SMALL + LOST_LARGE; i++)
		keep(calloc(1, i < LOST_SMALL ? 1792 : 20480));
}

/* The calls before it have left pointers below the stack pointer. */
static SITE void clear_stack(void)
{
	char junk[65536];

	explicit_bzero(junk, sizeof(junk));
}

static void report(void)
{
	size_t allocated = 1, size = sizeof(allocated), bytes = 0;
	char line[128];
	int length;

	for (int i = 0; i < held_count; i++)
		bytes += sallocx(held[i], 0);
	check(!mallctl("epoch", NULL, NULL, &allocated, size));
	check(!mallctl("stats.allocated", &allocated, &size, NULL, 0));
	length = snprintf(line, sizeof(line), "allocated=%zu blocks=%d bytes=%zu pid=%d\n",
			  allocated, held_count, bytes, getpid());
	check(write(STDOUT_FILENO, line, length) == length);
}

int main(int argc, char **argv)
{
	char order;

	check(argc >= 1);
	words = argv + 1;
	use_sizes(0, true);
	if (wants("explicit"))
		use_explicit_caches();
	if (wants("disabled"))
		disable_cache();
	if (wants("hooks"))
		use_own_hooks();
	if (wants("destroyed"))
		destroy_an_arena();
	if (wants("aligned"))
		keep_aligned_block();
	if (wants("lose"))
		lose_blocks();
	if (wants("fork") && fork()) {
		wait(NULL);
		return 0;
	}
	if (wants("fork"))
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	clear_stack();
	report();
	while (read(STDIN_FILENO, &order, 1) == 1) {
		while (held_count)
			free(held[--held_count]);
		report();
	}
	return 0;
}
