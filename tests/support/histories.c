// SPDX-License-Identifier: GPL-2.0
/* Makes a history of each shape from a seed. */
#include "histories.h"

#include <math.h>

#include "unit.h"
#include "util/array.h"

/* Draw at most once among the arguments of a call, since their order differs between compilers. */
double between(struct world *world, double low, double high)
{
	return low + (high - low) * (double)(random_next(&world->seed) >> 11) * 0x1p-53;
}

double log_between(struct world *world, double low, double high)
{
	return exp(between(world, log(low), log(high)));
}

double exponential(struct world *world, double mean)
{
	return -mean * log(1 - between(world, 0, 1));
}

static void happen(struct world *world, double at, double born, bool death)
{
	struct happening *happening;

	if (at > 1)
		return;
	happening = ARRAY_APPEND(world->happenings, world->count, world->capacity);
	require(happening);
	*happening = (struct happening){ STARTED + (uint64_t)(at * (double)world->length),
					 STARTED + (uint64_t)(born * (double)world->length),
					 world->sizeless ? 0 : world->bytes, world->stack, death };
}

void live(struct world *world, double born, double lifetime)
{
	happen(world, born, born, false);
	happen(world, born + lifetime, born, true);
}

/* About `count` objects that are born at random, with exponential lifetimes. */
void stream(struct world *world, double from, double to, double count, double lifetime)
{
	double at = from;

	while ((at += exponential(world, (to - from) / count)) < to)
		live(world, at, lifetime == FOREVER ? FOREVER : exponential(world, lifetime));
}

static void steady_leak(struct world *world)
{
	stream(world, 0, 1, log_between(world, 20, 5000), FOREVER);
}

static void leak_amid_churn(struct world *world)
{
	stream(world, 0, 1, 10000, log_between(world, 1e-5, 1e-2));
	stream(world, 0, 1, log_between(world, 25, 500), FOREVER);
}

static void warm_up(struct world *world)
{
	double from = between(world, 0, 0.1), count = log_between(world, 10, 5000);

	stream(world, from, from + log_between(world, 0.001, 0.5), count, FOREVER);
}

static void leak_after_warm_up(struct world *world)
{
	stream(world, 0, log_between(world, 0.001, 0.2), 3000, FOREVER);
	stream(world, 0, 1, log_between(world, 30, 1000), FOREVER);
}

static void late_leak(struct world *world)
{
	double count;

	stream(world, 0, 0.01, between(world, 1, 100), FOREVER);
	count = log_between(world, 30, 1000);
	stream(world, between(world, 0.3, 0.7), 1, count, FOREVER);
}

static void steps(struct world *world, double pause, double width, double count)
{
	double at = between(world, 0, pause);

	while (at < 1) {
		live(world, at, FOREVER);
		stream(world, at, at + width, count * between(world, 0.5, 1.5), FOREVER);
		at += pause * between(world, 0.6, 1.4);
	}
}

static void rare_steps(struct world *world)
{
	double count = log_between(world, 0.1, 300), width = log_between(world, 1e-6, 0.02);

	steps(world, 1 / between(world, 5, 15), width, count);
}

static void steps_at_random(struct world *world)
{
	double width = log_between(world, 1e-6, 0.01), size = log_between(world, 0.1, 300);

	for (int count = (int)between(world, 6, 20); count; count--) {
		double at = between(world, 0, 1);

		live(world, at, FOREVER);
		stream(world, at, at + width, size * between(world, 0.2, 1.8), FOREVER);
	}
}

static void rare_steps_amid_churn(struct world *world)
{
	rare_steps(world);
	stream(world, 0, 1, 5000, log_between(world, 1e-5, 3e-3));
}

