// SPDX-License-Identifier: GPL-2.0
/*
 * Makes BPF maps and an io_uring, says so, and keeps them until its input ends. A key of four bytes
 * leaves the pointers of a per-CPU hash map unaligned.
 */
#include <err.h>
#include <linux/bpf.h>
#include <linux/io_uring.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ENTRIES 64

static void fill_map(enum bpf_map_type type, uint32_t flags)
{
	static uint64_t values[4096];
	union bpf_attr map = { .map_type = type,
			       .key_size = sizeof(uint32_t),
			       .value_size = sizeof(*values),
			       .max_entries = ENTRIES,
			       .map_flags = flags };
	long fd = syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));

	if (fd < 0)
		err(1, "a map of type %d", type);
	for (uint32_t key = 0; key < ENTRIES; key++) {
		static union bpf_attr update;

		update.map_fd = (uint32_t)fd;
		update.key = (uintptr_t)&key;
		update.value = (uintptr_t)values;
		if (syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof(update)))
			err(1, "an entry of a map of type %d", type);
	}
}

static void make_ring(void)
{
	static _Alignas(4096) char buffer[1 << 16];
	struct io_uring_params parameters = { 0 };
	struct {
		void *base;
		size_t length;
	} vector = { buffer, sizeof(buffer) };
	long fd = syscall(SYS_io_uring_setup, ENTRIES, &parameters);

	if (fd < 0 || syscall(SYS_io_uring_register, fd, IORING_REGISTER_BUFFERS, &vector, 1))
		err(1, "io_uring");
}

int main(void)
{
	fill_map(BPF_MAP_TYPE_HASH, 0);
	fill_map(BPF_MAP_TYPE_PERCPU_ARRAY, 0);
	fill_map(BPF_MAP_TYPE_PERCPU_HASH, 0);
	fill_map(BPF_MAP_TYPE_PERCPU_HASH, BPF_F_NO_PREALLOC);
	fill_map(BPF_MAP_TYPE_LRU_PERCPU_HASH, 0);
	make_ring();
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
