// SPDX-License-Identifier: GPL-2.0
/* The tracer's side of the preload rings, which a target may have filled with anything. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "matcher/matcher.h"
#include "sources/rings/ring_reader.h"
#include "util/base.h"
#include "util/clock.h"

#define RINGS 2

/* The input is a series of these, each followed by its bytes, and then drained. */
struct scribble {
	uint8_t ring, patient;
	uint16_t size;
	uint32_t head_error; /* the head goes this far past the bytes */
	uint32_t rings_used, lost_frees;
	uint64_t in_flight;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

/* Whatever a target writes, it can speak only of its own memory, and never of the future. */
static int take(void *context, const struct event *event)
{
	enum space_kind kind = space_kind_of(event->space);

	if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE ||
	    event->kind == EVENT_IGNORED || event->kind == EVENT_UNSAMPLED)
		require((kind == SPACE_HEAP || kind == SPACE_MMAP) &&
			event->space == space_id(kind, 1) && event->time <= clock_now());
	else
		require(event->kind == EVENT_GAP || event->kind == EVENT_RSS);
	require(event->kind != EVENT_ALLOC || event->stack->space == kind);
	return matcher_take(context, event);
}

static void write_ring(struct client *client, const struct scribble *scribble, const uint8_t *bytes)
{
	uint32_t ring = scribble->ring % RINGS, tail = client->tails[ring];

	for (uint32_t i = 0; i < scribble->size; i++)
		client->area->data[ring][(tail + i) % ABI_RING_SIZE] = bytes[i];
	client->area->rings[ring].head = tail + scribble->size + scribble->head_error;
	client->area->rings[ring].in_flight = scribble->in_flight;
	client->area->rings_used = scribble->rings_used;
	client->area->lost_frees = scribble->lost_frees;
}

static void play(struct ring_reader *reader, struct matcher *matcher, struct client *client,
		 const uint8_t *data, size_t size)
{
	struct scribble scribble;

	/* The second ring is about to wrap around, and so is its count. */
	client->tails[1] = -(uint32_t)ABI_MAX_RECORD - 128;
	client->area->rings[1].head = client->tails[1];
	while (size >= sizeof(scribble)) {
		memcpy(&scribble, data, sizeof(scribble));
		data += sizeof(scribble);
		size -= sizeof(scribble);
		scribble.size = (uint16_t)MIN(scribble.size, size);
		write_ring(client, &scribble, data);
		data += scribble.size;
		size -= scribble.size;
		require(!ring_reader_drain(reader, scribble.patient & 1,
					   &(struct sink){ take, matcher }));
	}
}

/* The reader owns it from here on. */
static struct client *add_client(struct ring_reader *reader)
{
	struct client *client = heap_add_process(&reader->heap, sizeof(*client), 0, 1);

	require(client);
	*client = (struct client){
		.traced = client->traced,
		.pidfd = -1,
		.connection = -1,
		.area_fd = -1,
		.mappings = mappings_new(reader->heap.dsos, 0),
		.area = mmap(NULL, sizeof(*client->area), PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	require(client->mappings && client->area != MAP_FAILED);
	return client;
}

static int prepare(struct heap_source *heap, struct error *error UNUSED)
{
	return ring_reader_init(container_of(heap, struct ring_reader, heap));
}

static void close_reader(struct source *source)
{
	ring_reader_free(container_of(source, struct ring_reader, heap.source));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct engine_type engine = { sizeof(struct ring_reader),
						   { .close = close_reader },
						   prepare };
	static const struct option_list none;
	struct stack_table *stacks = stack_table_new(0);
	struct matcher *matcher = matcher_new(&(struct matcher_options){ stacks });
	struct engine_options options = { .pids = &(struct id_list){ 0 },
					  .debug_dirs = &none,
					  .skip = &none,
					  .only = &none,
					  .stacks = stacks,
					  .wants_comms = size % 2 };
	struct ring_reader *reader;
	struct source *source = NULL;
	struct error error;

	require(stacks && matcher && !heap_source_open(&source, &engine, &options, &error));
	reader = container_of(source, struct ring_reader, heap.source);
	play(reader, matcher, add_client(reader), data, size);

	close_reader(source);
	matcher_free(matcher);
	stack_table_free(stacks);
	return 0;
}
