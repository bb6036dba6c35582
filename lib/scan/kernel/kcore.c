// SPDX-License-Identifier: GPL-2.0
/* Reads RAM through /proc/kcore, and walks the kernel's page tables to find it. */
#include "kcore.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/array.h"
#include "util/base.h"
#include "util/hash.h"
#include "util/hashmap.h"
#include "util/range.h"
#include "util/units.h"

#define NOT_PHYSICAL UINT64_MAX
#define ENTRY_PRESENT 1
#define ENTRY_HUGE 0x80
#define TABLE_SHIFT 9

void *kcore_buffer_new(size_t size)
{
	void *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buffer == MAP_FAILED)
		return NULL;
	madvise(buffer, size, MADV_DONTDUMP);
	return buffer;
}

void kcore_buffer_free(void *buffer, size_t size)
{
	if (buffer)
		munmap(buffer, size);
}

static int open_file(int *fd, const char *path, const char *config, struct error *error)
{
	*fd = open(path, O_RDONLY | O_CLOEXEC);
	if (*fd >= 0)
		return 0;
	if (errno == ENOENT)
		return error_system(error, "this kernel has no %s\n  boot one with %s=y", path,
				    config);
	return error_system(
		error,
		"%s cannot be read: %m\n"
		"  run as root, with CAP_SYS_RAWIO, and without lockdown=confidentiality",
		path);
}

int kcore_open(struct kcore *kcore, struct error *error)
{
	*kcore = (struct kcore){ -1, -1, (uint64_t)getpagesize() };
	kcore->page_shift = (unsigned int)__builtin_ctzll(kcore->page_size);
#if !defined(__x86_64__)
	return error_set(
		error, -ENOTSUP,
		"only the page tables of x86-64 are known\n"
		"  trace with kmemleak, leave --scan out, and gate with --only and --fail-over");
#endif
	int err = open_file(&kcore->fd, "/proc/kcore", "CONFIG_PROC_KCORE", error);

	if (err)
		return err;
	return open_file(&kcore->flags_fd, "/proc/kpageflags", "CONFIG_PROC_PAGE_MONITOR", error);
}

void kcore_close(struct kcore *kcore)
{
	close_if_open(kcore->fd);
	close_if_open(kcore->flags_fd);
	free(kcore->ram);
	kcore_buffer_free(kcore->tables, KCORE_TABLE_SLOTS * kcore->page_size);
	*kcore = (struct kcore){ -1, -1 };
}

static bool read_fully(struct kcore *kcore, int fd, void *buffer, size_t size, uint64_t offset)
{
	kcore->bytes_read += size;
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done));

		if (got <= 0) {
			if (!kcore->failure)
				kcore->failure = got ? error_from_errno() : -EIO;
			return false;
		}
		done += (size_t)got;
	}
	return true;
}

bool kcore_read_flags(struct kcore *kcore, uint64_t pfn, uint64_t *flags, size_t count)
{
	return read_fully(kcore, kcore->flags_fd, flags, count * sizeof(*flags),
			  pfn * sizeof(*flags));
}

const struct kcore_segment *kcore_ram_at(const struct kcore *kcore, uint64_t linear)
{
	size_t i = SEARCH_FIRST(at, kcore->ram_count, kcore->ram[at].address > linear);

	if (!i || linear - kcore->ram[i - 1].address >= kcore->ram[i - 1].size)
		return NULL;
	return &kcore->ram[i - 1];
}

/* All of the direct map has one offset from the physical addresses, though it has holes. */
void kcore_flush(struct kcore *kcore)
{
	memset(kcore->table_addresses, 0, sizeof(kcore->table_addresses));
}

static uint64_t table_entry(struct kcore *kcore, uint64_t table, uint64_t index)
{
	uint64_t linear = kcore_linear(kcore, table), entry;
	size_t slot = hash_number(linear) % KCORE_TABLE_SLOTS;
	unsigned char *page = kcore->tables + slot * kcore->page_size;

	if (kcore->table_addresses[slot] != linear) {
		const struct kcore_segment *ram = kcore_ram_at(kcore, linear);

		if (!ram || !read_fully(kcore, kcore->fd, page, kcore->page_size,
					ram->offset + linear - ram->address))
			return 0;
		kcore->table_addresses[slot] = linear;
	}
	memcpy(&entry, page + index * sizeof(entry), sizeof(entry));
	return entry;
}