static void sawtooth(struct world *world)
{
	double period = log_between(world, 0.005, 0.45), count = log_between(world, 300, 8000);
	double jitter = between(world, 0, 0.3), flush = period * between(world, 0.3, 1), at = 0;

	while ((at += exponential(world, 1 / count)) < 1) {
		while (flush < at)
			flush += period * between(world, 1 - jitter, 1 + jitter);
		live(world, at, flush - at);
	}
}

static void leak_under_sawtooth(struct world *world)
{
	double period = log_between(world, 0.005, 0.1), at = 0;

	while ((at += exponential(world, 1 / 5000.0)) < 1)
		live(world, at, period - fmod(at, period));
	stream(world, 0, 1, log_between(world, 50, 1000), FOREVER);
}

/* Ever more keys, each of whose values is replaced again and again. */
static void growing_store(struct world *world)
{
	double lifetime = log_between(world, 0.02, 0.5), key = 0;

	while ((key += exponential(world, 1 / 400.0)) < 1) {
		double at = key;

		while (at < 1) {
			double span = exponential(world, lifetime);

			live(world, at, span);
			at += span;
		}
	}
}

void growing_buffer(struct world *world)
{
	int count = (int)log_between(world, 20, 2000);

	for (int i = 0; i < count; i++) {
		world->bytes += 4096;
		live(world, (double)i / count, i + 1 < count ? 0.999 / count : FOREVER);
	}
}

/*
 * A block whose contents grow by `bytes` from one time to the other, and which is replaced by one
 * `factor` times as large when it is full. It moves as a vector does, or as realloc() does, at one
 * call site or at two. The last block lives until `until`.
 */
void resized_block(struct world *world, double from, double to, double until, double bytes)
{
	static const double factors[] = { 2, 2, 1.5, 1.125, 1.005 };
	double factor = factors[world->style % ARRAY_SIZE(factors)], size = 64, born = from;
	double overlap = (world->style & 8 ? 1 : -1) * 1e4 / (double)world->length;

	for (;; size = ceil(size * factor)) {
		double full = from + (to - from) * size / bytes;

		full = MAX(born, full + (full - born) * between(world, -0.05, 0.05)) +
		       2 * fabs(overlap);
		world->stack = world->style & 16 && between(world, 0, 1) < 0.5 ? PARTNER : SUBJECT;
		world->bytes = (int64_t)size;
		live(world, born, (full < to ? full + overlap : until) - born);
		if (full >= to)
			return;
		born = full;
	}
}

static void growing_vector(struct world *world)
{
	double bytes = log_between(world, 1e5, 1e9);

	resized_block(world, between(world, 0, 0.1), 1, FOREVER, bytes);
}

static void vector_warm_up(struct world *world)
{
	double bytes = log_between(world, 1e5, 1e9);

	resized_block(world, 0, log_between(world, 0.001, 0.4), FOREVER, bytes);
}

static void vector_sawtooth(struct world *world)
{
	double period = log_between(world, 0.05, 0.45), bytes = log_between(world, 1e5, 1e9),
	       at = 0;

	while (at < 1) {
		double tooth = between(world, 0.8, 1.2);

		resized_block(world, at, at + period * tooth, at + period * tooth, bytes * tooth);
		at += period * tooth;
	}
}

/* A buffer that doubles until the largest request so far fits. */
static void high_water_buffer(struct world *world)
{
	double born = 0, usual = log_between(world, 1e3, 1e6);

	world->bytes = 256;
	for (int request = 1; request < 1000; request++) {
		for (double need = exponential(world, usual); (double)world->bytes < need;) {
			double at = MAX(request / 1000.0, born + 1e-7);

			live(world, born, at - born);
			born = at;
			world->bytes *= 2;
		}
	}
	live(world, born, FOREVER);
}

/* A few buffers, each of which is replaced now and then by one of any size. */
static void replaced_buffers(struct world *world)
{
	double lifetime = log_between(world, 0.002, 0.1);

	for (int buffers = (int)log_between(world, 1, 20); buffers; buffers--) {
		for (double at = 0; at < 1;) {
			double span = exponential(world, lifetime);

			world->bytes = (int64_t)log_between(world, 1e3, 1e6);
			live(world, at, span);
			at += span;
		}
	}
}

