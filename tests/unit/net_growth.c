// SPDX-License-Identifier: GPL-2.0
/*
 * Net growth, on a model of a warm heap whose events go through the matcher; and on slab caches and
 * memory accounts. GROWTH_SEED=N and GROWTH_RUNS=N measure the heap's verdicts on other seeds.
 */
#include <math.h>
#include <stdlib.h>

#include "matcher/matcher.h"
#include "size_class.h"
#include "support/random.h"
#include "support/unit.h"
#include "util/clock.h"
#include "util/hashmap.h"
#include "util/units.h"

#define STARTED (1000 * SECOND)
#define LENGTH (20 * SECOND)
#define STEPS 20000
#define SLOTS 40000
#define OLD_BLOCKS STEPS
#define IN_FLIGHT 64
#define SAMPLE_INTERVAL (32 * KIB)
#define RUNS 4

enum site {
	CACHE,
	LEAK,
	PASSING,
	SITES
};

/* What the tracer is told of the blocks that are older than the run. */
enum view {
	EXACT,
	EXACT_WITHOUT_SIZES,
	SAMPLED,
	SAMPLED_AND_BUSY,
	VIEWS,
	SPARSELY_SAMPLED = VIEWS /* it has too few samples to name a leak */
};

enum policy {
	NO_CACHE,
	RANDOM,
	FIFO,
	BATCHES
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it is in the order of the table */
struct scenario {
	const char *name;
	enum policy policy;
	uint64_t cache_size; /* 0 for any from 100 to 3000 */
	uint64_t leak_size, leak_every; /* in steps */
	uint64_t forgets_every; /* the cache fails to free an entry once in so many steps */
	uint64_t released_size; /* other older blocks are freed, one a step */
	bool released_at_once;
};

static const struct scenario scenarios[] = {
	{ "random cache", RANDOM, 1000 },
	{ "FIFO cache", FIFO, 1000 },
	{ "evicts in batches", BATCHES, 1000 },
	{ "many sizes, random", RANDOM },
	{ "many sizes, FIFO", FIFO },
	{ "leak beside a cache", RANDOM, 1000, 12000, 50 },
	{ "same size, random", RANDOM, 1000, 1000, 10 },
	{ "same size, FIFO", FIFO, 1000, 1000, 10 },
	{ "same size and rate", RANDOM, 1000, 1000, 1 },
	{ "leak among many sizes", RANDOM, 0, 1000, 10 },
	{ "cache that forgets", RANDOM, 1000, .forgets_every = 10 },
	{ "others are freed", NO_CACHE, 0, 1000, 10, .released_size = 4000 },
	{ "near size is freed", NO_CACHE, 0, 1000, 10, .released_size = 1200 },
	{ "same size freed at once", NO_CACHE, 0, 1000, 10, 0, 1000, true },
};

struct model_block {
	uint64_t address, size;
	bool traced;
};

struct model {
	struct stack_table *stacks;
	struct matcher *matcher;
	const struct stack *sites[SITES];
	enum view view;
	uint64_t sample_interval;
	uint64_t seed, time, top;
	bool watching;
	struct {
		uint64_t *addresses;
		size_t count;
	} free_lists[SIZE_CLASSES];
	struct model_block slots[SLOTS], old[OLD_BLOCKS], passing[IN_FLIGHT];
};

static struct model *model_new(enum space_kind space, uint64_t sample_interval, const char *cache)
{
	static const char *const names[SITES] = { "cache", "leak", "passing" };
	struct model *model = calloc(1, sizeof(*model));

	require(model);
	model->stacks = stack_table_new(0);
	model->time = STARTED;
	model->sample_interval = sample_interval;
	model->matcher = matcher_new(&(struct matcher_options){
		.stacks = model->stacks,
		.origin = { .traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_TIMES,
			    .sample_interval = sample_interval,
			    .started = STARTED },
	});
	require(model->stacks && model->matcher);
	for (size_t i = 0; i < SITES; i++) {
		struct frame *frame = stack_table_label(model->stacks, names[i]);

		model->sites[i] = stack_table_intern(
			model->stacks,
			&(struct stack){
				.frames = &frame, .depth = 1, .space = space, .cache = cache });
	}
	return model;
}

static void tell(struct model *model, struct event event)
{
	event.time = ++model->time;
	event.space = space_id(model->sites[0]->space, 0);
	assert_int_equal(matcher_take(model->matcher, &event), 0);
}

/* Frees the model, and gives each site's row, which is empty if it has none. */
static struct untraced_growth model_finish(struct model *model, struct row rows[SITES])
{
	struct profile *profile =
		matcher_profile(model->matcher, &(struct profile_request){ 0 }, model->time);
	struct untraced_growth untraced;

