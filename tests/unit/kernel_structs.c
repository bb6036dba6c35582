// SPDX-License-Identifier: GPL-2.0
/* The readers of kernel memory, on a small machine that lies in a file. */
#include <byteswap.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "scan/kernel/kernel_globals.h"
#include "scan/kernel/kernel_search.h"
#include "support/unit.h"

#define PAGE UINT64_C(4096)
#define RAM_PAGES 16
#define LINEAR UINT64_C(0xffff888000000000)
#define MAPPED UINT64_C(0xffffc90000000000)
#define TABLE_ENTRY 3 /* present, and no huge page */
#define KEY UINT64_C(0x1234567890abcdef)

enum {
	TABLES_AT = 1 * PAGE, /* four levels */
	CACHE_AT = 6 * PAGE,
	DESCRIPTORS_AT = 7 * PAGE,
	SLAB_AT = 8 * PAGE,
	SLAB_SIZE = 2 * PAGE,
	SPARE_AT = 12 * PAGE,
};

struct fake_machine {
	struct kernel_memory kernel;
	struct kernel_layout layout;
	struct kcore_segment ram;
	unsigned char *bytes;
};

static struct layout_member word_at(uint32_t index)
{
	return (struct layout_member){ index * sizeof(uint64_t), sizeof(uint64_t), 1 };
}

static void put(struct fake_machine *machine, uint64_t physical, uint64_t word)
{
	memcpy(machine->bytes + physical, &word, sizeof(word));
}

static void machine_open(struct fake_machine *machine)
{
	int fd = memfd_create("kcore", MFD_CLOEXEC);

	assert_int_equal(ftruncate(fd, 2 * RAM_PAGES * PAGE), 0);
	*machine = (struct fake_machine){
		.ram = { LINEAR, RAM_PAGES * PAGE },
		.bytes =
			mmap(NULL, 2 * RAM_PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0),
		.layout.page.whole = { 0, 64, 1 },
		.layout.slab = { word_at(0), word_at(1), word_at(2), word_at(3) },
		.layout.cache = { .size = word_at(0), word_at(1), word_at(2), word_at(3) },
		.layout.missing[PART_CPU_SLABS] = "kmem_cache.cpu_slab",
	};
	machine->kernel = (struct kernel_memory){
		.kcore = { fd, -1, PAGE, 12, &machine->ram, 1, .top_table = TABLES_AT,
			   .physical_mask = UINT32_MAX & -PAGE, .address_bits = 48,
			   .tables = kcore_buffer_new(KCORE_TABLE_SLOTS * PAGE) },
		.layout = &machine->layout,
		.descriptors = { LINEAR + DESCRIPTORS_AT,
				 LINEAR + DESCRIPTORS_AT + RAM_PAGES * 64 },
	};
}

static void machine_close(struct fake_machine *machine)
{
	machine->kernel.kcore.ram = NULL;
	kernel_memory_close(&machine->kernel);
	munmap(machine->bytes, 2 * RAM_PAGES * PAGE);
}

static void map_page(struct fake_machine *machine, uint64_t address, uint64_t physical)
{
	for (uint64_t level = 0; level < 4; level++)
		put(machine, TABLES_AT + level * PAGE + (address >> (39 - 9 * level) & 511) * 8,
		    (level == 3 ? physical : TABLES_AT + (level + 1) * PAGE) | TABLE_ENTRY);
}

TEST(a_mapping_is_read_page_by_page_and_only_where_it_is_ram)
{
	struct fake_machine machine;
	struct kcore *kcore = &machine.kernel.kcore;
	uint64_t words[2], before;

	machine_open(&machine);
	map_page(&machine, MAPPED, SPARE_AT + PAGE);
	map_page(&machine, MAPPED + PAGE, SPARE_AT);
	map_page(&machine, MAPPED + 2 * PAGE, RAM_PAGES * PAGE);
	put(&machine, SPARE_AT + 2 * PAGE - 8, 11);
	put(&machine, SPARE_AT, 22);
	put(&machine, RAM_PAGES * PAGE, 33);
	assert_true(kcore_read(kcore, MAPPED + PAGE - 8, words, sizeof(words)));
	assert_true(words[0] == 11 && words[1] == 22);

	before = kcore->bytes_read;
	assert_false(kcore_read(kcore, MAPPED + 2 * PAGE, words, 8));
	assert_false(kcore_read(kcore, MAPPED + 3 * PAGE, words, 8));
	assert_false(kcore_read(kcore, 0, words, 8));
	assert_int_equal(kcore->bytes_read, before);
	assert_int_equal(kcore->failure, 0);
	machine_close(&machine);
}

static int count_entry(void *context, uint64_t entry UNUSED)
{
	++*(int *)context;
	return 0;
}

