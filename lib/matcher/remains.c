// SPDX-License-Identifier: GPL-2.0
/*
 * Folds the objects of ended processes into remains: one sum for all that a profile would put into
 * the same row and under the same thread name. Totals, counts and histories do not change.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "matcher_internal.h"
#include "util/array.h"

struct remains_key {
	uint32_t stack, comm;
	uint8_t marks, uncertainty, runtime_state;
};

static struct remains_key key_of(const struct matcher *matcher, const struct node *node)
{
	return (struct remains_key){
		.stack = node->stack,
		.comm = node->comm,
		.marks = node->marks,
		.uncertainty =
			(uint8_t)(uintptr_t)hashmap_get(&matcher->uncertain_spaces, node->space),
		.runtime_state =
			(uint8_t)(uintptr_t)hashmap_get(&matcher->runtime_states, node->space),
	};
}

static uint64_t hash_key(struct remains_key key)
{
	return hash_mix(hash_number((uint64_t)key.stack << 32 | key.comm),
			(uint64_t)key.marks << 16 | (uint64_t)key.uncertainty << 8 |
				key.runtime_state);
}

int remains_note_exit(struct matcher *matcher, const struct event *exit)
{
	struct remains *remains = &matcher->remains;

	if (!matcher->options.folds_ended)
		return 0;
	return ARRAY_PUSH(remains->exits, remains->exit_count, remains->exit_capacity,
			  (struct past_exit){ exit->space, exit->time });
}

/* The first object of a sum stays as its example, and so needs what is known of its space. */
static int fold_space(struct matcher *matcher, uint32_t space)
{
	struct remains *remains = &matcher->remains;
	bool has_example = false;
	struct node *node, *next;

	for (node = live_seek(&matcher->live, space, 0); node && node->space == space;
	     node = next) {
		struct folded_objects *sum;

		next = live_next(node);
		if (!(node->marks & NODE_LEFT))
			return 0;
		sum = hashmap_obtain(&remains->sums, hash_key(key_of(matcher, node)), sizeof(*sum));
		if (!sum)
			return -ENOMEM;
		tally_add(&sum->tally, node_tally(matcher, node));
		remains->object_count++;
		candidates_take(&matcher->candidates, node);
		live_remove(&matcher->live, node);
		if (sum->example) {
			live_recycle(&matcher->live, node);
		} else {
			sum->example = node;
			has_example = true;
		}
	}
	if (!has_example)
		hashmap_take(&matcher->runtime_states, space);
	return 0;
}

int matcher_fold_ended(struct matcher *matcher, uint64_t before)
{
	struct remains *remains = &matcher->remains;
	size_t done = 0;
	int err = 0;

	while (!err && done < remains->exit_count && remains->exits[done].time < before) {
		if (!done)
			live_flush(&matcher->live);
		err = fold_space(matcher, remains->exits[done++].space);
	}
	if (!done)
		return 0;
	remains->exit_count -= done;
	memmove(remains->exits, remains->exits + done,
		remains->exit_count * sizeof(*remains->exits));
	return err;
}

void remains_release(struct remains *remains)
{
	hashmap_clear(&remains->sums, free);
	free(remains->exits);
}
