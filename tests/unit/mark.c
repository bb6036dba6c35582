// SPDX-License-Identifier: GPL-2.0
/* The marker and the map of freed memory, against models that are too simple to be wrong. */
#include "scan/mark.h"

#include <stdlib.h>
#include <string.h>

#include "scan/block_graph.h"
#include "scan/process/freed_map.h"
#include "support/unit.h"

#define PAGE 256
#define PAGES 32
#define SIZE (PAGES * PAGE)
#define MAX_BLOCKS 100
#define ROOTS_SIZE 512

struct world {
	uint64_t base;
	unsigned char bytes[SIZE + 8];
	bool absent[PAGES];
	struct block blocks[MAX_BLOCKS];
	size_t count;
	uint64_t graph_memory; /* or 0 for no graph */
	size_t listed; /* blocks that the graph had a list for */
};

static bool find(void *context, uint64_t address, struct extent *extent)
{
	struct world *world = context;

	for (size_t page = 0; page < PAGES; page++) {
		uint64_t start = world->base + page * PAGE;

		*extent = (struct extent){ start, start + PAGE, &world->bytes[page * PAGE] };
		if (!world->absent[page] && extent->end > address)
			return true;
	}
	return false;
}

static void put(struct world *world, uint64_t offset, uint64_t word)
{
	memcpy(&world->bytes[offset], &word, sizeof(word));
}

static bool is_untraced(void *context UNUSED, uint64_t address)
{
	return address % 3;
}

static void mark(struct world *world, size_t stride, uint64_t in_register)
{
	struct marker *marker =
		marker_new(world->blocks, world->count, &(struct memory){ find, world }, stride);
	struct block_graph graph = { 0 };
	struct edge_list edges;

	require(marker);
	marker_add_range(marker, world->base, world->base + ROOTS_SIZE);
	marker_add_bytes(marker, &in_register, sizeof(in_register));
	marker_build_graph(marker, &graph,
			   &(struct graph_options){ world->graph_memory, 1, is_untraced });
	marker_finish(marker);
	marker_free(marker);
	for (size_t i = 0; i < world->count; i++)
		world->listed += block_graph_edges(&graph, i, 0, &edges);
	block_graph_release(&graph);
}

static bool points_to(const struct world *world, uint64_t start, uint64_t size,
		      const struct block *block)
{
	uint64_t reach = block->end_rule == END_COUNTS ? 9 : (MAX(block->size, 1) + 7) / 8 * 8;

	for (uint64_t at = start - world->base; at < start - world->base + size; at++) {
		uint64_t word;

		memcpy(&word, &world->bytes[at], sizeof(word));
		if (!world->absent[at / PAGE] &&
		    word % (UINT64_C(1) << 47) - block->address < reach)
			return true;
	}
	return false;
}

static void mark_naively(struct world *world)
{
	struct block *blocks = world->blocks, *end = blocks + world->count;

	for (struct block *to = blocks; to < end; to++) {
		if (points_to(world, world->base, ROOTS_SIZE, to))
			to->reachability = REACHABLE;
	}
	for (bool changed = true; changed;) {
		changed = false;
		for (struct block *from = blocks; from < end; from++) {
			for (struct block *to = blocks; to < end; to++) {
				enum reachability reachability = from->reachability == REACHABLE ?
									 REACHABLE :
									 INDIRECTLY_LOST;
				uint64_t size =
					from->size + (reachability == REACHABLE ? from->slack : 0);

				if (from != to && to->reachability < reachability &&
				    points_to(world, from->address, size, to)) {
					to->reachability = reachability;
					changed = true;
				}
			}
		}
	}
}

