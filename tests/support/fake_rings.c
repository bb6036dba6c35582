/* Builds a stream with no counters, around rings in plain memory. */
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

struct stream *fake_rings_open(size_t rings, size_t ring_bytes)
{
	static const struct target everybody;
	struct stream *stream = must(malloc(sizeof(*stream)));

	*stream = (struct stream){
		.options.target = &everybody,
		.lanes = must(calloc(rings, sizeof(*stream->lanes))),
		.lane_count = rings,
		.epoll_fd = -1,
		.next_cpu_check = UINT64_MAX,
	};
	if (merge_reset(&stream->merge, rings))
		abort();
	for (size_t i = 0; i < rings; i++) {
		struct perf_event_mmap_page *control = must(calloc(1, CONTROL_BYTES + ring_bytes));

		control->data_offset = CONTROL_BYTES;
		control->data_size = ring_bytes;
		stream->lanes[i].cpu = (uint16_t)i;
		if (ring_init(&stream->lanes[i].ring, control))
			abort();
	}
	for (uintptr_t event = FAKE_ALLOC; event <= FAKE_FREE; event++) {
		struct subscription *subscription = must(malloc(sizeof(*subscription)));

		*subscription = (struct subscription){
			.next = stream->subscriptions,
			.options = { .tag = (void *)event, .frees = event == FAKE_FREE },
			.layout.type = SAMPLE_ALWAYS | PERF_SAMPLE_RAW,
		};
		stream->subscriptions = subscription;
		if (table_put(&stream->by_id, event, subscription))
			abort();
	}
	return stream;
}

void fake_rings_close(struct stream *stream)
{
	for (size_t i = 0; i < stream->lane_count; i++)
		free(stream->lanes[i].ring.control);
	stream_close(stream);
}

bool fake_ring_write(struct stream *stream, size_t ring, const void *bytes, size_t size)
{
	struct perf_event_mmap_page *control = stream->lanes[ring].ring.control;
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

bool fake_ring_sample(struct stream *stream, size_t ring, enum fake_event event, uint64_t time,
		      uint64_t value)
{
	struct {
		struct perf_event_header header;
		uint64_t id, time;
		uint32_t raw_size, common[3];
		uint64_t value;
	} record = { { PERF_RECORD_SAMPLE, 0, sizeof(record) }, event, time, 20, { 0 }, value };

	return fake_ring_write(stream, ring, &record, sizeof(record));
}

bool fake_ring_lost(struct stream *stream, size_t ring, uint64_t count)
{
	struct {
		struct perf_event_header header;
		uint64_t id, count, trailer[2];
	} record = { { PERF_RECORD_LOST, 0, sizeof(record) }, FAKE_ALLOC, count };

	return fake_ring_write(stream, ring, &record, sizeof(record));
}
