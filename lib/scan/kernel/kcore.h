/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads the running kernel's memory, through /proc/kcore and /proc/kpageflags.
 *
 * Only RAM is read. An address is first translated into the direct map, which gives its "linear"
 * address, so a device's mapping is never touched. The kernel runs on: any read may be out of date.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "error.h"

#define KCORE_TABLE_SLOTS 64

struct kcore_segment {
	uint64_t address, size;
	uint64_t physical;
	uint64_t offset; /* in the file */
};

struct kcore {
	int fd, flags_fd;
	uint64_t page_size;
	unsigned int page_shift;
	struct kcore_segment *ram; /* the direct map, in order of address */
	size_t ram_count, ram_capacity;
	struct kcore_segment vmalloc;

	uint64_t image_start; /* From here up lie the kernel's image and its modules. */
	uint64_t top_table, physical_mask;
	unsigned int address_bits;
	uint64_t table_addresses[KCORE_TABLE_SLOTS]; /* of the page tables that are cached */
	unsigned char *tables;

	uint64_t bytes_read;
	int failure; /* the first read of RAM that failed */
};

/* Checks that we may read the kernel, and says how to be allowed to. Close it even on failure. */
int kcore_open(struct kcore *kcore, struct error *error);
/* `top_table` is the address of the kernel's top page table, which lies in its image. */
int kcore_map(struct kcore *kcore, uint64_t top_table, struct error *error);
void kcore_close(struct kcore *kcore);

/* Forgets the cached page tables. */
void kcore_flush(struct kcore *kcore);
/* Returns the segment of the direct map that holds a linear address, or NULL. */
const struct kcore_segment *kcore_ram_at(const struct kcore *kcore, uint64_t linear);
/*
 * Sets `linear` to where an address lies in the direct map, or to 0 if it maps no RAM. Returns for
 * how many bytes that goes on.
 */
uint64_t kcore_translate(struct kcore *kcore, uint64_t address, uint64_t *linear);

/* Returns where a physical address lies in the direct map, if it is RAM. */
static inline uint64_t kcore_linear(const struct kcore *kcore, uint64_t physical)
{
	return kcore->ram->address - kcore->ram->physical + physical;
}

/* Returns the physical address at which RAM ends. */
static inline uint64_t kcore_ram_end(const struct kcore *kcore)
{
	const struct kcore_segment *last = &kcore->ram[kcore->ram_count - 1];

	return last->physical + last->size;
}

/* Returns 0 to go on, or an error. */
typedef int kcore_mapping_visitor(void *context, uint64_t physical, uint64_t size, bool is_table);
/* Visits the kernel's own page tables, and all that they map outside the direct map and the image.
 */
int kcore_visit_mappings(struct kcore *kcore, kcore_mapping_visitor *visit, void *context);

/* Returns false unless the whole range is RAM. */
bool kcore_read(struct kcore *kcore, uint64_t address, void *buffer, size_t size);
/* Returns 0 if the word cannot be read. */
uint64_t kcore_word(struct kcore *kcore, uint64_t address);
/* Reads one word of KPF_ bits for each page. */
bool kcore_read_flags(struct kcore *kcore, uint64_t pfn, uint64_t *flags, size_t count);

/*
 * Allocates zeroed room for kernel memory, which a core dump leaves out. Returns NULL if memory
 * runs out.
 */
void *kcore_buffer_new(size_t size);
void kcore_buffer_free(void *buffer, size_t size);