static void randomize(struct world *world, uint64_t *seed)
{
	uint64_t offset = ROOTS_SIZE;

	/* Across the border of two zones, as often as not. */
	world->base =
		((1 + random_below(seed, 1 << 22)) << 24) - random_below(seed, 2 * PAGES) * PAGE;
	/* Of two prefixes too; or at the bottom, as the heap of a program that is not a PIE. */
	if (!random_below(seed, 3))
		world->base =
			(random_below(seed, 4) << 40 ?: 1 << 16) - random_below(seed, PAGES) * PAGE;
	for (size_t page = 0; page < PAGES; page++)
		world->absent[page] = !random_below(seed, 10);
	for (size_t wanted = random_below(seed, MAX_BLOCKS);
	     world->count < wanted && offset < SIZE - 1000;) {
		uint64_t size = random_below(seed, 3) ? random_below(seed, 130) : 8;

		/* An array with more pointers than the graph lists. */
		if (!random_below(seed, 100)) {
			size = 600;
			for (uint64_t at = 0; at < size; at += 8)
				put(world, offset + at, world->base + random_below(seed, offset));
		}
		world->blocks[world->count++] = (struct block){
			world->base + offset, size,
			.end_rule = size == 8 ? END_COUNTS : END_NEVER_COUNTS,
			.slack = (uint32_t)random_below(seed, 2) * (uint32_t)random_below(seed, 40),
			.reachability = random_below(seed, 30) ? DIRECTLY_LOST : REACHABLE
		};
		offset += roundup(MAX(size, 1), 8) + 8 * random_below(seed, 3);
	}
	for (size_t pointers = random_below(seed, 400); pointers; pointers--)
		put(world, random_below(seed, offset),
		    (world->base + random_below(seed, offset + 16)) |
			    (random_below(seed, 4) ? 0 : random_next(seed) << 47));
}

/* Returns the share of the blocks that the graph had a list for, in percent. */
static size_t compare_with_model(uint64_t graph_memory)
{
	size_t seen[REACHABLE + 1] = { 0 }, blocks = 0, listed = 0;

	for (uint64_t run = 0; run < 200; run++) {
		uint64_t seed = random_seed(run);
		struct world world = { .graph_memory = graph_memory }, model;

		randomize(&world, &seed);
		model = world;
		mark(&world, 1, 0);
		mark_naively(&model);
		for (size_t i = 0; i < world.count; i++) {
			assert_int_equal(world.blocks[i].reachability,
					 model.blocks[i].reachability);
			seen[world.blocks[i].reachability]++;
		}
		blocks += world.count;
		listed += world.listed;
	}
	for (size_t reachability = 0; reachability < ARRAY_SIZE(seen); reachability++)
		assert_true(seen[reachability] > 500);
	return 100 * listed / blocks;
}

TEST(agrees_with_the_naive_way)
{
	assert_int_equal(compare_with_model(0), 0);
}

TEST(so_it_does_with_a_graph_of_all_blocks_or_of_the_first_few)
{
	assert_in_range(compare_with_model(UINT64_MAX), 50, 99);
	assert_in_range(compare_with_model(4900), 10, 60);
}

/* Two blocks of 40 bytes, 48 apart, as glibc lays them out. */
static struct world pair_at(uint64_t base)
{
	return (struct world){ base, .count = 2,
			       .blocks = { { base + 1024, 40 }, { base + 1072, 40 } } };
}

TEST(a_stride_of_a_word_follows_only_aligned_pointers)
{
	struct world world = pair_at(0x10000);

	put(&world, 4, world.blocks[0].address);
	put(&world, 16, world.blocks[1].address + 16);
	mark(&world, 8, 0);
	assert_int_equal(world.blocks[0].reachability, DIRECTLY_LOST);
	assert_int_equal(world.blocks[1].reachability, REACHABLE);
}

TEST(slack_counts_once_its_block_is_reached)
{
	for (int reached = 0; reached <= 1; reached++) {
		struct world world = pair_at(0x10000);

		world.blocks[0].slack = 8;
		put(&world, 1024 + 40, world.blocks[1].address);
		mark(&world, 1, reached ? world.blocks[0].address : 0);
		assert_int_equal(world.blocks[1].reachability, reached ? REACHABLE : DIRECTLY_LOST);
	}
}

