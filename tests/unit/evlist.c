// SPDX-License-Identifier: GPL-2.0
/* The merge of rings against a plain sort, and where gaps fall in it. */
#include "support/unit.h"

#include <stdlib.h>

#include "support/fake_rings.h"
#include "util/clock.h"

#define MAX_RECORDS 4096

struct seen {
	uint64_t key, serial;
	size_t ring;
};

struct history {
	struct seen records[MAX_RECORDS];
	size_t count;
	struct evlist_loss loss;
	size_t loss_after;
};

static int log_sample(void *context, void *cookie, const struct sample *sample)
{
	struct history *log = context;

	log->records[log->count++] =
		(struct seen){ merge_key(sample->time, (uintptr_t)cookie == FAKE_FREE),
			       raw_number(sample->raw, FAKE_VALUE_OFFSET, 8, false), sample->cpu };
	return 0;
}

static int log_loss(void *context, const struct evlist_loss *loss)
{
	struct history *log = context;

	log->loss = *loss;
	log->loss_after = log->count;
	return 0;
}

static void drain(struct evlist *evlist, struct history *log)
{
	struct evlist_handler handler = { .sample = log_sample, .lost = log_loss, .context = log };

	assert_int_equal(evlist_drain(evlist, false, &handler), 0);
}

static int compare_seen(const void *left, const void *right)
{
	const struct seen *a = left, *b = right;

	return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->serial, b->serial);
}

/* The rings are small, so that records wrap, and times repeat across rings. */
TEST(the_merge_agrees_with_a_sort_and_puts_frees_first_on_a_tie)
{
	static struct history log, written;

	for (uint64_t run = 0; run < 300; run++) {
		uint64_t seed = random_seed(run), rings = 1 + random_below(&seed, 20), time = 1;
		struct evlist *evlist = fake_rings_open(rings, 1024);

		log.count = written.count = 0;
		for (int batch = 0; batch < 8; batch++, time += 100) {
			for (size_t ring = 0; ring < rings; ring++) {
				uint64_t at = time;

				for (uint64_t n = random_below(&seed, 20); n; n--) {
					bool frees = random_below(&seed, 2);

					at += 1 + random_below(&seed, 3);
					assert_true(fake_ring_sample(evlist, ring,
								     FAKE_ALLOC + frees, at,
								     written.count));
					written.records[written.count] =
						(struct seen){ merge_key(at, frees), written.count,
							       ring };
					written.count++;
				}
			}
			drain(evlist, &log);
		}
		assert_int_equal(log.count, written.count);
		for (size_t i = 1; i < log.count; i++)
			assert_true(log.records[i - 1].key <= log.records[i].key);
		qsort(log.records, log.count, sizeof(struct seen), compare_seen);
		qsort(written.records, written.count, sizeof(struct seen), compare_seen);
		assert_memory_equal(log.records, written.records, log.count * sizeof(struct seen));
		fake_rings_close(evlist);
	}
}

TEST(a_young_record_waits_and_an_idle_ring_blocks_nothing)
{
	struct evlist *evlist = fake_rings_open(3, 1024);
	static struct history log;

	fake_ring_sample(evlist, 0, FAKE_ALLOC, clock_now() + HOUR, 0);
	fake_ring_sample(evlist, 1, FAKE_ALLOC, 20, 1);
	drain(evlist, &log);
	fake_ring_sample(evlist, 2, FAKE_FREE, 10, 2);
	drain(evlist, &log);
	assert_int_equal(log.count, 2);
	assert_int_equal(log.records[0].serial, 1);
	assert_int_equal(log.records[1].serial, 2);
	assert_true(evlist_has_records(evlist));
	fake_rings_close(evlist);
}

TEST(a_gap_comes_where_the_loss_began)
{
	struct evlist *evlist = fake_rings_open(2, 1024);
	static struct history log;

	fake_ring_sample(evlist, 0, FAKE_ALLOC, 10, 0);
	fake_ring_lost(evlist, 0, 7);
	fake_ring_sample(evlist, 0, FAKE_ALLOC, 40, 0);
	fake_ring_sample(evlist, 1, FAKE_ALLOC, 5, 0);
	fake_ring_sample(evlist, 1, FAKE_ALLOC, 20, 0);
	drain(evlist, &log);
	assert_int_equal(log.count, 4);
	assert_int_equal(log.loss_after, 2);
	assert_int_equal(log.loss.since, 10);
	assert_int_equal(log.loss.counts[LOSS_MAJOR], 7);
	assert_true(log.loss.until >= 40);
	fake_rings_close(evlist);
}

TEST(a_full_ring_is_a_gap_even_if_the_kernel_never_says_so)
{
	struct evlist *evlist = fake_rings_open(1, 1024);
	static struct history log;

	evlist->largest_record = 100;
	for (uint64_t time = 1; fake_ring_sample(evlist, 0, FAKE_ALLOC, time, 0);)
		time++;
	drain(evlist, &log);
	assert_int_equal(log.loss.counts[LOSS_MAJOR], 1);
	assert_int_equal(log.loss_after, log.count);
	fake_rings_close(evlist);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_merge_agrees_with_a_sort_and_puts_frees_first_on_a_tie),
		cmocka_unit_test(a_young_record_waits_and_an_idle_ring_blocks_nothing),
		cmocka_unit_test(a_gap_comes_where_the_loss_began),
		cmocka_unit_test(a_full_ring_is_a_gap_even_if_the_kernel_never_says_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
