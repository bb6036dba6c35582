// SPDX-License-Identifier: GPL-2.0
/*
 * Under sampling, counts by size class how many blocks the heap gains, whether or not they are
 * sampled, and whether or not they are older than the run.
 *
 * To ask for the size of every block would cost too much. So only the blocks at some addresses are
 * counted, as they come and as they go. A short-lived block then cancels out exactly, and so does
 * one that takes the place of another. The busier the process, the fewer addresses are counted.
 */
#include "injected.h"

#include "agent/connection.h"
#include "agent/timestamp.h"
#include "util/base.h"

/* More counted calls than this in a second halve the share of addresses that are counted. */
#define CALLS_A_SECOND 30000
#define CALLS_BETWEEN_CHECKS 16384
/*
 * A counted address stands for at most MAX_INTERVAL addresses, and for at most one in each
 * BYTES_PER_ADDRESS bytes of the sampling interval.
 */
#define MAX_INTERVAL 512
#define BYTES_PER_ADDRESS 1024

_Atomic uint64_t counted_below, passed_below;
static _Atomic uint32_t calls;
static _Atomic uint64_t last_check;

void block_counts_begin(void)
{
	uint64_t none = 0;

	if (!control->sample_interval)
		return;
	if (!(control->flags & ABI_WANTS_SIZES))
		passed_below = UINT64_MAX;
	else if (atomic_compare_exchange_strong(&counted_below, &none, UINT64_MAX))
		last_check = timestamp_now();
}

static void adapt(uint64_t below, uint64_t interval)
{
	uint64_t now = timestamp_now(), taken = now - atomic_exchange(&last_check, now);
	uint64_t most = MIN(control->sample_interval / BYTES_PER_ADDRESS, MAX_INTERVAL);

	for (; taken < CALLS_BETWEEN_CHECKS * SECOND / CALLS_A_SECOND && 2 * interval <= most;
	     interval *= 2, taken *= 2)
		below /= 2;
	atomic_store(&counted_below, below);
	atomic_store(&passed_below, ~below);
}

void block_count(size_t usable, int change)
{
	uint64_t below = atomic_load_explicit(&counted_below, memory_order_relaxed);
	struct abi_area *area = below && usable ? connection_area() : NULL;
	uint32_t interval, so_far;

	if (!area)
		return;
	interval = 1U << __builtin_clzll(below);
	atomic_fetch_add_explicit(&area->block_counts[size_class_of(usable)],
				  (int64_t)interval * change, memory_order_relaxed);
	if (unlikely(atomic_load_explicit(&area->count_interval, memory_order_relaxed) < interval))
		atomic_store(&area->count_interval, interval);
	/* Threads may lose some of each other's calls here, which only delays the check. */
	so_far = atomic_load_explicit(&calls, memory_order_relaxed) + 1;
	atomic_store_explicit(&calls, so_far, memory_order_relaxed);
	if (unlikely(so_far % CALLS_BETWEEN_CHECKS == 0))
		adapt(below, interval);
}
