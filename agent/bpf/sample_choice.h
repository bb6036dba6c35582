/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Chooses the samples. Each CPU counts bytes down to its next one, over distances that are drawn
 * from an exponential distribution. So an allocation is chosen with probability
 * 1 - exp(-size / interval), whatever came before it.
 */
#pragma once

/* CPUs that share a countdown are sampled just as well, and only more slowly. */
#define COUNTDOWNS 1024
#define FRACTION_BITS 20
#define LN_2 726817 /* with that many bits of fraction */

/* Each has a cache line of its own. */
struct countdown {
	__u64 bytes_left;
	__u64 is_drawn;
	__u64 padding[6];
} countdowns[COUNTDOWNS];

/* Turns a uniform number into a distance in bytes: -ln(number / 2^32) times the interval. */
__noinline __u64 distance_of(__u32 number)
{
	__u64 mantissa = number | 1, minus_log2 = 1;

	/* This makes it a number from 1 to 2, with 31 bits of fraction. */
	for (__u32 step = 16; step; step /= 2) {
		if (mantissa < 1ULL << (32 - step)) {
			mantissa <<= step;
			minus_log2 += step;
		}
	}
	/* Squaring doubles the logarithm, which moves its next bit in front of the point. */
	for (int i = 0; i < FRACTION_BITS; i++) {
		__u64 square = mantissa * mantissa >> 31, bit = square >> 32;

		mantissa = square >> bit;
		minus_log2 = 2 * minus_log2 - bit;
	}
	/* Four bits go early, so that the longest interval cannot overflow. */
	return (minus_log2 * LN_2 >> (FRACTION_BITS + 4)) * settings.interval >>
	       (FRACTION_BITS - 4);
}

static __always_inline struct countdown *own_countdown(void)
{
	return &countdowns[bpf_get_smp_processor_id() % COUNTDOWNS];
}

/* Counts the bytes down, unless a sample may lie among them. Most allocations run only this. */
static __always_inline bool passes_unsampled(struct countdown *countdown, __u64 size)
{
	__u64 left = countdown->bytes_left;

	if (size > left)
		return false;
	countdown->bytes_left = left - size;
	return true;
}

static __always_inline bool is_chosen(__u64 size)
{
	struct countdown *countdown = own_countdown();

	if (!countdown->is_drawn) {
		countdown->is_drawn = true;
		countdown->bytes_left = distance_of(bpf_get_prandom_u32());
	}
	if (passes_unsampled(countdown, size))
		return false;
	countdown->bytes_left = distance_of(bpf_get_prandom_u32());
	return true;
}

/*
 * Newer kernels announce a large kmalloc twice, which must not give it two chances. So its lot
 * comes from its address and the rough time, and is the same for both.
 */
static __always_inline bool is_large_block_chosen(__u64 address, __u64 size)
{
	__u64 lot = address ^ (bpf_ktime_get_ns() >> 24) * 0x9e3779b97f4a7c15;

	for (int round = 0; round < 2; round++)
		lot = (lot ^ lot >> 32) * 0xd6e8feb86659fd93;
	return size > distance_of((__u32)(lot >> 32));
}
