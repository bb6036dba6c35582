// SPDX-License-Identifier: GPL-2.0
/* read_heap PID: the nanoseconds that process_vm_readv() takes for [heap], into a warm buffer. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "proc/maps_file.h"
#include "util/base.h"
#include "util/clock.h"

static int find_heap(void *context, const struct mapping *mapping, const char *access UNUSED)
{
	*(struct iovec *)context =
		(struct iovec){ (void *)mapping->start, mapping->end - mapping->start };
	return !strcmp(mapping->path, "[heap]");
}

int main(int argc, char **argv)
{
	pid_t pid = argc == 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	struct iovec heap, buffer;
	uint64_t began;

	if (maps_file_visit(pid, find_heap, &heap) != 1)
		return 1;
	buffer = (struct iovec){ mmap(NULL, heap.iov_len, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
				 heap.iov_len };
	if (buffer.iov_base == MAP_FAILED)
		return 1;
	madvise(buffer.iov_base, buffer.iov_len, MADV_HUGEPAGE);
	memset(buffer.iov_base, 1, buffer.iov_len);
	began = clock_now();
	if (process_vm_readv(pid, &buffer, 1, &heap, 1, 0) != (ssize_t)heap.iov_len)
		return 1;
	printf("%" PRIu64 "\n", clock_now() - began);
	return 0;
}
