/* The tracer's side of the preload rings, which a target may have filled with anything. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "matcher/matcher.h"
#include "sources/preload/ring_reader.h"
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

	if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE || event->kind == EVENT_IGNORED)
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
static struct client *add_client(struct ring_reader *reader, struct dsos *dsos)
{
	struct client *client = malloc(sizeof(*client));

	require(client);
	*client = (struct client){
		.serial = 1,
		.pidfd = -1,
		.connection = -1,
		.area_fd = -1,
		.mappings = mappings_new(dsos, 0),
		.area = mmap(NULL, sizeof(*client->area), PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	require(client->mappings && client->area != MAP_FAILED);
	TAILQ_INSERT_TAIL(&reader->clients, client, link);
	return client;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct stack_table *stacks = stack_table_new(0);
	struct matcher *matcher = matcher_new(&(struct matcher_options){ stacks });
	struct preload_options options = { .stacks = stacks, .wants_comms = size % 2 };
	struct dsos *dsos = dsos_new(NULL, 0, NULL);
	struct ring_reader reader = { 0 };

	require(stacks && matcher && !ring_reader_open(&reader, &options, ""));
	play(&reader, matcher, add_client(&reader, dsos), data, size);

	ring_reader_close(&reader);
	matcher_free(matcher);
	stack_table_free(stacks);
	dsos_free(dsos);
	return 0;
}