static void fifo_cache(struct world *world)
{
	double lifetime = log_between(world, 0.01, 0.6), count = log_between(world, 200, 8000);

	for (int i = 0; i < (int)count; i++)
		live(world, i / count, lifetime);
}

static void random_cache(struct world *world)
{
	double lifetime = log_between(world, 0.01, 0.25);

	stream(world, 0, 1, log_between(world, 500, 10000), lifetime);
}

/* Each of a fixed set of keys is cached on its first use, so new ones get ever rarer. */
static void filling_cache(struct world *world)
{
	double usual = log_between(world, 0.02, 0.25);

	for (int keys = (int)log_between(world, 30, 5000); keys; keys--)
		live(world, exponential(world, usual), FOREVER);
}

/* A pool that takes on a few more members whenever the load breaks its record. */
static void high_water_pool(struct world *world)
{
	int record = 0;

	for (int burst = 0; burst < 1000; burst++) {
		for (int load = (int)exponential(world, 10); record < load; record++)
			live(world, burst / 1000.0, FOREVER);
	}
}

static void churn(struct world *world)
{
	double lifetime = log_between(world, 1e-3, 0.02);

	stream(world, 0, 1, log_between(world, 500, 10000), lifetime);
}

static void long_tailed_churn(struct world *world)
{
	double shortest = log_between(world, 1e-4, 1e-2), power = between(world, 1.1, 2);

	for (int i = 0; i < 8000; i++)
		live(world, i / 8000.0, shortest * pow(1 - between(world, 0, 1), -1 / power));
}

static void warm_up_then_sawtooth(struct world *world)
{
	stream(world, 0, between(world, 0.01, 0.2), 3000, FOREVER);
	sawtooth(world);
}

static void late_warm_up(struct world *world)
{
	double from = between(world, 0.2, 0.8), count;

	stream(world, 0, 0.01, between(world, 1, 100), FOREVER);
	count = log_between(world, 10, 3000);
	stream(world, from, from + log_between(world, 0.001, 0.1), count, FOREVER);
}

static void swelling_load(struct world *world)
{
	double waves = between(world, 2, 8), phase = between(world, 0, 2 * M_PI);

	for (int i = 0; i < 10000; i++) {
		if (between(world, -1.2, 1) < sin(phase + 2 * M_PI * waves * i / 10000))
			live(world, i / 10000.0, exponential(world, 0.02));
	}
}

/* clang-format off */
#define SHAPE(name, leak) { #name, name, leak }

const struct history_shape shapes[] = {
	SHAPE(steady_leak, true),
	SHAPE(leak_amid_churn, true),
	SHAPE(leak_after_warm_up, true),
	SHAPE(late_leak, true),
	SHAPE(rare_steps, true),
	SHAPE(steps_at_random, true),
	SHAPE(rare_steps_amid_churn, true),
	SHAPE(leak_under_sawtooth, true),
	SHAPE(growing_store, true),
	SHAPE(growing_buffer, true),
	SHAPE(warm_up, false),
	SHAPE(late_warm_up, false),
	SHAPE(fifo_cache, false),
	SHAPE(random_cache, false),
	SHAPE(filling_cache, false),
	SHAPE(high_water_pool, false),
	SHAPE(sawtooth, false),
	SHAPE(warm_up_then_sawtooth, false),
	SHAPE(churn, false),
	SHAPE(long_tailed_churn, false),
	SHAPE(swelling_load, false),
};

const struct history_shape block_shapes[] = {
	SHAPE(growing_vector, true),
	SHAPE(vector_warm_up, false),
	SHAPE(vector_sawtooth, false),
	SHAPE(high_water_buffer, false),
	SHAPE(replaced_buffers, false),
};
/* clang-format on */