/* Works as kcore_translate() does, but does not check that the result is RAM. */
static uint64_t walk_tables(struct kcore *kcore, uint64_t address, uint64_t *linear)
{
	unsigned int step = kcore->page_shift - 3, top = kcore->address_bits;
	unsigned int shift = kcore->page_shift + (top - kcore->page_shift - 1) / step * step;
	uint64_t physical = kcore->top_table;

	*linear = 0;
	if (~address >> top)
		return kcore->page_size - address % kcore->page_size;
	for (;; top = shift, shift -= step) {
		uint64_t span = UINT64_C(1) << shift, offset = address % span;
		uint64_t index = address % (UINT64_C(1) << top) >> shift;
		uint64_t entry = table_entry(kcore, physical, index);

		if (!(entry & ENTRY_PRESENT))
			return span - offset;
		physical = entry & kcore->physical_mask;
		if (shift == kcore->page_shift || entry & ENTRY_HUGE) {
			*linear = kcore_linear(kcore, (physical & -span) + offset);
			return span - offset;
		}
	}
}

struct table_walk {
	struct kcore *kcore;
	kcore_mapping_visitor *visit;
	void *context;
	/* Some tables are entered from many places. This has those that were visited. */
	struct hashmap seen;
};

/* The direct map holds nothing. Nor does the image's, which still has the parts that were freed. */
static int visit_mapping(const struct table_walk *walk, uint64_t address, uint64_t physical,
			 uint64_t size)
{
	if (address == kcore_linear(walk->kcore, physical) || address >= walk->kcore->image_start)
		return 0;
	return walk->visit(walk->context, physical, size, false);
}

/* The table maps from `address` on, and each of its entries covers 1 << shift bytes. */
/* NOLINTNEXTLINE(misc-no-recursion): there are at most five levels. */
static int visit_table(struct table_walk *walk, uint64_t table, uint64_t address,
		       unsigned int shift)
{
	struct kcore *kcore = walk->kcore;
	uint64_t entries[1 << TABLE_SHIFT], span = UINT64_C(1) << shift;
	uint64_t linear = kcore_linear(kcore, table);
	int err;

	if (hashmap_get(&walk->seen, table) || !kcore_ram_at(kcore, linear) ||
	    !kcore_read(kcore, linear, entries, sizeof(entries)))
		return 0;
	err = hashmap_put(&walk->seen, table, walk);
	if (!err)
		err = walk->visit(walk->context, table, kcore->page_size, true);
	for (size_t i = 0; i < ARRAY_SIZE(entries) && !err; i++, address += span) {
		uint64_t physical = entries[i] & kcore->physical_mask;

		if (!(entries[i] & ENTRY_PRESENT))
			continue;
		if (shift == kcore->page_shift || entries[i] & ENTRY_HUGE)
			err = visit_mapping(walk, address, physical & -span, span);
		else
			err = visit_table(walk, physical, address, shift - TABLE_SHIFT);
	}
	return err;
}

/* The lower half of the kernel's own top table is empty, so every address has its high bits set. */
int kcore_visit_mappings(struct kcore *kcore, kcore_mapping_visitor *visit, void *context)
{
	struct table_walk walk = { kcore, visit, context };
	int err = visit_table(&walk, kcore->top_table, UINT64_MAX << kcore->address_bits,
			      kcore->address_bits - TABLE_SHIFT);

	hashmap_clear(&walk.seen, NULL);
	return err;
}

uint64_t kcore_translate(struct kcore *kcore, uint64_t address, uint64_t *linear)
{
	const struct kcore_segment *ram = kcore_ram_at(kcore, address);
	uint64_t length = UINT64_MAX;

	*linear = address;
	if (!ram) {
		length = walk_tables(kcore, address, linear);
		if (!*linear)
			return length;
		ram = kcore_ram_at(kcore, *linear);
	}
	if (ram)
		return MIN(length, ram->address + ram->size - *linear);
	*linear = 0;
	return kcore->page_size - address % kcore->page_size;
}

