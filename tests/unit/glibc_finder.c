// SPDX-License-Identifier: GPL-2.0
/* The finder of glibc's blocks, on the image of a real heap that the tests then damage. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scan/finders/finders.h"
#include "scan/image/process_image.h"
#include "support/unit.h"
#include "util/array.h"
#include "util/search.h"
#include "util/units.h"

#define WORD sizeof(uint64_t)
#define PLANTED 3000
#define BINNED_SIZE 2000
#define MAX_BLOCKS 100000
#define ROUNDS 600
#define HEAP_ALIGNMENT (64 * MIB)

/* A sanitizer replaces malloc(), but not these. */
void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void glibc_free(void *block) __asm__("__libc_free");

/* What a thread of the child has left in its arena. */
struct planted {
	uint64_t kept[PLANTED], sizes[PLANTED], freed[PLANTED];
	uint64_t mapped;
};

static struct planted *arenas;
static struct file_cache cache;
static struct memory_image image;
static unsigned char *sound_bytes;
static struct heap_map sound, map;

/* The last block that it frees is in a bin. The first is in the tcache, while the thread lives. */
static void *plant(void *argument)
{
	struct planted *planted = argument;
	uint64_t seed = random_seed(planted - arenas);

	for (size_t i = 0; i < PLANTED; i++) {
		size_t size = i == PLANTED - 1 ? BINNED_SIZE : 1 + random_below(&seed, 900);

		planted->freed[i] = (uintptr_t)glibc_malloc(size);
		planted->sizes[i] = 1 + random_below(&seed, 900);
		planted->kept[i] = (uintptr_t)glibc_malloc(planted->sizes[i]);
	}
	planted->mapped = (uintptr_t)glibc_malloc(40 * MIB);
	for (size_t i = 0; i < PLANTED; i++)
		glibc_free((void *)planted->freed[i]);
	return NULL;
}

static void run_child(void)
{
	pthread_t thread;

	glibc_free(glibc_malloc(1));
	if (pthread_create(&thread, NULL, plant, &arenas[1]) || pthread_join(thread, NULL))
		_exit(1);
	plant(&arenas[0]);
	ptrace(PTRACE_TRACEME, 0, NULL, NULL);
	raise(SIGSTOP);
	_exit(0);
}

static void find(struct heap_map *found)
{
	require(!heap_map_reset(found, MAX_BLOCKS));
	require(!glibc_find_blocks(NULL, &image, found));
}

static int take_image(pid_t child)
{
	struct stopped_thread *thread =
		ARRAY_APPEND(image.threads, image.thread_count, image.thread_capacity);

	if (!thread || thread_read_registers(child, &thread->regs) ||
	    file_cache_init(&cache, NULL, 0) ||
	    process_files_load(&image.files, &cache, child, true) ||
	    process_image_read_regions(&image, child))
		return -1;
	/* This leaves out a sanitizer's shadow memory. */
	for (size_t i = 0; i < image.region_count; i++) {
		if (image.regions[i].end - image.regions[i].start > 2 * HEAP_ALIGNMENT)
			image.regions[i].written = 0;
	}
	return memory_image_reserve(&image, image.written + 64 * MIB) ||
	       process_image_take(&image, child);
}

