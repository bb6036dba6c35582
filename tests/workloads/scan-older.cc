// SPDX-License-Identifier: GPL-2.0
/*
 * Builds a heap before it is traced, and then hangs new blocks on it. Lost blocks come from
 * functions named lose_*, and no others do.
 *
 *   scan-older wait CASE [MEGABYTES [BLOCKS]]
 *
 * It answers each line of stdin with its pid, and runs the case after the second. The numbers are
 * for ballast: written memory, and small blocks in a list.
 */
#include <cstring>
#include <new>
#include <sys/mman.h>
#include <unistd.h>

#include "site.h"

constexpr int COUNT = 50;
constexpr size_t SIZE = 200;

struct Shelf {
	virtual ~Shelf() = default;
	void *volatile items[COUNT] = {};
};

struct header {
	void *volatile item;
	char rest[88];
};

Shelf *volatile shelf, *volatile doomed;
header *volatile past_header;
void *volatile *volatile mapping;
void *volatile ballast, *volatile fence;

static void answer()
{
	char byte = 0;

	while (byte != '\n') {
		if (read(STDIN_FILENO, &byte, 1) != 1)
			exit(0);
	}
	check(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0);
}

static SITE void hold_on_shelf()
{
	for (auto &item : shelf->items)
		item = calloc(1, SIZE);
}

static SITE void hold_behind_header()
{
	past_header[-1].item = calloc(1, SIZE);
}

static SITE void hold_in_mapping()
{
	*mapping = calloc(1, SIZE);
}

static SITE void lose_with_shelf()
{
	for (auto &item : doomed->items)
		item = calloc(1, SIZE);
	doomed = nullptr;
}

static SITE void lose_block()
{
	void *volatile block = malloc(SIZE);

	memset(block, 0, SIZE);
	block = nullptr;
}

/* The table is free by the time of the trace, and points to where the next blocks will be. */
static SITE void leave_freed_table()
{
	auto table = static_cast<void *volatile *>(calloc(4 * COUNT, sizeof(void *)));

	for (int i = 0; i < COUNT; i++) {
		table[COUNT + i] = malloc(SIZE);
		fence = malloc(SIZE);
	}
	for (int i = 0; i < COUNT; i++)
		free(table[COUNT + i]);
	free(const_cast<void **>(table));
}

static SITE void add_ballast(size_t size, long blocks)
{
	void *pages =
		mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check(pages != MAP_FAILED);
	mapping = static_cast<void **>(memset(pages, 1, size));
	while (blocks--)
		ballast = new void *(ballast);
}

static SITE void clear_stack()
{
	char dead[16384];

	explicit_bzero(dead, sizeof(dead));
}

int main(int argc, char **argv)
{
	check(argc > 2);
	add_ballast(argc > 3 ? (size_t)atol(argv[3]) << 20 : 0, argc > 4 ? atol(argv[4]) : 0);
	shelf = new Shelf;
	past_header = new header() + 1;
	/* It has a size of its own, since a pointer to the next block in its slab would keep it. */
	doomed = new (calloc(3, sizeof(Shelf))) Shelf;
	if (!strcmp(argv[2], "freed"))
		leave_freed_table();
	answer();
	answer();
	for (int i = 0; i < COUNT && !strcmp(argv[2], "freed"); i++)
		lose_block();
	if (!strcmp(argv[2], "dropped"))
		lose_with_shelf();
	hold_on_shelf();
	hold_behind_header();
	hold_in_mapping();
	clear_stack();
	for (;;)
		answer();
}
