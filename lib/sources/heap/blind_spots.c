// SPDX-License-Identifier: GPL-2.0
/*
 * Follows the causes of missing evidence. A reason stays on the record for good, so no gate passes.
 * But once every process that it concerns has ended, the figures of the present are whole again.
 */
#include "heap_source.h"

#include "util/array.h"

static void publish(struct heap_source *heap)
{
	const struct blind_spots *spots = &heap->blind_spots;
	uint32_t lasting = spots->endless;

	for (size_t i = 0; i < spots->count; i++)
		lasting |= missing_bit(spots->causes[i].reason);
	heap->source.missing_over = spots->given & ~lasting;
}

void blind_spot_add(struct heap_source *heap, enum missing_reason reason, pid_t cause)
{
	struct blind_spots *spots = &heap->blind_spots;
	size_t i = 0;

	if (spots->count == spots->capacity)
		blind_spots_review(heap);
	while (i < spots->count &&
	       (spots->causes[i].pid != cause || spots->causes[i].reason != reason))
		i++;
	spots->given |= missing_bit(reason);
	if (cause == CAUSE_UNKNOWN || (cause != CAUSE_GONE && i == spots->count &&
				       ARRAY_PUSH(spots->causes, spots->count, spots->capacity,
						  (struct blind_spot){ cause, reason })))
		spots->endless |= missing_bit(reason);
	publish(heap);
}

void blind_spots_add(struct heap_source *heap, enum missing_reason reason,
		     const struct id_list *causes)
{
	for (size_t i = 0; i < causes->count; i++)
		blind_spot_add(heap, reason, causes->ids[i]);
}

void blind_spot_end(struct heap_source *heap, enum missing_reason reason, pid_t cause)
{
	struct blind_spots *spots = &heap->blind_spots;

	for (size_t i = spots->count; i-- > 0;) {
		if (spots->causes[i].pid == cause && spots->causes[i].reason == reason)
			spots->causes[i] = spots->causes[--spots->count];
	}
	publish(heap);
}

void blind_spots_review(struct heap_source *heap)
{
	struct blind_spots *spots = &heap->blind_spots;
	size_t count = spots->count;

	spots->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!process_has_ended(spots->causes[i].pid))
			spots->causes[spots->count++] = spots->causes[i];
	}
	publish(heap);
}
