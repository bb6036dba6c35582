// SPDX-License-Identifier: GPL-2.0
/* Encodes events as they pass, each against the one before it in its batch. It reads no names. */
#include <stdlib.h>
#include <string.h>

#include "recording.h"
#include "recording_batch.h"
#include "recording_fields.h"
#include "util/base.h"
#include "util/id_map.h"

#define EVENT_MAX_SIZE (2 + 11 * VARINT_MAX_SIZE)
/* A payload counts as at least this much, which bounds the size of a batch's texts. */
#define PAYLOAD_MIN_COST 64

struct recording_encoder {
	bool wants_payloads;
	struct buffer events, payloads;
	size_t payload_cost;
	struct event last;
	struct id_map stacks, comms;
	size_t stacks_taken, comms_taken;
};

struct recording_encoder *recording_encoder_new(bool payloads)
{
	struct recording_encoder *encoder = calloc(1, sizeof(*encoder));

	if (encoder)
		encoder->wants_payloads = payloads;
	return encoder;
}

void recording_encoder_free(struct recording_encoder *encoder)
{
	if (!encoder)
		return;
	free(encoder->events.bytes);
	free(encoder->payloads.bytes);
	id_map_release(&encoder->stacks);
	id_map_release(&encoder->comms);
	free(encoder);
}

/* Returns the item's number, which is 0 for NULL and if memory runs out. */
static inline size_t number_of(struct id_map *id_map, const void *item)
{
	size_t number = id_map_find(id_map, item);

	return number || !item || id_map_add(id_map, item) ? number : id_map->count;
}

static int keep_payload(struct recording_encoder *encoder, const struct event *event)
{
	static const char padding[PAYLOAD_ALIGN];
	uint64_t size = event->payload_size;

	buffer_put(&encoder->payloads, &size, sizeof(size));
	buffer_put(&encoder->payloads, event->payload, size);
	buffer_put(&encoder->payloads, padding, roundup(size, PAYLOAD_ALIGN) - size);
	encoder->payload_cost += MAX(size, PAYLOAD_MIN_COST);
	return encoder->payloads.failed ? -ENOMEM : 0;
}

static inline uint8_t *store_place(uint8_t *at, struct event *last, const struct event *event)
{
	at = varint_store(at, last->cpu = event->cpu);
	at = varint_store(at, last->space = event->space);
	at = varint_store(at, last->pid = event->pid);
	return varint_store(at, last->tid = event->tid);
}

/* Stores what every event begins with, after the byte that is kept for `head`. */
static inline uint8_t *store_start(struct recording_encoder *encoder, const struct event *event,
				   uint8_t *head)
{
	uint8_t *at = encoder->events.bytes + encoder->events.size + 1;
	struct event *last = &encoder->last;

	*head = MIN(event->kind, HEAD_KIND);
	if (*head == HEAD_KIND)
		at = varint_store(at, event->kind);
	at = varint_store(at, zigzag(event->time - last->time));
	last->time = event->time;
	if (event->flags) {
		*head |= HEAD_FLAGS;
		at = varint_store(at, event->flags);
	}
	if (event->size_class) {
		*head |= HEAD_SIZE_CLASS;
		*at++ = event->size_class;
	}
	if (event->cpu != last->cpu || event->space != last->space || event->pid != last->pid ||
	    event->tid != last->tid) {
		*head |= HEAD_PLACE;
		at = store_place(at, last, event);
	}
	return at;
}

/* Encodes all of an event but a stack and a text of its recorded fields. */
static int encode_numbers(struct recording_encoder *encoder, const struct event *event,
			  uint64_t address, uint64_t size)
{
	struct buffer *events = &encoder->events;
	uint8_t head, *at;

	if (events->size + EVENT_MAX_SIZE > events->capacity &&
	    !buffer_reserve(events, EVENT_MAX_SIZE))
		return -ENOMEM;
	at = store_start(encoder, event, &head);
	if (event->kind == EVENT_GAP) {
		at = varint_store(at, zigzag(event->gap.until - event->time));
		at = varint_store(at, event->gap.allocations);
		at = varint_store(at, event->gap.frees);
	} else {
		at = varint_store(at, zigzag(address - encoder->last.address));
		at = varint_store(at, size);
		encoder->last.address = address;
	}
	if (event->kind == EVENT_ALLOC) {
		size_t stack = number_of(&encoder->stacks, event->stack);
		size_t comm = number_of(&encoder->comms, event->comm);
		bool text = encoder->wants_payloads && event->payload;

		if (!stack || (event->comm && !comm) || (text && keep_payload(encoder, event)))
			return -ENOMEM;
		head |= text ? HEAD_TEXT : 0;
		at = varint_store(varint_store(at, stack), comm);
	}
	events->bytes[events->size] = head;
	events->size = (size_t)(at - events->bytes);
	return 0;
}