	require(profile);
	untraced = profile->untraced;
	for (size_t site = 0; site < SITES; site++) {
		rows[site] = (struct row){ 0 };
		for (size_t i = 0; i < profile->row_count; i++) {
			if (profile->rows[i].stack == model->sites[site])
				rows[site] = profile->rows[i];
		}
	}
	profile_free(profile);
	matcher_free(model->matcher);
	stack_table_free(model->stacks);
	for (size_t i = 0; i < SIZE_CLASSES; i++)
		free(model->free_lists[i].addresses);
	free(model);
	return untraced;
}

static void count_block(struct model *model, const struct model_block *block, int64_t change)
{
	uint64_t interval = model->view == SAMPLED_AND_BUSY ? 8 : 1;

	if (model->watching && model->view >= SAMPLED &&
	    hash_number(block->address) % interval == 0)
		tell(model, (struct event){ .kind = EVENT_BLOCK_COUNT,
					    .block_count.interval = interval,
					    .block_count.change = change * (int64_t)interval,
					    .size_class = size_class_of(block->size) });
}

static uint8_t class_told(const struct model *model, const struct model_block *block)
{
	return model->view == EXACT_WITHOUT_SIZES ? 0 : size_class_of(block->size);
}

static struct model_block allocate(struct model *model, enum site site, uint64_t size)
{
	__auto_type list = &model->free_lists[size_class_of(size)];
	double chance =
		model->view >= SAMPLED ? -expm1(-(double)size / (double)model->sample_interval) : 1;
	struct model_block block = { .size = size };

	block.address = list->count ? list->addresses[--list->count] : (model->top += 1 << 16);
	block.traced =
		model->watching && (double)random_below(&model->seed, 1 << 30) < chance * (1 << 30);
	count_block(model, &block, 1);
	if (block.traced)
		tell(model, (struct event){ .kind = EVENT_ALLOC,
					    .address = block.address,
					    .size = size,
					    .stack = model->sites[site],
					    .size_class = class_told(model, &block) });
	return block;
}

static void release(struct model *model, struct model_block *block)
{
	__auto_type list = &model->free_lists[size_class_of(block->size)];

	if (!block->size)
		return;
	if (!list->addresses)
		list->addresses = calloc(SLOTS + OLD_BLOCKS, sizeof(uint64_t));
	require(list->addresses);
	list->addresses[list->count++] = block->address;
	count_block(model, block, -1);
	if (block->traced || model->view < SAMPLED)
		tell(model, (struct event){ .kind = EVENT_FREE,
					    .address = block->address,
					    .size_class = class_told(model, block) });
	block->size = 0;
}

static uint64_t entry_size(struct model *model, const struct scenario *scenario)
{
	return scenario->cache_size ?: 100 + random_below(&model->seed, 2900);
}

static void replace_entry(struct model *model, const struct scenario *scenario, uint64_t step)
{
	size_t slot = scenario->policy == RANDOM ? random_below(&model->seed, SLOTS) : step;
	size_t batch = scenario->policy == BATCHES ? STEPS / 7 : 1;

	if (!scenario->forgets_every || step % scenario->forgets_every) {
		for (size_t i = 0; step % batch == 0 && i < batch; i++)
			release(model, &model->slots[slot + i]);
	}
	model->slots[slot] = allocate(model, CACHE, entry_size(model, scenario));
}

static struct untraced_growth play(const struct scenario *scenario, enum view view, uint64_t seed,
				   struct row rows[SITES])
{
	uint64_t interval = view == SPARSELY_SAMPLED ? MIB : SAMPLE_INTERVAL;
	struct model *model = model_new(SPACE_HEAP, view >= SAMPLED ? interval : 0, NULL);

