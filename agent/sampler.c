// SPDX-License-Identifier: GPL-2.0
/*
 * Poisson sampling by bytes: a block is recorded with probability 1 - exp(-size / interval).
 * The sampled blocks are remembered here, so that the frees of all others cost one load.
 */
#include <math.h>

#include "agent.h"
#include "real_functions.h"
#include "util/base.h"
#include "util/hash.h"

#define BUCKET_SIZE 8
/*
 * This bit of a count says that the bucket has overflowed, so from now on all of its frees are
 * recorded.
 */
#define OVERFLOWED 0x80

_Atomic bool sampling;
_Atomic uint8_t sample_counts[1 << SAMPLE_BUCKET_BITS];
static _Atomic uint64_t buckets[1 << SAMPLE_BUCKET_BITS][BUCKET_SIZE] AGENT_TABLE;

/* Returns -ln(number / 2^64) to nine digits, without bringing libm into the program. */
static double exponential(uint64_t number)
{
	int zeros = __builtin_clzll(number |= 1);
	double fraction = (double)(number << zeros) * 0x1p-64;
	double ratio = (1 - fraction) / (1 + fraction), power = ratio, sum = 0;

	for (int odd = 1; odd < 20; odd += 2) {
		sum += power / odd;
		power *= ratio * ratio;
	}
	return zeros * M_LN2 + 2 * sum;
}

static uint64_t draw(uint64_t interval)
{
	double bytes = exponential(hash_number(hash_mix(++self.random, 0))) * (double)interval;

	return (uint64_t)MIN(bytes, 0x1p62) + 1;
}

bool sample_take(size_t size, uint64_t interval)
{
	if (!self.random) {
		struct timespec time;

		real.clock_gettime(CLOCK_REALTIME, &time);
		self.random =
			hash_mix(hash_mix((uint64_t)time.tv_sec, (uint64_t)time.tv_nsec), self.tid);
		self.until_sample = draw(interval);
		if (size < self.until_sample) {
			self.until_sample -= size;
			return false;
		}
	}
	self.until_sample = draw(interval);
	return true;
}

static bool replace(const void *block, uint64_t old, uint64_t new)
{
	_Atomic uint64_t *bucket = buckets[sample_bucket(block)];

	for (int i = 0; i < BUCKET_SIZE; i++) {
		uint64_t expected = old;

		if (atomic_load_explicit(&bucket[i], memory_order_relaxed) == old &&
		    atomic_compare_exchange_strong(&bucket[i], &expected, new))
			return true;
	}
	return false;
}

void sample_remember(const void *block)
{
	if (replace(block, 0, sample_key(block)))
		atomic_fetch_add(&sample_counts[sample_bucket(block)], 1);
	else
		atomic_fetch_or(&sample_counts[sample_bucket(block)], OVERFLOWED);
}

bool sample_forget(const void *block)
{
	if (!replace(block, sample_key(block), 0))
		return atomic_load(&sample_counts[sample_bucket(block)]) & OVERFLOWED;
	atomic_fetch_sub(&sample_counts[sample_bucket(block)], 1);
	return true;
}