static int encode_fields(struct recording_encoder *encoder, const struct event *event,
			 struct recorded_fields fields)
{
	int err = encode_numbers(encoder, event, fields.address, fields.size);
	size_t stack;

	if (err || event->kind < FIRST_KIND_WITH_TEXT)
		return err;
	stack = number_of(&encoder->stacks, fields.stack);
	buffer_put_varint(&encoder->events, stack);
	block_put_text(&encoder->events, fields.text);
	return encoder->events.failed || (fields.stack && !stack) ? -ENOMEM : 0;
}

static int encode_holder(struct recording_encoder *encoder, const struct event *event)
{
	const struct holder *holder = event->held.by;
	struct recorded_fields fields = { (uint64_t)holder->held.objects,
					  (uint64_t)holder->held.bytes, event->held.stack,
					  holder->root };
	struct event step_event = *event;
	int err = encode_fields(encoder, event, fields);

	step_event.kind = EVENT_HOLDER_STEP;
	for (size_t i = 0; !err && i < holder->step_count; i++) {
		const struct holder_step *step = &holder->steps[i];

		fields = (struct recorded_fields){ 0, step->blocks, step->stack, step->label };
		err = encode_fields(encoder, &step_event, fields);
	}
	return err;
}

int recording_encode(struct recording_encoder *encoder, const struct event *event)
{
	if (event->kind == EVENT_ALLOC || event->kind == EVENT_FREE)
		return encode_numbers(encoder, event, event->address, event->size);
	if (event->kind == EVENT_HOLDER)
		return encode_holder(encoder, event);
	return encode_fields(encoder, event, recorded_fields_of(event));
}

size_t recording_pending(const struct recording_encoder *encoder)
{
	return encoder->events.size + encoder->payload_cost;
}

static bool newcomers_copy(struct newcomers *newcomers, const struct id_map *id_map, size_t taken)
{
	size_t size = (id_map->count - taken) * sizeof(*newcomers->items);

	if (!size)
		return true;
	newcomers->items = malloc(size);
	if (!newcomers->items)
		return false;
	memcpy(newcomers->items, id_map->items + taken, size);
	newcomers->count = id_map->count - taken;
	return true;
}

/* The batch is a copy, which wastes no room and lets the encoder go on in memory that is cached. */
struct recording_batch *recording_take(struct recording_encoder *encoder)
{
	struct recording_batch *batch = calloc(1, sizeof(*batch));

	if (!batch)
		return NULL;
	buffer_put(&batch->events, encoder->events.bytes, encoder->events.size);
	buffer_put(&batch->payloads, encoder->payloads.bytes, encoder->payloads.size);
	if (batch->events.failed || batch->payloads.failed ||
	    !newcomers_copy(&batch->stacks, &encoder->stacks, encoder->stacks_taken) ||
	    !newcomers_copy(&batch->comms, &encoder->comms, encoder->comms_taken)) {
		recording_batch_free(batch);
		return NULL;
	}
	encoder->stacks_taken = encoder->stacks.count;
	encoder->comms_taken = encoder->comms.count;
	encoder->events.size = encoder->payloads.size = encoder->payload_cost = 0;
	encoder->last = (struct event){ 0 };
	return batch;
}

void recording_batch_free(struct recording_batch *batch)
{
	if (!batch)
		return;
	free(batch->events.bytes);
	free(batch->payloads.bytes);
	free(batch->stacks.items);
	free(batch->comms.items);
	free(batch);
}