TEST(a_list_that_does_not_lead_back_ends_the_walk)
{
	const struct layout_member link = { 0 };
	struct fake_machine machine;
	int count = 0;

	machine_open(&machine);
	for (uint64_t i = 0; i < 10; i++) {
		put(&machine, SPARE_AT + i * 16, LINEAR + SPARE_AT + (i + 1) % 10 * 16);
		put(&machine, SPARE_AT + i * 16 + 8, LINEAR + SPARE_AT + (i + 9) % 10 * 16);
	}
	assert_int_equal(
		kernel_list_visit(&machine.kernel, LINEAR + SPARE_AT, &link, count_entry, &count),
		0);
	assert_int_equal(count, 9);
	for (size_t i = 0; i < 3; i++) {
		const uint64_t wrong[] = { 0, LINEAR + SPARE_AT + 32,
					   UINT64_C(0xdead000000000100) };

		put(&machine, SPARE_AT + 5 * 16, wrong[i]);
		assert_int_equal(kernel_list_visit(&machine.kernel, LINEAR + SPARE_AT, &link,
						   count_entry, &count),
				 -EAGAIN);
	}
	machine_close(&machine);
}

static uint64_t link_of(uint64_t pfn)
{
	return LINEAR + DESCRIPTORS_AT + pfn * 64;
}

TEST(a_page_that_nobody_counts_is_free_only_if_its_block_is_on_a_list)
{
	const uint64_t head = LINEAR + SPARE_AT, poison = UINT64_C(0xdead000000000100);
	const struct {
		uint64_t next, previous, references;
		bool is_free;
	} pages[] = {
		{ poison, poison, 1 }, /* a live block of four */
		{ link_of(1), link_of(1) },
		{ link_of(4), head }, /* a stale link */
		{ 0 },
		{ link_of(6), head, 0, true }, /* a free block of two */
		{ poison, poison, 0, true },
		{ link_of(9), link_of(4), 0, true },
		{ link_of(7), link_of(7), 1 },
		{ link_of(8), link_of(8), 1 },
		{ head, link_of(6), 0, true },
		{ 0 }, /* no block that starts at 9 reaches it */
		{ link_of(4), head, 0, true }, /* it is taken off its list as we look */
	};
	struct page_window window = { LINEAR, LINEAR + ARRAY_SIZE(pages) * PAGE,
				      ARRAY_SIZE(pages) };
	unsigned char descriptors[ARRAY_SIZE(pages) * 64];
	struct fake_machine machine;

	machine_open(&machine);
	machine.layout.page.list = word_at(0);
	machine.layout.page.refcount = word_at(2);
	put(&machine, SPARE_AT, link_of(4));
	put(&machine, SPARE_AT + 8, link_of(9));
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
		memcpy(machine.bytes + DESCRIPTORS_AT + i * 64, &pages[i], 3 * sizeof(uint64_t));
		window.uses[i] = PAGE_KERNEL;
	}
	memcpy(descriptors, machine.bytes + DESCRIPTORS_AT, sizeof(descriptors));
	put(&machine, link_of(11) - LINEAR, poison);
	free_pages_drop(&machine.kernel, &window, descriptors);
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
		assert_int_equal(window.uses[i], pages[i].is_free ? PAGE_FREE : PAGE_KERNEL);
	machine_close(&machine);
}

enum slab_damage {
	SLAB_INTACT,
	SLAB_MISCOUNTED,
	SLAB_LOOPED,
	SLAB_LEFT,
	SLAB_DAMAGES
};

/* Frees random objects in random order, and returns whether they were decoded. */
static bool try_slab(struct fake_machine *machine, uint64_t *seed, enum slab_damage damage)
{
	uint64_t size = 32 + 8 * random_below(seed, 60), count = SLAB_SIZE / size;
	uint64_t pad = 8 * random_below(seed, 2), offset = 8 * random_below(seed, 3), head = 0;
	uint64_t descriptor = DESCRIPTORS_AT + SLAB_AT / PAGE * 64, free_count = 0;
	bool hardened = random_below(seed, 2), is_free[SLAB_SIZE / 32] = { 0 }, decoded;
	struct slub_caches caches = { &machine->kernel };
	unsigned char copy[SLAB_SIZE];
	struct slub_slab slab = { LINEAR + SLAB_AT, SLAB_SIZE, copy };
	const uint64_t cache[] = { size, size - pad, offset, pad, KEY };

	machine->layout.cache.random = hardened ? word_at(4) : (struct layout_member){ 0 };
	memcpy(machine->bytes + CACHE_AT, cache, sizeof(cache));
	for (uint64_t tries = 1 + random_below(seed, 2 * count); tries; tries--) {
		uint64_t index = random_below(seed, count), object = SLAB_AT + pad + index * size;

		if (is_free[index])
			continue;
		if (!head && damage >= SLAB_LOOPED)
			head = LINEAR +
			       (damage == SLAB_LOOPED ? object : SLAB_AT + SLAB_SIZE + pad);
		put(machine, object + offset,
		    hardened ? head ^ KEY ^ bswap_64(LINEAR + object + offset) : head);
		head = LINEAR + object;
		is_free[index] = true;
		free_count++;
	}
	put(machine, descriptor, LINEAR + CACHE_AT);
	put(machine, descriptor + 8, head);
	put(machine, descriptor + 16, count - free_count + (damage == SLAB_MISCOUNTED));
	put(machine, descriptor + 24, count);
	memcpy(copy, machine->bytes + SLAB_AT, sizeof(copy));
	decoded = slub_slab_decode(&slab, &caches, machine->bytes + descriptor);
	for (size_t i = 0; decoded && i < count; i++)
		assert_int_equal(slub_is_free(&slab, i), is_free[i]);
	slub_caches_clear(&caches);
	return decoded;
}