TEST(the_top_bits_of_kernel_addresses_are_no_tag)
{
	struct world world = pair_at(0xffff888000000000);

	put(&world, 0, world.blocks[0].address);
	put(&world, 16, world.blocks[1].address << 16 >> 16);
	mark(&world, 1, 0);
	assert_int_equal(world.blocks[0].reachability, REACHABLE);
	assert_int_equal(world.blocks[1].reachability, DIRECTLY_LOST);
}

TEST(the_index_finds_blocks_however_they_are_spread)
{
	for (uint64_t run = 0; run < 100; run++) {
		uint64_t seed = random_seed(run), address = 4096, picked[FILTER_BATCH];
		size_t count = 1 + random_below(&seed, MAX_BLOCKS);
		struct block_index index = { 0 };
		struct block blocks[MAX_BLOCKS];

		for (size_t i = 0; i < count; i++) {
			address += random_below(&seed,
						UINT64_C(1) << random_below(&seed, run % 58 + 1));
			blocks[i] = (struct block){ address, 1 + random_below(&seed, 100) };
			address += blocks[i].size;
		}
		assert_int_equal(block_index_init(&index, blocks, count), 0);
		for (size_t i = 0; i < count; i++) {
			uint64_t last = blocks[i].address + blocks[i].size - 1;
			unsigned char bytes[40] = { 0 };

			assert_ptr_equal(block_index_before(&index, blocks[i].address - 1),
					 i ? &blocks[i - 1] : NULL);
			assert_ptr_equal(block_index_before(&index, blocks[i].address), &blocks[i]);
			assert_ptr_equal(block_index_before(&index, last), &blocks[i]);
			memcpy(&bytes[i % 32], &last, sizeof(last));
			size_t found = address_filter_pick(&index.filter, bytes, 32, 1, picked);

			while (found && picked[found - 1] != last)
				found--;
			assert_true(found);
		}
		block_index_release(&index);
	}
}

TEST(the_bytes_between_two_plain_pointers_are_no_pointer)
{
	static const struct {
		uint64_t words[3];
		size_t count;
	} cases[] = {
		{ { 0x7f3a7f3a7e60, 0x7f3a7f3a7d80 }, 0 },
		{ { 0x7f3a7f3a7e60, 0x7f3a7f7f3a7d }, 0 },
		/* A packed pointer has been put over the low half of an old one. */
		{ { 0x7d80001000000000, 0x7f3a00007f3a }, 1 },
		/* Pointers of six bytes lie in a row. */
		{ { 0x00007f3a7e600000, 0x12307f3a7d80 }, 1 },
		{ { 0x00107f3a7e600000, 0x7f3a7f3a7d80 }, 1 },
	};
	struct address_filter *filter = calloc(1, sizeof(*filter));
	uint64_t picked[FILTER_BATCH];

	require(filter);
	address_filter_add(filter, 0x7f3a7d000000, 0x7f3a7dffffff);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(
			address_filter_pick(filter, (const void *)cases[i].words, 16, 1, picked),
			cases[i].count);
	free(filter);
}

#define MAP_WORDS 200000

