// SPDX-License-Identifier: GPL-2.0
/*
 * Times one part of the pipeline by itself, and prints nanoseconds of CPU time for each step.
 *
 *   pipeline churn|plain-churn|report LIVE_OBJECTS
 *   pipeline merge RINGS
 */
#include <bsd/sys/tree.h>
#include <stdio.h>
#include <stdlib.h>

#include "matcher/matcher.h"
#include "reports/frame.h"
#include "support/fake_rings.h"
#include "support/random.h"
#include "util/base.h"
#include "util/clock.h"

#define STACKS 1000
#define DEPTH 12
#define PAIRS 4000000
/* Short lives overlap, and their addresses come back, as they do from a slab's free lists. */
#define IN_FLIGHT 256
#define CHURNED_ADDRESSES 2048

static const struct stack *stacks[STACKS];

static uint64_t cpu_time(void)
{
	return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

/* Scattered, so that churned objects lie among the kept ones. */
static uint64_t address_of(uint64_t object)
{
	return hash_number(object + 1) << 6;
}

static struct event allocation(uint64_t time, uint64_t object, uint64_t stack)
{
	return (struct event){ time,
			       EVENT_ALLOC,
			       .space = space_id(SPACE_SLAB, 0),
			       .address = address_of(object),
			       .size = 64,
			       .stack = stacks[stack] };
}

static void fill(const struct sink *sink, uint64_t live)
{
	for (uint64_t i = 0; i < live; i++) {
		struct event event = allocation(i, CHURNED_ADDRESSES + i, i % STACKS);

		sink_take(sink, &event);
	}
}

static double churn(const struct sink *sink, uint64_t live)
{
	uint64_t start;

	fill(sink, live);
	start = cpu_time();
	for (uint64_t i = 0; i < PAIRS; i++) {
		struct event event = allocation(live + 500 * i, i % CHURNED_ADDRESSES, i % 16);

		sink_take(sink, &event);
		event.kind = EVENT_FREE;
		event.address = address_of((i - IN_FLIGHT) % CHURNED_ADDRESSES);
		sink_take(sink, &event);
	}
	return (double)(cpu_time() - start) / PAIRS;
}

/* The obvious matcher, which keeps no totals: one tree of nodes from malloc(). */
struct plain {
	RB_ENTRY(plain) link;
	struct event event;
};

static int compare_plain(const struct plain *a, const struct plain *b)
{
	return COMPARE(a->event.address, b->event.address);
}

RB_HEAD(plain_tree, plain);
RB_PROTOTYPE(plain_tree, plain, link, compare_plain)
RB_GENERATE(plain_tree, plain, link, compare_plain)

static int take_plainly(void *tree, const struct event *event)
{
	struct plain key = { .event = *event }, *node;

	if (event->kind == EVENT_ALLOC) {
		node = malloc(sizeof(*node));
		if (!node)
			abort();
		*node = key;
		if (RB_INSERT(plain_tree, tree, node))
			free(node);
	} else if ((node = RB_FIND(plain_tree, tree, &key))) {
		free(RB_REMOVE(plain_tree, tree, node));
	}
	return 0;
}

static double report(struct matcher *matcher, uint64_t live)
{
	enum {
		REPORTS = 50
	};
	struct sink sink = matcher_sink(matcher);
	FILE *out = fopen("/dev/null", "w");
	uint64_t start;

	fill(&sink, live);
	start = cpu_time();
	for (int i = 0; i < REPORTS; i++) {
		struct profile *profile =
			matcher_profile(matcher, &(struct profile_request){ 0 }, 0);

		profile_finish(profile);
		for (size_t row = 0; row < profile->row_count; row++)
			stack_print(out, profile->rows[row].stack, false);
		profile_free(profile);
	}
	return (double)(cpu_time() - start) / REPORTS;
}

static int discard(void *context UNUSED, void *cookie UNUSED, const struct sample *sample UNUSED)
{
	return 0;
}

/* Each record goes to a ring chosen at random, which is the worst case for a merge. */
static double merge(size_t rings)
{
	enum {
		BATCHES = 40,
		BATCH = 1 << 16,
		ALL_RING_BYTES = 16 << 20
	};
	struct evlist *evlist = fake_rings_open(rings, ALL_RING_BYTES / rings);
	uint64_t seed = random_seed(1), time = 0, spent = 0;

	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t start;

		for (int i = 0; i < BATCH; i++) {
			if (!fake_ring_sample(evlist, random_below(&seed, rings),
					      FAKE_ALLOC + i % 2, ++time, 0))
				abort();
		}
		start = cpu_time();
		evlist_drain(evlist, false, &(struct evlist_handler){ .sample = discard });
		spent += cpu_time() - start;
	}
	return (double)spent / (double)time;
}

static struct matcher *make_matcher(void)
{
	struct stack_table *table = stack_table_new(0);

	for (uint64_t i = 0; i < STACKS; i++) {
		struct frame *frames[DEPTH];

		for (uint64_t j = 0; j < DEPTH; j++)
			frames[j] = stack_table_frame(table, NULL, i + j, i + j);
		stacks[i] = stack_table_intern(
			table, &(struct stack){ frames, frames[0], DEPTH, .space = SPACE_SLAB });
	}
	return matcher_new(&(struct matcher_options){
		table, { .traits = ORIGIN_SIZES | ORIGIN_COUNTS | ORIGIN_TIMES } });
}

int main(int argc, char **argv)
{
	struct plain_tree tree = RB_INITIALIZER(&tree);
	struct matcher *matcher = make_matcher();
	struct sink ours = matcher_sink(matcher), plain = { take_plainly, &tree };
	uint64_t count = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;

	if (!count)
		return 2;
	if (!strcmp(argv[1], "merge"))
		printf("%f\n", merge(count));
	else if (!strcmp(argv[1], "report"))
		printf("%f\n", report(matcher, count));
	else
		printf("%f\n", churn(strcmp(argv[1], "churn") ? &plain : &ours, count));
	return 0;
}