	model->view = view;
	model->seed = random_seed(seed);
	model->top = random_below(&model->seed, 1 << 20) << 16;
	for (size_t i = 0; i < SLOTS; i++)
		model->slots[i] = allocate(model, CACHE, entry_size(model, scenario));
	for (size_t i = 0; scenario->released_size && i < OLD_BLOCKS; i++)
		model->old[i] = allocate(model, CACHE, scenario->released_size);
	model->watching = true;
	for (uint64_t step = 0; step < STEPS; step++) {
		struct model_block *passing =
			&model->passing[random_below(&model->seed, IN_FLIGHT)];

		model->time = MAX(model->time, STARTED + step * (LENGTH / STEPS));
		if (passing->size)
			release(model, passing);
		else
			*passing = allocate(model, PASSING, 1000);
		if (scenario->policy)
			replace_entry(model, scenario, step);
		if (scenario->leak_every && step % scenario->leak_every == 0)
			allocate(model, LEAK, scenario->leak_size);
		if (!scenario->released_at_once)
			release(model, &model->old[step]);
		for (size_t i = 0;
		     scenario->released_at_once && step == STEPS / 2 && i < OLD_BLOCKS; i++)
			release(model, &model->old[i]);
	}
	return model_finish(model, rows);
}

static bool grows(const struct row *row)
{
	return row->verdicts & VERDICT_GROWING;
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 10) : otherwise;
}

TEST(only_the_stack_that_makes_a_warm_heap_grow_is_growing)
{
	uint64_t first = setting("GROWTH_SEED", 0), runs = setting("GROWTH_RUNS", RUNS);
	unsigned long all = 0, all_missed = 0, all_accused = 0;

	for (const struct scenario *each = scenarios; each < scenarios + ARRAY_SIZE(scenarios);
	     each++) {
		for (enum view view = 0; view < VIEWS; view++) {
			unsigned long missed = 0, accused = 0;

			for (uint64_t run = first; run < first + runs; run++, all++) {
				struct row rows[SITES];

				play(each, view, run, rows);
				missed += (each->leak_every && !grows(&rows[LEAK])) ||
					  (each->forgets_every && !grows(&rows[CACHE]));
				accused += grows(&rows[PASSING]) ||
					   (!each->forgets_every &&
					    (grows(&rows[CACHE]) || rows[CACHE].evidence.open));
			}
			if (missed || accused)
				print_message("%-24s view %d: %lu missed, %lu accused\n",
					      each->name, view, missed, accused);
			assert_true(4 * (missed + accused) <= runs);
			all_missed += missed;
			all_accused += accused;
		}
	}
	print_message("of %lu: %lu missed, %lu accused\n", all, all_missed, all_accused);
	assert_true(50 * (all_missed + all_accused) <= all);
}

/* In one run of a hundred, the leak's samples come to far more than its size class has gained. */
TEST(a_leak_with_too_many_samples_does_not_make_the_cache_beside_it_grow)
{
	static const struct scenario beside = { "", RANDOM, 1000, 1000, 15 };
	uint64_t first = setting("GROWTH_SEED", 0), runs = setting("GROWTH_RUNS", 300);
	unsigned long wrong = 0;

	for (uint64_t seed = first; seed < first + runs; seed++) {
		struct row rows[SITES];

		play(&beside, SAMPLED, seed, rows);
		wrong += grows(&rows[CACHE]);
	}
	assert_in_range(wrong, 0, runs / 500);
}

TEST(a_cache_that_forgets_has_the_rate_of_what_it_forgets)
{
	static const struct scenario forgets = { "", FIFO, 1000, .forgets_every = 10 };
	struct row rows[SITES];

	play(&forgets, EXACT, 0, rows);
	assert_in_range(rows[CACHE].evidence.per_hour.objects, 340000, 380000);
	assert_int_equal(rows[CACHE].evidence.replacing, 90);
}