bool kcore_read(struct kcore *kcore, uint64_t address, void *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		uint64_t linear, length = kcore_translate(kcore, address + done, &linear);
		const struct kcore_segment *ram = kcore_ram_at(kcore, linear);

		length = MIN(length, size - done);
		if (!ram || !read_fully(kcore, kcore->fd, (char *)buffer + done, length,
					ram->offset + linear - ram->address))
			return false;
		done += length;
	}
	return true;
}

uint64_t kcore_word(struct kcore *kcore, uint64_t address)
{
	uint64_t word;

	return kcore_read(kcore, address, &word, sizeof(word)) ? word : 0;
}

/* The image is the one segment with a physical address that is no part of the direct map. */
static int read_segments(struct kcore *kcore, uint64_t in_image, struct kcore_segment *image)
{
	Elf64_Ehdr file;

	if (!read_fully(kcore, kcore->fd, &file, sizeof(file), 0) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64)
		return -ENOEXEC;
	for (size_t i = 0; i < file.e_phnum; i++) {
		struct kcore_segment segment, *home;
		Elf64_Phdr header;

		if (!read_fully(kcore, kcore->fd, &header, sizeof(header),
				file.e_phoff + i * sizeof(header)))
			return -ENOEXEC;
		segment = (struct kcore_segment){ header.p_vaddr, header.p_memsz, header.p_paddr,
						  header.p_offset };
		if (header.p_type != PT_LOAD ||
		    (segment.physical == NOT_PHYSICAL && segment.size < kcore->vmalloc.size))
			continue;
		if (segment.physical == NOT_PHYSICAL)
			home = &kcore->vmalloc;
		else if (in_image - segment.address < segment.size)
			home = image;
		else
			home = ARRAY_APPEND(kcore->ram, kcore->ram_count, kcore->ram_capacity);
		if (!home)
			return -ENOMEM;
		*home = segment;
	}
	if (!kcore->ram_count || !image->size)
		return -ENOEXEC;
	qsort(kcore->ram, kcore->ram_count, sizeof(*kcore->ram), compare_addresses);
	return 0;
}

/*
 * The right depth is the one at which the top table maps itself, in the image and the direct map.
 */
static bool find_address_bits(struct kcore *kcore, uint64_t top_table)
{
	static const unsigned int usual[] = { 48, 57 };
	uint64_t expected = kcore_linear(kcore, kcore->top_table), in_image, in_map;

	for (size_t i = 0; i < ARRAY_SIZE(usual); i++) {
		kcore->address_bits = usual[i];
		walk_tables(kcore, top_table, &in_image);
		walk_tables(kcore, expected, &in_map);
		if (in_image == expected && in_map == expected)
			return true;
	}
	return false;
}

int kcore_map(struct kcore *kcore, uint64_t top_table, struct error *error)
{
	struct kcore_segment image = { 0 };
	int err = read_segments(kcore, top_table, &image);

	if (err == -ENOEXEC)
		return error_set(error, err,
				 "/proc/kcore does not describe this machine's RAM\n"
				 "  a container may have masked it: run on the host");
	kcore->tables = kcore_buffer_new(KCORE_TABLE_SLOTS * kcore->page_size);
	if (err || !kcore->tables)
		return -ENOMEM;
	/* Higher bits of an entry are flags, such as that of memory encryption. */
	kcore->physical_mask =
		UINT64_MAX >> __builtin_clzll(kcore_ram_end(kcore)) & -kcore->page_size;
	kcore->image_start = image.address & -GIB;
	kcore->top_table = image.physical + top_table - image.address;
	if (!find_address_bits(kcore, top_table))
		return error_set(error, -ENOTSUP,
				 "this kernel's page tables have a format that we do not know\n"
				 "  those of four and five levels are known");
	return 0;
}