static void check_filter(uint64_t seed, size_t stride)
{
	struct address_filter *filter = calloc(1, sizeof(*filter));
	size_t count = 1 + random_below(&seed, 6), size = random_below(&seed, FILTER_BATCH + 1);
	uint64_t starts[6], picked[FILTER_BATCH], word;
	unsigned char bytes[FILTER_BATCH + 2 * sizeof(word)] = { 0 };
	size_t picked_count, next = 0;

	require(filter);
	for (size_t i = 0; i < count; i++) {
		starts[i] = (1 + random_below(&seed, random_below(&seed, 4) ? (1 << 23) - 1 : 200))
			    << 24;
		address_filter_add(filter, starts[i], starts[i] + (1 << 24) - 1);
	}
	for (size_t left = random_below(&seed, 12); left; left--) {
		word = starts[random_below(&seed, count)] + random_below(&seed, 1 << 24);
		word |= random_below(&seed, 1 << 17) << 47;
		memcpy(bytes + random_below(&seed, size + 1) / stride * stride, &word,
		       sizeof(word));
	}
	picked_count = address_filter_pick(filter, bytes, size, stride, picked);
	for (size_t at = 0; at < size; at += stride) {
		bool wanted = false;

		memcpy(&word, bytes + at, sizeof(word));
		word &= filter->mask;
		for (size_t i = 0; i < count; i++)
			wanted |= word - starts[i] < 1 << 24;
		if (next < picked_count && picked[next] == word)
			next++;
		else
			require(!wanted);
	}
	assert_int_equal(next, picked_count);
	free(filter);
}

TEST(the_filter_picks_each_pointer_once_at_any_size_and_stride)
{
	for (uint64_t run = 0; run < 4000; run++)
		check_filter(random_seed(run), run % 2 ? 1 : sizeof(uint64_t));
}

TEST(a_freed_map_covers_what_was_added_and_no_more)
{
	for (uint64_t run = 0; run < 20; run++) {
		uint64_t seed = random_seed(run), base = random_below(&seed, UINT64_C(1) << 40) * 8;
		uint64_t end = base + MAP_WORDS * 8 - random_below(&seed, 8), until;
		bool *model = calloc(MAP_WORDS, sizeof(*model));
		struct freed_map freed_map = { 0 }, copy = { 0 };

		require(model);
		for (int i = 0; i < 200; i++) {
			uint64_t size = random_below(&seed, i % 100 ? 1200 : 600000);
			uint64_t word = random_below(&seed, MAP_WORDS - size / 8 - 1);

			freed_map_add(&freed_map, base + word * 8, size, SIZE_MAX);
			memset(&model[word], true, (size + 7) / 8);
		}
		assert_int_equal(freed_map_copy(&copy, &freed_map), 0);
		freed_map_clear(&freed_map);
		for (uint64_t at = base + random_below(&seed, 8); at < end; at = until) {
			bool covered = freed_map_covers(&copy, at, end, &until);

			require(at < until && until <= end);
			for (uint64_t word = (at - base) / 8; base + word * 8 < until; word++)
				require(model[word] == covered);
			require(until == end || model[(until - base) / 8] != covered);
		}
		freed_map_clear(&copy);
		free(model);
	}
}

TEST(a_freed_map_keeps_to_its_memory)
{
	struct freed_map freed_map = { 0 };
	uint64_t until;

	for (uint64_t i = 1; i < 1000; i++)
		freed_map_add(&freed_map, i << 24, 64, 100000);
	assert_in_range(freed_map_memory(&freed_map), 100000, 110000);
	assert_true(freed_map_covers(&freed_map, 1 << 24, 2 << 24, &until));
	assert_false(
		freed_map_covers(&freed_map, UINT64_C(999) << 24, UINT64_C(1000) << 24, &until));
	freed_map_clear(&freed_map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_the_naive_way),
		cmocka_unit_test(so_it_does_with_a_graph_of_all_blocks_or_of_the_first_few),
		cmocka_unit_test(a_stride_of_a_word_follows_only_aligned_pointers),
		cmocka_unit_test(slack_counts_once_its_block_is_reached),
		cmocka_unit_test(the_top_bits_of_kernel_addresses_are_no_tag),
		cmocka_unit_test(the_index_finds_blocks_however_they_are_spread),
		cmocka_unit_test(the_filter_picks_each_pointer_once_at_any_size_and_stride),
		cmocka_unit_test(the_bytes_between_two_plain_pointers_are_no_pointer),
		cmocka_unit_test(a_freed_map_covers_what_was_added_and_no_more),
		cmocka_unit_test(a_freed_map_keeps_to_its_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