TEST(a_sampled_cache_that_was_still_filling_at_the_attach_is_not_growing)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		struct model *model = model_new(SPACE_HEAP, 96 * KIB, NULL);
		struct row rows[SITES];

		model->view = SAMPLED_AND_BUSY;
		model->seed = random_seed(seed);
		for (size_t i = 0; i < SLOTS; i++) {
			model->watching = i >= SLOTS / 2;
			model->slots[i] = allocate(model, PASSING, 1000);
		}
		for (uint64_t step = 0; step < STEPS; step += 4) {
			model->time = MAX(model->time, STARTED + step * (LENGTH / STEPS));
			replace_entry(model, &scenarios[0], step);
		}
		model_finish(model, rows);
		assert_false(grows(&rows[CACHE]) || grows(&rows[PASSING]));
	}
}

static bool passes_on_few_samples(const struct scenario *scenario, uint64_t seed)
{
	struct row rows[SITES];
	bool passes = !play(scenario, SPARSELY_SAMPLED, seed, rows).bytes;

	for (size_t site = 0; site < SITES; site++)
		passes &= !grows(&rows[site]) && !rows[site].evidence.open;
	return passes;
}

TEST(a_gain_that_the_counts_show_never_passes_for_want_of_samples)
{
	static const struct scenario flat = { "", FIFO };
	static const struct scenario forgets = { "", FIFO, .forgets_every = 10 };
	static const struct scenario beside = { "", FIFO, 0, 300, 10 };
	static const struct scenario slow_leak = { "", NO_CACHE, 0, 1000, 50 };

	for (uint64_t seed = 0; seed < RUNS; seed++) {
		assert_true(passes_on_few_samples(&flat, seed));
		assert_false(passes_on_few_samples(&forgets, seed));
		assert_false(passes_on_few_samples(&beside, seed));
		assert_false(passes_on_few_samples(&slow_leak, seed));
	}
}

TEST(size_classes_cover_every_size_in_order)
{
	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		assert_int_equal(size_class_of(size_class_limit(i - 1) + 1), i);
		assert_int_equal(size_class_of(size_class_limit(i)), i);
	}
	assert_int_equal(size_class_of(0), 0);
	assert_int_equal(size_class_of(UINT64_MAX), SIZE_CLASSES - 1);
}

/* One site gains `cache` objects of 1 KB and another `leak`, while slabinfo shows `net` more. */
static void play_slab(uint64_t cache, uint64_t leak, int64_t net, struct row rows[SITES])
{
	struct model *model = model_new(SPACE_SLAB, 0, "kmalloc-1k");

	model->watching = true;
	for (uint64_t step = 0; step < STEPS; step++) {
		model->time = STARTED + step * (LENGTH / STEPS);
		if (cache && step % (STEPS / cache) == 0)
			allocate(model, CACHE, KIB);
		if (leak && step % (STEPS / leak) == 0)
			allocate(model, LEAK, KIB);
	}
	tell(model, (struct event){ .kind = EVENT_CACHE,
				    .cache.before = GIB,
				    .cache.after = (int64_t)(GIB + (uint64_t)net * KIB),
				    .cache.name = "kmalloc-1k" });
	model_finish(model, rows);
}

