// SPDX-License-Identifier: GPL-2.0
/* The finder of jemalloc's blocks, on a copy of a real heap whose records are then damaged. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scan/finders/finders.h"
#include "scan/image/image_window.h"
#include "scan/image/process_image.h"
#include "support/unit.h"
#include "util/array.h"
#include "util/units.h"

#define MAX_BLOCKS 200000
#define ROUNDS 1000
#define WORD sizeof(uint64_t)

/* It leaves blocks of many sizes in three arenas, and in the caches of three threads. */
static const char script[] =
	"import os, signal, threading\n"
	"held, ready = [], threading.Barrier(3)\n"
	"def work(waits):\n"
	"    blocks = [b'x' * (i * 37 % 3000) for i in range(1500)]\n"
	"    blocks += [b'x' * (9000 * i) for i in range(8)]\n"
	"    held.append(blocks[::2])\n"
	"    del blocks\n"
	"    ready.wait()\n"
	"    if waits:\n"
	"        os.read(sleeper, 1)\n"
	"sleeper = os.pipe()[0]\n"
	"threads = [threading.Thread(target=work, args=[True]) for _ in 'ab']\n"
	"for thread in threads:\n"
	"    thread.start()\n"
	"work(False)\n"
	"def is_asleep(thread):\n"
	"    with open(f'/proc/self/task/{thread.native_id}/syscall') as call:\n"
	"        return call.read().split()[1:2] == [hex(sleeper)]\n"
	"while not all(map(is_asleep, threads)):\n"
	"    os.sched_yield()\n"
	"os.kill(os.getpid(), signal.SIGSTOP)\n";

struct sample {
	struct file_cache cache;
	struct memory_image image;
	struct heap_map sound;
	/* These are the words of the copy that lie in jemalloc's records, and are not zero. */
	uint64_t **words;
	size_t word_count, word_capacity;
};

static pid_t start_target(void)
{
	pid_t pid = fork();
	int status;

	require(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execle("/usr/bin/python3", "/usr/bin/python3", "-S", "-c", script, NULL,
		       (const char *[]){ "LD_PRELOAD=libjemalloc.so.2", "MALLOC_CONF=narenas:3",
					 NULL });
		_exit(1);
	}
	require(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status));
	return pid;
}

static unsigned char *copy_of(const struct memory_image *image, uint64_t address)
{
	const struct page_run *run = memory_image_run(image, address);

	return run ? image->buffer + run->offset + (address - run->start) : NULL;
}

static void find(struct memory_image *image, struct heap_map *map)
{
	require(!heap_map_reset(map, MAX_BLOCKS));
	assert_int_equal(jemalloc_find_blocks(NULL, image, map), 0);
}

static void list_words(struct sample *sample)
{
	const struct range_list *records = &sample->sound.records;
	struct memory memory = memory_image_memory(&sample->image);

	for (size_t i = 0; i < records->count; i++) {
		uint64_t at = records->ranges[i].start;
		struct extent extent;

		while (memory_next(&memory, &at, records->ranges[i].end, &extent)) {
			uint64_t *word = (void *)copy_of(&sample->image, extent.start);

			for (size_t left = (extent.end - extent.start) / WORD; left--; word++)
				require(!*word || !ARRAY_PUSH(sample->words, sample->word_count,
							      sample->word_capacity, word));
		}
	}
}

static int take_sample(void **state)
{
	struct sample *sample = *state = calloc(1, sizeof(*sample));
	pid_t pid = start_target();

	require(sample && !file_cache_init(&sample->cache, NULL, 0));
	require(!process_files_load(&sample->image.files, &sample->cache, pid, true));
	require(!process_image_read_regions(&sample->image, pid));
	require(!memory_image_reserve(&sample->image, 2 * sample->image.written));
	require(!process_image_take(&sample->image, pid));
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	find(&sample->image, &sample->sound);
	list_words(sample);
	return 0;
}

static int free_sample(void **state)
{
	struct sample *sample = *state;

	heap_map_release(&sample->sound);
	memory_image_release(&sample->image);
	file_cache_release(&sample->cache);
	free(sample->words);
	free(sample);
	return 0;
}

static bool has_same_totals(const struct heap_map *a, const struct heap_map *b)
{
	return a->totals.blocks == b->totals.blocks && a->totals.bytes == b->totals.bytes &&
	       a->totals.allocated == b->totals.allocated;
}

static bool has_same_blocks(const struct heap_map *a, const struct heap_map *b)
{
	for (size_t i = 0; i < MIN(a->block_count, b->block_count); i++) {
		if (a->blocks[i].address != b->blocks[i].address ||
		    a->blocks[i].size != b->blocks[i].size)
			return false;
	}
	return has_same_totals(a, b);
}

static void check_order(const struct heap_map *map)
{
	uint64_t end = 0;

	for (const struct block *block = map->blocks; block < map->blocks + map->block_count;
	     block++) {
		const struct address_range *heap = range_list_find(&map->heaps, block->address);

		require(block->size && block->address >= end);
		end = block->address + block->size;
		require(heap && end <= heap->end);
	}
}

