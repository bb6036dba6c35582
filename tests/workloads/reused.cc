// SPDX-License-Identifier: GPL-2.0
// reused CASE: loses 20 rows, whose pointers stay in memory that the allocator hands out again.
// The case "untouched" prints how many bytes became resident as it allocated 256 MB.
#include <cstdint>
#include <cstring>
#include <malloc.h>
#include <new>
#include <string>
#include <unistd.h>

#include "site.h"

extern "C" {
void __lsan_ignore_object(const void *address) __attribute__((weak));
void __lsan_disable() __attribute__((weak));
void __lsan_enable() __attribute__((weak));
}

constexpr size_t ROWS = 20, ROW = 2000, TABLE = 1024, LARGE_TABLE = 100000;

// Some allocators hand a freed block out again only after several others.
constexpr size_t HELD = 64;

void *volatile held[HELD];

// The table is freed and its rows are not. They are at its end, past what a free overwrites.
extern "C" SITE void lose_rows(void **table, size_t size)
{
	for (size_t i = 0; i < ROWS; i++)
		table[size / sizeof(void *) - 1 - i] = keep(malloc(ROW));
	keep(table);
}

static SITE void lose_table(void *table, size_t size)
{
	lose_rows(static_cast<void **>(table), size);
	free(table);
}

static long resident_bytes()
{
	FILE *file = fopen("/proc/self/statm", "r");
	long size = 0, pages = 0;

	check(file && fscanf(file, "%ld %ld", &size, &pages) == 2 && !fclose(file));
	return pages * getpagesize();
}

static void allocate_untouched()
{
	long before = resident_bytes();

	held[0] = malloc(128 << 20);
	for (size_t i = 0; i < 4096; i++)
		keep(malloc(30000));
	held[1] = realloc(malloc(1000), 8 << 20);
	printf("%ld\n", resident_bytes() - before);
}

// What a program has put in the slack of a block is its own, and must survive a realloc().
static void keep_contents()
{
	for (size_t size = 1; size < 300000; size += size / 4 + 1) {
		char *block = static_cast<char *>(malloc(size));
		size_t usable = malloc_usable_size(block);

		memset(keep(block), 7, usable);
		block = static_cast<char *>(keep(realloc(block, 2 * usable)));
		check(block[0] == 7 && block[usable - 1] == 7);
		block = static_cast<char *>(keep(realloc(block, size)));
		check(block[0] == 7 && block[size - 1] == 7);
		free(block);
	}
}

extern "C" SITE void ignore_some()
{
	void **outer = static_cast<void **>(calloc(8, sizeof(void *)));

	outer[0] = malloc(100);
	__lsan_ignore_object(keep(outer + 3));
	__lsan_disable();
	keep(malloc(200));
	__lsan_enable();
	keep(malloc(300));
}

static SITE void reuse(const std::string &name)
{
	if (name == "malloc") {
		lose_table(malloc(TABLE), TABLE);
		held[0] = malloc(TABLE);
	} else if (name == "large") {
		void *table = malloc(LARGE_TABLE);

		held[1] = malloc(LARGE_TABLE);
		lose_table(table, LARGE_TABLE);
		for (size_t i = 2; i < HELD; i++)
			held[i] = malloc(LARGE_TABLE);
	} else if (name == "slack") {
		lose_table(malloc(TABLE - 8), TABLE - 8);
		held[0] = malloc(TABLE - 20);
	} else if (name == "realloc") {
		for (size_t i = 0; i < HELD; i++)
			held[i] = malloc(16);
		lose_table(malloc(4 * TABLE), 4 * TABLE);
		for (size_t i = 0; i < HELD; i++)
			held[i] = realloc(held[i], 4 * TABLE);
	} else if (name == "shrink") {
		held[0] = malloc(TABLE);
		lose_rows(static_cast<void **>(held[0]), TABLE);
		held[0] = realloc(held[0], TABLE - ROWS * sizeof(void *));
	} else if (name == "new") {
		lose_table(malloc(TABLE), TABLE);
		held[0] = new char[TABLE];
	} else if (name == "aligned") {
		lose_table(aligned_alloc(64, TABLE), TABLE);
		held[0] = aligned_alloc(64, TABLE);
		held[1] = ::operator new(TABLE, std::align_val_t(64));
	} else if (name == "hold") {
		held[0] = malloc(100);
	} else if (name == "untouched") {
		allocate_untouched();
	} else if (name == "contents") {
		keep_contents();
	} else {
		ignore_some();
	}
}

// So that no copy of a pointer is left where later frames have holes.
static SITE void scrub()
{
	char room[16384];

	explicit_bzero(room, sizeof(room));
}

int main(int, char **argv)
{
	reuse(argv[1]);
	scrub();
	return 0;
}
