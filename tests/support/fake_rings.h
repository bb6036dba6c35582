/* SPDX-License-Identifier: GPL-2.0 */
/* An evlist whose rings we fill ourselves, as the kernel would, so that it needs no rights. */
#pragma once

#include "perf/evlist_internal.h"

enum fake_event {
	FAKE_ALLOC = 1,
	FAKE_FREE
};

/* Each sample's tag is its enum fake_event. Close it with fake_rings_close(). */
struct evlist *fake_rings_open(size_t rings, size_t ring_bytes);
void fake_rings_close(struct evlist *evlist);

/* False if the ring has no room. */
bool fake_ring_write(struct evlist *evlist, size_t ring, const void *bytes, size_t size);
/* A sample whose raw record holds `value` at offset FAKE_VALUE_OFFSET. */
bool fake_ring_sample(struct evlist *evlist, size_t ring, enum fake_event event, uint64_t time,
		      uint64_t value);
bool fake_ring_lost(struct evlist *evlist, size_t ring, uint64_t count);

#define FAKE_VALUE_OFFSET 12
