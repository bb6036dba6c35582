// SPDX-License-Identifier: GPL-2.0
/* The slow parts of reading a ring. */
#include "ring.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int ring_init(struct ring *ring, struct perf_event_mmap_page *control)
{
	*ring = (struct ring){
		.control = control,
		.data = (const char *)control + control->data_offset,
		.size = control->data_size,
		.unwrapped = malloc(RING_LARGEST_RECORD),
	};
	return ring->unwrapped ? 0 : -ENOMEM;
}

void ring_release(struct ring *ring)
{
	free(ring->unwrapped);
	*ring = (struct ring){ 0 };
}

const struct perf_event_header *ring_unwrap(struct ring *ring, size_t size)
{
	uint64_t offset = ring->tail & (ring->size - 1), first = ring->size - offset;

	memcpy(ring->unwrapped, ring->data + offset, first);
	memcpy((char *)ring->unwrapped + first, ring->data, size - first);
	return (const void *)ring->unwrapped;
}
