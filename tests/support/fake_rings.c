// SPDX-License-Identifier: GPL-2.0
/* Builds an evlist with no evsels, around rings in plain memory. */
#include "support/fake_rings.h"

#include <stdlib.h>

#include "util/base.h"

#define CONTROL_BYTES 4096

static void *must(void *pointer)
{
	if (!pointer)
		abort();
	return pointer;
}

struct evlist *fake_rings_open(size_t rings, size_t ring_bytes)
{
	static const struct target everybody;
	struct evlist *evlist = must(malloc(sizeof(*evlist)));

	*evlist = (struct evlist){
		.options.target = &everybody,
		.buffers = must(calloc(rings, sizeof(*evlist->buffers))),
		.buffer_count = rings,
		.epoll_fd = -1,
		.next_cpu_check = UINT64_MAX,
	};
	if (merge_reset(&evlist->merge, rings))
		abort();
	for (size_t i = 0; i < rings; i++) {
		struct perf_event_mmap_page *control = must(calloc(1, CONTROL_BYTES + ring_bytes));

		control->data_offset = CONTROL_BYTES;
		control->data_size = ring_bytes;
		evlist->buffers[i].cpu = (uint16_t)i;
		if (ring_init(&evlist->buffers[i].ring, control))
			abort();
	}
	for (uintptr_t event = FAKE_ALLOC; event <= FAKE_FREE; event++) {
		struct evlist_event *opened = must(malloc(sizeof(*opened)));

		*opened = (struct evlist_event){
			.next = evlist->events,
			.options = { .cookie = (void *)event,
				     .priority =
					     event == FAKE_FREE ? PRIORITY_HIGH : PRIORITY_NORMAL },
			.layout.type = SAMPLE_ALWAYS | PERF_SAMPLE_RAW,
		};
		evlist->events = opened;
		if (hashmap_put(&evlist->by_id, event, opened))
			abort();
	}
	return evlist;
}

void fake_rings_close(struct evlist *evlist)
{
	for (size_t i = 0; i < evlist->buffer_count; i++)
		free(evlist->buffers[i].ring.control);
	evlist_close(evlist);
}

bool fake_ring_write(struct evlist *evlist, size_t ring, const void *bytes, size_t size)
{
	struct perf_event_mmap_page *control = evlist->buffers[ring].ring.control;
	size_t offset = control->data_head % control->data_size;
	size_t first = MIN(size, control->data_size - offset);
	char *data = (char *)control + CONTROL_BYTES;

	if (control->data_head + size - control->data_tail >= control->data_size)
		return false;
	memcpy(data + offset, bytes, first);
	memcpy(data, (const char *)bytes + first, size - first);
	control->data_head += size;
	return true;
}

bool fake_ring_sample(struct evlist *evlist, size_t ring, enum fake_event event, uint64_t time,
		      uint64_t value)
{
	struct {
		struct perf_event_header header;
		uint64_t id, time;
		uint32_t raw_size, common[3];
		uint64_t value;
	} record = { { PERF_RECORD_SAMPLE, 0, sizeof(record) }, event, time, 20, { 0 }, value };

	return fake_ring_write(evlist, ring, &record, sizeof(record));
}

bool fake_ring_lost(struct evlist *evlist, size_t ring, uint64_t count)
{
	struct {
		struct perf_event_header header;
		uint64_t id, count, trailer[2];
	} record = { { PERF_RECORD_LOST, 0, sizeof(record) }, FAKE_ALLOC, count };

	return fake_ring_write(evlist, ring, &record, sizeof(record));
}