static int set_up(void **state UNUSED)
{
	int status, failed;
	pid_t child;

	arenas = mmap(NULL, 2 * sizeof(*arenas), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	child = arenas == MAP_FAILED ? -1 : fork();
	if (!child)
		run_child();
	if (child < 0 || waitpid(child, &status, WUNTRACED) < 0 || !WIFSTOPPED(status))
		return -1;
	failed = take_image(child);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	sound_bytes = failed ? NULL : malloc(image.buffer_size);
	if (!sound_bytes)
		return -1;
	memcpy(sound_bytes, image.buffer, memory_image_size(&image));
	find(&sound);
	return 0;
}

static int tear_down(void **state UNUSED)
{
	heap_map_release(&sound);
	heap_map_release(&map);
	memory_image_release(&image);
	file_cache_release(&cache);
	free(sound_bytes);
	return 0;
}

static size_t offset_of(uint64_t address)
{
	const struct page_run *run = memory_image_run(&image, address);

	require(run);
	return run->offset + (address - run->start);
}

static uint64_t peek(uint64_t address)
{
	uint64_t word;

	memcpy(&word, sound_bytes + offset_of(address), WORD);
	return word;
}

static void poke(uint64_t address, uint64_t word)
{
	memcpy(image.buffer + offset_of(address), &word, WORD);
}

static const struct block *block_at(const struct heap_map *in, uint64_t address)
{
	size_t at = SEARCH_FIRST(i, in->block_count, in->blocks[i].address >= address);

	return at < in->block_count && in->blocks[at].address == address ? &in->blocks[at] : NULL;
}

static void check_contract(const struct heap_map *found)
{
	uint64_t end = 0, bytes = 0;

	require(found->block_count == found->totals.blocks);
	for (const struct block *block = found->blocks; block < found->blocks + found->block_count;
	     block++) {
		const struct address_range *heap = range_list_find(&found->heaps, block->address);

		require(block->address >= end);
		end = block->address + block->size;
		bytes += block->size;
		require(heap && end <= heap->end);
	}
	require(bytes == found->totals.bytes);
}

/* Returns how many planted blocks the finder misses while one word is wrong. */
static size_t missed_with(uint64_t address, uint64_t word, const char *doubt)
{
	size_t missed = 0;

	poke(address, word);
	find(&map);
	poke(address, peek(address));
	check_contract(&map);
	if (!map.doubt[0] || !strstr(map.doubt, doubt))
		fail_msg("the doubt is \"%s\", and not of \"%s\"", map.doubt, doubt);
	for (size_t i = 0; i < PLANTED; i++)
		missed += !block_at(&map, arenas[0].kept[i]) + !block_at(&map, arenas[1].kept[i]);
	return missed;
}

TEST(a_sound_heap_gives_the_blocks_in_use_and_no_others)
{
	assert_string_equal(sound.allocator, "glibc");
	assert_string_equal(sound.doubt, "");
	check_contract(&sound);
	for (const struct planted *planted = arenas; planted < arenas + 2; planted++) {
		for (size_t i = 0; i < PLANTED; i++) {
			const struct block *block = block_at(&sound, planted->kept[i]);

			require(block);
			assert_in_range(block->size, planted->sizes[i], planted->sizes[i] + 40);
			assert_null(block_at(&sound, planted->freed[i]));
			assert_null(range_list_find(&sound.records, planted->kept[i]));
		}
		assert_non_null(block_at(&sound, planted->mapped));
	}
}

static int read_sound_bytes(void *context UNUSED, uint64_t address, void *bytes, size_t size)
{
	memcpy(bytes, sound_bytes + offset_of(address), size);
	return 0;
}

static void close_nothing(void *context UNUSED)
{
}

TEST(a_window_with_no_threads_gives_the_same_blocks)
{
	struct image_reader reader = { read_sound_bytes, close_nothing };
	size_t size = memory_image_size(&image);

	require(!memory_image_stream(&image, &reader));
	image.thread_count = 0;
	find(&map);
	image.thread_count = 1;
	require(!memory_image_reserve(&image, size));
	memcpy(image.buffer, sound_bytes, size);
	assert_string_equal(map.doubt, "");
	assert_memory_equal(&map.totals, &sound.totals, sizeof(map.totals));
	for (size_t i = 0; i < sound.block_count; i++)
		assert_int_equal(map.blocks[i].address, sound.blocks[i].address);
}

TEST(a_wrong_size_is_doubted_and_costs_only_the_blocks_near_it)
{
	static const uint64_t sizes[] = { 0, 0x11, 0x4141414141414141, 0x40001, UINT64_MAX - 14 };
	uint64_t seed = random_seed(0);

	for (size_t i = 0; i < 20 * ARRAY_SIZE(sizes); i++) {
		uint64_t block = arenas[i % 2].kept[random_below(&seed, PLANTED)];
		uint64_t size = sizes[i % ARRAY_SIZE(sizes)];

		/* A size that leads to another chunk hides those between. */
		if (size == 0x40001 && memory_image_run(&image, block - WORD + size) &&
		    peek(block - WORD + size - 1))
			continue;
		assert_in_range(missed_with(block - WORD, size, "corrupt"), 0, 3);
	}
}

TEST(damaged_records_are_doubted_and_cost_no_block)
{
	uint64_t cached = arenas[0].freed[0], binned = arenas[1].freed[PLANTED - 1];
	uint64_t mapped = arenas[0].mapped;

	assert_int_equal(missed_with(binned, binned - 2 * WORD, "bins"), 0);
	assert_int_equal(missed_with(mapped - WORD, 0, "mmapped"), 0);
	assert_int_equal(missed_with(mapped - WORD, peek(mapped - WORD) - 64 * KIB, "mmapped"), 0);
	/* These are a cycle, with a link that is mangled or plain. */
	assert_int_equal(missed_with(cached, cached ^ cached >> 12, "tcache"), 0);
	assert_int_equal(missed_with(cached, cached, "tcache"), 0);
}

static uint64_t random_word_in(uint64_t *seed, const struct range_list *list)
{
	struct address_range range = list->ranges[random_below(seed, list->count)];

	return (range.start + random_below(seed, range.end - range.start)) & -WORD;
}

/* It is a word that the finder is likely to read. */
static uint64_t random_place(uint64_t *seed)
{
	const struct planted *planted = &arenas[random_below(seed, 2)];
	uint64_t shift = (random_below(seed, 4) - 2) * WORD;

	switch (random_below(seed, 8)) {
	case 0:
		return planted->kept[random_below(seed, PLANTED)] + shift;
	case 1:
		return planted->freed[random_below(seed, PLANTED)] + shift;
	case 2:
		return planted->mapped + shift;
	case 3:
		return sound.records.ranges[random_below(seed, sound.records.count)].start +
		       random_below(seed, 20) * WORD;
	case 4:
		return sound.records.ranges[random_below(seed, sound.records.count)].end -
		       random_below(seed, 8) * WORD;
	default:
		return random_word_in(seed, &sound.records);
	}
}

static uint64_t random_value(uint64_t *seed, uint64_t place)
{
	uint64_t other = random_place(seed);

	switch (random_below(seed, 7)) {
	case 0:
		return 0;
	case 1:
		return random_next(seed) >> random_below(seed, 64);
	case 2:
		return peek(place) ^ UINT64_C(1) << random_below(seed, 64);
	case 3:
		return -random_below(seed, 8 * KIB);
	case 4:
		return other;
	case 5:
		return other ^ place >> 12;
	default:
		return memory_image_run(&image, other) ? peek(other) : place;
	}
}

TEST(no_damage_breaks_the_contract)
{
	uint64_t doubted = 0;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		uint64_t seed = random_seed(round), places[32];
		size_t count = 0;

		while (count < 1U << round % 6) {
			uint64_t place = random_place(&seed);

			if (memory_image_run(&image, place))
				poke(places[count++] = place, random_value(&seed, place));
		}
		find(&map);
		while (count--)
			poke(places[count], peek(places[count]));
		check_contract(&map);
		doubted += map.doubt[0] != 0;
	}
	assert_true(doubted > ROUNDS / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sound_heap_gives_the_blocks_in_use_and_no_others),
		cmocka_unit_test(a_window_with_no_threads_gives_the_same_blocks),
		cmocka_unit_test(a_wrong_size_is_doubted_and_costs_only_the_blocks_near_it),
		cmocka_unit_test(damaged_records_are_doubted_and_cost_no_block),
		cmocka_unit_test(no_damage_breaks_the_contract),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
