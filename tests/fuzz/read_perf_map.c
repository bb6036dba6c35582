// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the index of perf maps: as a file that grows, is rewritten, and changes behind its back.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "symbols/perf_map_index.h"
#include "util/str.h"

#define MAX_ENTRIES 3000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever is found must cover the address, and be fit to print. */
static void look_up(const struct perf_map_index *index, int fd, uint64_t size_then)
{
	for (uint64_t address = 0x1000; address < 0x1100; address += 0x10) {
		struct perf_map_symbol symbol;

		if (!perf_map_index_find(index, fd, address, size_then, &symbol))
			continue;
		if (symbol.start > address)
			abort();
		for (const char *at = symbol.function; *at; at++) {
			if (str_is_control(at))
				abort();
		}
		if (symbol.file && strlen(symbol.file) >= sizeof(symbol.function))
			abort();
	}
}

static void write_at(int fd, const uint8_t *data, size_t size, size_t offset)
{
	if (pwrite(fd, data, size, (off_t)offset) != (ssize_t)size)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct perf_map_index grown = { 0 }, whole = { 0 };
	int fd = memfd_create("perf.map", MFD_CLOEXEC);
	size_t half = size / 2;

	write_at(fd, data, half, 0);
	perf_map_index_update(&grown, fd, half, MAX_ENTRIES);
	look_up(&grown, fd, half);
	write_at(fd, data + half, size - half, half);
	if (!perf_map_index_update(&grown, fd, size, MAX_ENTRIES) &&
	    !perf_map_index_update(&whole, fd, size, MAX_ENTRIES) && grown.count != whole.count)
		abort();
	look_up(&grown, fd, half);
	write_at(fd, data + half, size - half, 0);
	look_up(&grown, fd, size);
	perf_map_index_update(&grown, fd, size, MAX_ENTRIES);
	look_up(&grown, fd, 0);
	perf_map_index_clear(&grown);
	perf_map_index_clear(&whole);
	close(fd);
	return 0;
}