TEST(a_slab_cache_grows_only_as_far_as_slabinfo_shows)
{
	static const struct {
		uint64_t cache, leak;
		int64_t net;
		bool cache_grows, leak_grows;
	} cases[] = {
		{ 10000, 0, 10000, true },	    { 10000, 0, 5000, true },
		{ 10000, 0, 100, false },	    { 10000, 0, -5000, false },
		{ 10000, 1000, 1100, false, true }, { 0, 100, -300, false, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct row rows[SITES];

		play_slab(cases[i].cache, cases[i].leak, cases[i].net, rows);
		assert_int_equal(grows(&rows[CACHE]), cases[i].cache_grows);
		assert_int_equal(grows(&rows[LEAK]), cases[i].leak_grows);
	}
}

/* Each gives megabytes, for a part of the run from 0 to 1. */
static double steady(double at)
{
	return 30 * at;
}

static double collected(double at)
{
	return 30 * at + 20 * fmod(9 * at, 1);
}

static double late(double at)
{
	return 60 * MAX(at - 0.6, 0);
}

static double warm_up(double at)
{
	return 100 * MIN(at, 0.4);
}

static double sawtooth(double at)
{
	return 50 * fmod(1.99 * at, 1);
}

static double one_step(double at)
{
	return at > 0.7 ? 100 : 0;
}

static double slight(double at)
{
	return at;
}

static double torn_down(double at)
{
	return at < 0.93 ? 30 * at : 0;
}

static double shrinks_and_works_on(double at)
{
	return at < 0.7 ? 30 * at : 0;
}

static double teeth(double at)
{
	return 50 * fmod(3.1 * at, 1);
}

static struct model *model_of_account(double (*shape)(double at), double work_until)
{
	struct model *model = model_new(SPACE_HEAP, 0, NULL);

	model->watching = true;
	for (uint64_t step = 0; step <= 1000; step++) {
		double at = (double)step / 1000;

		model->time = STARTED + step * (LENGTH / 1000);
		if (at <= work_until) {
			struct model_block block = allocate(model, PASSING, 100);

			release(model, &block);
		}
		if (step % 20 == 0 && (!step || shape(at) != shape(at - 0.02)))
			tell(model, (struct event){ .kind = EVENT_MEMORY,
						    .memory.part = MEMORY_ANONYMOUS,
						    .memory.value = (int64_t)(shape(at) * MIB) });
	}
	return model;
}

static struct untraced_growth play_account(double (*shape)(double at), double work_until)
{
	struct row rows[SITES];

	return model_finish(model_of_account(shape, work_until), rows);
}

static struct untraced_growth play_account_and_exit(double (*shape)(double at))
{
	struct model *model = model_of_account(shape, 1);
	struct row rows[SITES];

	tell(model, (struct event){ .kind = EVENT_EXIT });
	return model_finish(model, rows);
}

TEST(the_teardown_before_an_exit_does_not_erase_growth)
{
	struct untraced_growth found = play_account_and_exit(torn_down);

	assert_int_equal(found.part, MEMORY_ANONYMOUS);
	assert_in_range(found.bytes, 26 * MIB, 28 * MIB);
	assert_int_equal(play_account(torn_down, 1).bytes, 0);
	assert_int_equal(play_account_and_exit(shrinks_and_works_on).bytes, 0);
	assert_int_equal(play_account_and_exit(teeth).bytes, 0);
	assert_int_equal(play_account_and_exit(warm_up).bytes, 0);
}

TEST(resident_memory_in_no_stack_is_growing_only_if_it_keeps_rising)
{
	struct untraced_growth found = play_account(steady, 1);

	assert_int_equal(found.part, MEMORY_ANONYMOUS);
	assert_in_range(found.bytes, 28 * MIB, 30 * MIB);
	assert_in_range(found.per_hour, 5000 * MIB, 5800 * MIB);
	assert_true(play_account(collected, 1).bytes > 0);
	assert_true(play_account(late, 1).bytes > 0);
	assert_true(play_account(warm_up, 0.4).bytes > 0);
	assert_int_equal(play_account(warm_up, 1).bytes, 0);
	assert_int_equal(play_account(sawtooth, 1).bytes, 0);
	assert_int_equal(play_account(one_step, 1).bytes, 0);
	assert_int_equal(play_account(slight, 1).bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_stack_that_makes_a_warm_heap_grow_is_growing),
		cmocka_unit_test(
			a_leak_with_too_many_samples_does_not_make_the_cache_beside_it_grow),
		cmocka_unit_test(a_cache_that_forgets_has_the_rate_of_what_it_forgets),
		cmocka_unit_test(a_gain_that_the_counts_show_never_passes_for_want_of_samples),
		cmocka_unit_test(
			a_sampled_cache_that_was_still_filling_at_the_attach_is_not_growing),
		cmocka_unit_test(size_classes_cover_every_size_in_order),
		cmocka_unit_test(a_slab_cache_grows_only_as_far_as_slabinfo_shows),
		cmocka_unit_test(resident_memory_in_no_stack_is_growing_only_if_it_keeps_rising),
		cmocka_unit_test(the_teardown_before_an_exit_does_not_erase_growth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
