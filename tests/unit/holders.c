// SPDX-License-Identifier: GPL-2.0
/* The search for holders, in a made-up memory of objects that have four words each. */
#include "scan/holders.h"

#include <stdlib.h>
#include <string.h>

#include "scan/block_graph.h"
#include "support/unit.h"

#define BASE UINT64_C(0x55d000000000)
#define WORDS 4
/* Objects 0 and 1 are globals, 2 is a stack, the next are untraced, and the rest are blocks. */
#define STACK 2
#define FIRST_PIECE 3
#define FIRST_BLOCK 10
#define OBJECTS 200

static const struct stack stacks[] = { { .id = 0 }, { .id = 1 }, { .id = 2 } };
static const char *const globals[] = { "first", "second" };
static const char *const members[] = { "first.a", "first.b", "first.c", "first.d" };

struct world {
	uint64_t words[OBJECTS][WORDS];
	uint64_t tail; /* for the words that start in the last bytes */
	bool claimed[FIRST_BLOCK];
	struct block blocks[OBJECTS];
	size_t count;
};

static uint64_t address_of(size_t object)
{
	return BASE + object * WORDS * sizeof(uint64_t);
}

static size_t object_at(uint64_t address)
{
	return (address - BASE) / (WORDS * sizeof(uint64_t));
}

static bool find(void *context, uint64_t address, struct extent *extent)
{
	struct world *world = context;

	*extent = (struct extent){ BASE, address_of(OBJECTS), (unsigned char *)world->words };
	return address < extent->end;
}

static bool claim(void *context, uint64_t address, struct untraced_piece *piece)
{
	struct world *world = context;
	size_t object = object_at(address);

	if (object < FIRST_PIECE || object >= FIRST_BLOCK || world->claimed[object])
		return false;
	world->claimed[object] = true;
	*piece = (struct untraced_piece){ address_of(object), address_of(object + 1), "old" };
	return true;
}

static const char *name_global(void *context UNUSED, uint64_t address, uint64_t *end)
{
	*end = address_of(object_at(address) + 1);
	return globals[object_at(address)];
}

static const char *name_member(void *context UNUSED, uint64_t address)
{
	return object_at(address) ? NULL : members[(address - BASE) / sizeof(uint64_t)];
}

static void point(struct world *world, size_t from, size_t word, size_t to)
{
	world->words[from][word] = address_of(to);
}

/* Adds a block that a word of another object points to. */
static size_t hang(struct world *world, size_t from, size_t word, size_t stack)
{
	size_t object = FIRST_BLOCK + world->count;

	world->blocks[world->count++] =
		(struct block){ address_of(object), sizeof(world->words[0]),
				.group = (uint32_t)stack, .reachability = REACHABLE };
	point(world, from, word, object);
	return object;
}

static void check_search(struct world *world, const struct block_graph *graph, size_t stack,
			 int64_t held, const char *wanted)
{
	struct block_group each[] = { { &stacks[0] }, { &stacks[1] }, { &stacks[2] } };
	struct block_groups groups = { each, ARRAY_SIZE(each) };
	struct holder_target target = { { find, world }, &groups, claim, name_global,
					name_member,	 world,	  graph };
	struct holders *holders = holders_new(world->blocks, world->count, &target);
	const struct holder_path *path;
	struct holder_path *paths;
	char text[200];
	size_t count;
	FILE *out = fmemopen(text, sizeof(text), "w");

	require(holders && out);
	memset(world->claimed, 0, sizeof(world->claimed));
	holders_add_untraced(holders, address_of(FIRST_PIECE), address_of(FIRST_BLOCK));
	holders_add_root(holders, address_of(0), address_of(STACK), NULL);
	holders_search(holders);
	holders_add_root(holders, address_of(STACK), address_of(STACK + 1), "stack");
	require(!holders_finish(holders, &paths, &count));
	for (path = paths; path < paths + count && path->stack != &stacks[stack];)
		path++;
	require(path < paths + count);
	fputs(path->root, out);
	for (const struct holder_step *step = path->steps; step < path->steps + path->step_count;
	     step++) {
		if (step->stack)
			fprintf(out, " %u", step->stack->id);
		else
			fprintf(out, " %s", step->label);
		if ((unsigned int)step->blocks > 1)
			fprintf(out, "x%u", (unsigned int)step->blocks);
	}
	fclose(out);
	assert_string_equal(text, wanted);
	assert_int_equal(path->held.objects, held);
	free(paths);
	holders_free(holders);
}

static bool is_untraced(void *context UNUSED, uint64_t address)
{
	return object_at(address) >= FIRST_PIECE && object_at(address) < FIRST_BLOCK;
}

