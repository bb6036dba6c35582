// SPDX-License-Identifier: GPL-2.0
/*
 * Reads that many bytes of the kernel's own pages through /proc/kcore, and prints the nanoseconds
 * that it took. Free pages would not do: a guest's that were never used are all one page of its
 * host.
 *
 *   read_kcore BYTES
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/kernel-page-flags.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/base.h"
#include "util/clock.h"

#define PAGE 4096
#define RUN_PAGES 32
#define FLAG(name) (UINT64_C(1) << KPF_##name)
#define NOT_THE_KERNELS (FLAG(NOPAGE) | FLAG(BUDDY) | FLAG(LRU) | FLAG(SWAPBACKED) | FLAG(PGTABLE))

static char buffer[RUN_PAGES * PAGE];

static void read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	if (pread(fd, bytes, size, (off_t)offset) != (ssize_t)size)
		err(1, "/proc/kcore or /proc/kpageflags");
}

static Elf64_Phdr largest_ram(int fd)
{
	Elf64_Phdr largest = { 0 }, segment;
	Elf64_Ehdr file;

	read_at(fd, &file, sizeof(file), 0);
	for (size_t i = 0; i < file.e_phnum; i++) {
		read_at(fd, &segment, sizeof(segment), file.e_phoff + i * sizeof(segment));
		if (segment.p_type == PT_LOAD && segment.p_paddr != UINT64_MAX &&
		    segment.p_memsz > largest.p_memsz)
			largest = segment;
	}
	return largest;
}

int main(int argc, char **argv)
{
	uint64_t left = argc == 2 ? strtoull(argv[1], NULL, 10) / PAGE : 0, began;
	int fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	Elf64_Phdr ram = largest_ram(fd);
	size_t pages = ram.p_memsz / PAGE, count = 0;
	uint64_t *list = calloc(pages + 1, sizeof(*list));

	if (!list)
		err(1, "calloc");
	read_at(open("/proc/kpageflags", O_RDONLY | O_CLOEXEC), list, pages * sizeof(*list),
		ram.p_paddr / PAGE * sizeof(*list));
	for (size_t page = 0; page < pages; page++) {
		if (!(list[page] & NOT_THE_KERNELS))
			list[count++] = page;
	}
	if (!left || left > count)
		errx(2, "usage: read_kcore BYTES, up to %zu", count * PAGE);
	began = clock_now();
	for (size_t first = 0, run; left; first += run, left -= run) {
		for (run = 1; run < MIN(left, RUN_PAGES) && list[first + run] == list[first] + run;)
			run++;
		read_at(fd, buffer, run * PAGE, ram.p_offset + list[first] * PAGE);
	}
	printf("%" PRIu64 "\n", clock_now() - began);
	free(list);
	return 0;
}