static void a_sound_heap_raises_no_doubt(void **state)
{
	const struct heap_map *map = &((struct sample *)*state)->sound;

	assert_string_equal(map->doubt, "");
	assert_string_equal(map->allocator, "jemalloc");
	assert_in_range(map->block_count, 3 * 600, MAX_BLOCKS - 1);
	check_order(map);
	for (size_t i = 0; i < map->block_count; i++)
		assert_null(range_list_find(&map->records, map->blocks[i].address));
}

static int read_copy(void *context, uint64_t address, void *bytes, size_t size)
{
	return memory_image_read(context, address, bytes, size) ? 0 : -EFAULT;
}

static void keep_copy(void *context UNUSED)
{
}

static void a_window_gives_the_same_blocks_as_a_copy(void **state)
{
	struct sample *sample = *state;
	struct memory_image streamed = sample->image;
	struct heap_map map = { 0 };

	streamed.buffer = NULL;
	require(!memory_image_stream(
		&streamed, &(struct image_reader){ read_copy, keep_copy, &sample->image }));
	find(&streamed, &map);
	assert_string_equal(map.doubt, "");
	assert_true(has_same_blocks(&map, &sample->sound));
	image_window_free(streamed.window);
	heap_map_release(&map);
}

static uint64_t *random_word(const struct sample *sample, uint64_t *seed)
{
	return sample->words[random_below(seed, sample->word_count)];
}

/* Most words are statistics or old slots, whose loss changes nothing. */
static void a_lost_word_that_changes_the_totals_raises_a_doubt(void **state)
{
	struct sample *sample = *state;
	struct heap_map map = { 0 };
	int doubts = 0;

	for (uint64_t round = 0; round < ROUNDS; round++) {
		uint64_t seed = random_seed(round), *word = random_word(sample, &seed), old = *word;

		*word = round % 2 ? random_next(&seed) : 0;
		find(&sample->image, &map);
		check_order(&map);
		if (!map.doubt[0] && !has_same_totals(&map, &sample->sound))
			fail_msg("%#" PRIx64 " became %#" PRIx64 " unnoticed", old, *word);
		doubts += map.doubt[0] != 0;
		*word = old;
	}
	assert_in_range(doubts, ROUNDS / 10, ROUNDS);
	heap_map_release(&map);
}

/* Words are copied over each other, which makes circles, and have single bits turned over. */
static void heavy_damage_still_gives_blocks_in_order(void **state)
{
	struct sample *sample = *state;
	struct heap_map map = { 0 };
	struct {
		uint64_t *word, old;
	} changes[512];

	for (uint64_t round = 0; round < ROUNDS; round++) {
		uint64_t seed = random_seed(ROUNDS + round);
		size_t count = ARRAY_SIZE(changes) >> round % 8;

		for (size_t i = 0; i < count; i++) {
			uint64_t *word = changes[i].word = random_word(sample, &seed);

			changes[i].old = *word;
			if (i % 2)
				*word = *random_word(sample, &seed);
			else
				*word ^= UINT64_C(1) << random_below(&seed, 64);
		}
		find(&sample->image, &map);
		check_order(&map);
		assert_string_equal(map.allocator, "jemalloc");
		assert_true(map.doubt[0] || count < ARRAY_SIZE(changes));
		while (count--)
			*changes[count].word = changes[count].old;
	}
	heap_map_release(&map);
}

/* With its tables gone, it is like a release whose layout we do not know. */
static void an_unknown_layout_raises_a_doubt(void **state)
{
	struct sample *sample = *state;
	static const uint64_t first_class[] = { 8, 4 * KIB };
	unsigned char *table = sample->image.buffer;
	struct heap_map map = { 0 };

	for (size_t i = 0; i < sample->image.files.count; i++) {
		const struct process_file *in = &sample->image.files.files[i];
		struct address_range globals = process_file_globals(in);

		for (uint64_t at = globals.start;
		     in->file->role == FILE_ALLOCATOR && at < globals.end; at += WORD) {
			unsigned char *copy = copy_of(&sample->image, at);

			if (copy && !memcmp(copy, first_class, sizeof(first_class)))
				table = copy;
		}
	}
	require(table != sample->image.buffer);
	*table ^= 1;
	find(&sample->image, &map);
	*table ^= 1;
	assert_string_equal(map.allocator, "jemalloc");
	assert_non_null(strstr(map.doubt, "not those of a release"));
	heap_map_release(&map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sound_heap_raises_no_doubt),
		cmocka_unit_test(a_window_gives_the_same_blocks_as_a_copy),
		cmocka_unit_test(a_lost_word_that_changes_the_totals_raises_a_doubt),
		cmocka_unit_test(heavy_damage_still_gives_blocks_in_order),
		cmocka_unit_test(an_unknown_layout_raises_a_doubt),
	};

	return cmocka_run_group_tests(tests, take_sample, free_sample);
}