TEST(a_freelist_is_decoded_exactly_or_not_at_all)
{
	struct fake_machine machine;
	uint64_t seed = 1;

	machine_open(&machine);
	for (int round = 0; round < 2000; round++) {
		enum slab_damage damage = round % SLAB_DAMAGES;

		assert_int_equal(try_slab(&machine, &seed, damage), damage == SLAB_INTACT);
	}
	machine_close(&machine);
}

TEST(a_dead_namespace_holds_nothing_but_the_next_one)
{
	const uint64_t size = 64, first = SPARE_AT + size, second = first + 2 * size;
	const uint64_t reused = second + 2 * size, link = 24;
	struct fake_machine machine;
	struct kernel_search search = { .budget = 1 << 20 };

	machine_open(&machine);
	machine.layout.symbol.dead_namespaces = LINEAR + SPARE_AT;
	machine.layout.net.whole.size = size;
	machine.layout.net.list = word_at(0);
	machine.layout.net.dead_link = word_at(link / 8);
	put(&machine, SPARE_AT, LINEAR + first + link);
	put(&machine, first + 8, LIST_POISON2);
	put(&machine, first + link, LINEAR + second + link);
	put(&machine, second + 8, LIST_POISON2);
	put(&machine, second + link, LINEAR + reused + link);
	search.kernel = machine.kernel;
	assert_int_equal(dead_namespaces_exclude(&search), 0);
	for (uint64_t at = SPARE_AT; at < reused + size; at += 8) {
		bool is_inside = at - first < size || at - second < size;

		assert_int_equal(range_list_find(&search.dead, LINEAR + at) != NULL,
				 is_inside && at % size != link);
	}
	range_list_release(&search.dead);
	machine_close(&machine);
}

TEST(a_page_that_was_a_slab_does_not_hold_its_neighbours_by_the_old_freelist)
{
	const uint64_t was_slab = link_of(SLAB_AT / PAGE) + 8, other = link_of(SPARE_AT / PAGE) + 8;
	unsigned char bytes[PAGE];
	uint64_t address = 0, word;
	struct fake_machine machine;
	struct kernel_search search = { .cached = { bytes, &address, 1 } };
	struct memory memory = search_memory(&search);

	machine_open(&machine);
	put(&machine, was_slab - LINEAR, LINEAR + SLAB_AT + 3 * PAGE + 128);
	put(&machine, other - LINEAR, LINEAR + CACHE_AT);
	search.kernel = machine.kernel;
	assert_true(memory_word(&memory, was_slab, &word) && !word);
	assert_true(memory_word(&memory, other, &word) && word == LINEAR + CACHE_AT);
	machine_close(&machine);
}

TEST(the_mark_of_a_section_is_no_variable)
{
	static const char *const names[] = { "before", "__start_unused", "after", "last" };
	struct kernel_layout layout = { .symbol = { .text = 1, .bss = PAGE } };
	struct kernel_globals globals = { 0 };

	for (size_t i = 0; i < 4; i++) {
		struct kallsyms_line line = { (i + 1) * PAGE, 'b', names[i] };

		assert_int_equal(kernel_globals_add_line(&globals, &layout, &line), 0);
	}
	assert_int_equal(globals.count, 3);
	assert_int_equal(globals.items[0].size, PAGE);
	assert_string_equal(globals.items[1].name, "after");
	kernel_globals_release(&globals);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapping_is_read_page_by_page_and_only_where_it_is_ram),
		cmocka_unit_test(a_list_that_does_not_lead_back_ends_the_walk),
		cmocka_unit_test(a_page_that_nobody_counts_is_free_only_if_its_block_is_on_a_list),
		cmocka_unit_test(a_freelist_is_decoded_exactly_or_not_at_all),
		cmocka_unit_test(a_dead_namespace_holds_nothing_but_the_next_one),
		cmocka_unit_test(
			a_page_that_was_a_slab_does_not_hold_its_neighbours_by_the_old_freelist),
		cmocka_unit_test(the_mark_of_a_section_is_no_variable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