/* The answer is the same from memory as from the graph. */
static void assert_holder(struct world *world, size_t stack, int64_t held, const char *wanted)
{
	struct block_index index = { 0 };
	struct block_graph graph = { 0 };

	require(!block_index_init(&index, world->blocks, world->count));
	block_graph_build(&graph, &index, &(struct memory){ find, world },
			  &(struct graph_options){ UINT64_MAX, 1, is_untraced });
	assert_int_equal(graph.count, world->count);
	check_search(world, NULL, stack, held, wanted);
	check_search(world, &graph, stack, held, wanted);
	block_graph_release(&graph);
	block_index_release(&index);
}

TEST(a_list_is_one_step)
{
	struct world world = { 0 };

	for (size_t i = 0, node = 1; i < 50; i++) {
		node = hang(&world, node, 0, 0);
		hang(&world, node, 1, 1);
	}
	assert_holder(&world, 0, 50, "second 0x50");
	assert_holder(&world, 1, 50, "second 0x50 1");
}

TEST(the_shortest_path_wins_but_a_global_comes_before_a_stack)
{
	struct world world = { 0 };
	size_t near = hang(&world, 1, 0, 0), far = hang(&world, hang(&world, near, 0, 1), 0, 2);

	point(&world, STACK, 0, far);
	assert_holder(&world, 2, 1, "second 0 1 2");
	point(&world, near, 1, far);
	assert_holder(&world, 2, 1, "second 0 2");
	world.words[1][0] = 0;
	assert_holder(&world, 2, 1, "stack 2");
}

TEST(a_path_leads_through_untraced_memory)
{
	struct world world = { 0 };

	point(&world, 0, 2, FIRST_PIECE);
	point(&world, FIRST_PIECE, 0, FIRST_PIECE + 1);
	point(&world, FIRST_PIECE + 1, 0, FIRST_PIECE);
	hang(&world, FIRST_PIECE + 1, 3, 0);
	assert_holder(&world, 0, 1, "first.c oldx2 0");
}

TEST(a_block_may_lead_into_untraced_memory_too)
{
	struct world world = { 0 };

	point(&world, hang(&world, 1, 0, 0), 1, FIRST_PIECE);
	hang(&world, FIRST_PIECE, 0, 1);
	assert_holder(&world, 1, 1, "second 0 old 1");
}

TEST(a_pointer_in_slack_or_out_of_alignment_makes_no_path)
{
	struct world world = { 0 };
	size_t near = hang(&world, 1, 0, 0), far = hang(&world, hang(&world, near, 0, 1), 0, 2);

	world.blocks[0].size -= sizeof(uint64_t);
	world.blocks[0].slack = sizeof(uint64_t);
	point(&world, near, WORDS - 1, far);
	memcpy((char *)&world.words[near][1] + 3, &world.words[near][WORDS - 1], sizeof(uint64_t));
	assert_holder(&world, 2, 1, "second 0 1 2");
}

TEST(the_end_of_a_text_is_followed_after_longer_paths_but_before_a_stack)
{
	struct world world = { 0 };
	size_t text = hang(&world, 1, 0, 0), last = hang(&world, 1, 1, 1), target;

	/* The low byte of the target's address is 0, as a terminator is. */
	while (address_of(last + 1) % 256)
		last = hang(&world, last, 0, 1);
	target = hang(&world, last, 0, 2);
	point(&world, text, 1, target);
	assert_holder(&world, 2, 1, "second 0 2");
	memcpy(&world.words[text][0], "sessions", sizeof(uint64_t));
	assert_holder(&world, 2, 1, "second 1x5 2");
	world.words[last][0] = 0;
	point(&world, STACK, 0, target);
	assert_holder(&world, 2, 1, "second 0 2");
}

TEST(members_are_summed_before_a_root_is_chosen)
{
	struct world world = { 0 };

	for (size_t word = 0; word < WORDS; word++)
		hang(&world, 0, word, 0);
	hang(&world, hang(&world, hang(&world, 1, 0, 0), 0, 0), 0, 0);
	assert_holder(&world, 0, 4, "first 0");
}

TEST(a_long_path_loses_its_middle)
{
	struct world world = { 0 };
	size_t node = 1;

	for (size_t i = 0; i < 100; i++)
		node = hang(&world, node, 0, i % 2);
	hang(&world, node, 0, 2);
	assert_holder(&world, 2, 1, "second 0 1 0 1 ... 2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_list_is_one_step),
		cmocka_unit_test(the_shortest_path_wins_but_a_global_comes_before_a_stack),
		cmocka_unit_test(a_path_leads_through_untraced_memory),
		cmocka_unit_test(a_block_may_lead_into_untraced_memory_too),
		cmocka_unit_test(a_pointer_in_slack_or_out_of_alignment_makes_no_path),
		cmocka_unit_test(
			the_end_of_a_text_is_followed_after_longer_paths_but_before_a_stack),
		cmocka_unit_test(members_are_summed_before_a_root_is_chosen),
		cmocka_unit_test(a_long_path_loses_its_middle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
