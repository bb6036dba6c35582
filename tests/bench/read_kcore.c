/*
 * Reads that many bytes of RAM through /proc/kcore, and prints the nanoseconds that it took.
 *
 *   read_kcore BYTES
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/base.h"
#include "util/clock.h"

static char buffer[128 << 10];

static void read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	if (pread(fd, bytes, size, (off_t)offset) != (ssize_t)size)
		err(1, "/proc/kcore");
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
	uint64_t size = argc == 2 ? strtoull(argv[1], NULL, 10) : 0, began;
	int fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
	Elf64_Phdr ram = largest_ram(fd);

	if (!size || size > ram.p_memsz)
		errx(2, "usage: read_kcore BYTES, up to %" PRIu64, (uint64_t)ram.p_memsz);
	began = clock_now();
	for (uint64_t done = 0; done < size; done += sizeof(buffer))
		read_at(fd, buffer, MIN(sizeof(buffer), size - done), ram.p_offset + done);
	printf("%" PRIu64 "\n", clock_now() - began);
	return 0;
}
