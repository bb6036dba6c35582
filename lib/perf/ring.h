/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads a perf ring in place. Only a record that wraps around the end is copied.
 *
 * The kernel may write up to the tail that we last published, so a record stays valid until
 * ring_publish() has been called after its ring_advance().
 */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

#define RING_LARGEST_RECORD UINT16_MAX

struct ring {
	struct perf_event_mmap_page *control;
	const char *data;
	uint64_t size; /* a power of two */
	uint64_t tail; /* the next record */
	uint64_t head; /* as of the last ring_look() */
	uint64_t published;
	uint64_t *unwrapped; /* room for the largest record */
};

int ring_init(struct ring *ring, struct perf_event_mmap_page *control);
void ring_release(struct ring *ring);

/*
 * This acquire pairs with the smp_wmb() before the store to data_head in perf_output_put_handle().
 */
static inline uint64_t ring_kernel_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static inline void ring_look(struct ring *ring)
{
	ring->head = ring_kernel_head(ring);
}

const struct perf_event_header *ring_unwrap(struct ring *ring, size_t size);

/* Returns the next record, or NULL. After an invalid size, everything up to the head is skipped. */
static inline const struct perf_event_header *ring_peek(struct ring *ring)
{
	uint64_t offset = ring->tail & (ring->size - 1), ready = ring->head - ring->tail;
	const struct perf_event_header *record = (const void *)(ring->data + offset);

	if (!ready)
		return NULL;
	if (!record->size || record->size % 8 || record->size > ready || ready > ring->size) {
		ring->tail = ring->head;
		return NULL;
	}
	return offset + record->size <= ring->size ? record : ring_unwrap(ring, record->size);
}

static inline void ring_advance(struct ring *ring, const struct perf_event_header *record)
{
	ring->tail += record->size;
}

/*
 * Hands back what has been read, and returns how full the ring got since the last call.
 * The store pairs with the load of data_tail in perf_output_begin(): our reads come before the
 * kernel's next writes there. It is also ordered before our load of the head.
 */
static inline uint64_t ring_publish(struct ring *ring)
{
	uint64_t before = ring->published;

	ring->published = ring->tail;
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_SEQ_CST);
	return ring_kernel_head(ring) - before;
}
