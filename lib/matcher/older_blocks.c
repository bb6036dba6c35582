// SPDX-License-Identifier: GPL-2.0
/*
 * Heap blocks from before the run. Counting by size class begins with the first sign of one, so a
 * launched program does not pay for it.
 */
#include <errno.h>

#include "matcher_internal.h"
#include "util/base.h"

static int begin_counting(struct matcher *matcher)
{
	int err = 0;

	matcher->turnover = turnover_new(&matcher->options.origin);
	if (!matcher->turnover)
		return -ENOMEM;
	live_flush(&matcher->live);
	for (struct node *node = live_seek(&matcher->live, space_id(SPACE_HEAP, 0), 0);
	     node && counts_turnover(matcher, node) && !err; node = live_next(node)) {
		struct event allocation = {
			.stack = stack_table_find(matcher->options.stacks, node->stack),
		};

		err = turnover_born(matcher->turnover, &allocation, node_size_class(matcher, node),
				    node_tally(matcher, node).objects);
	}
	return err;
}

int older_blocks_take(struct matcher *matcher, const struct event *event)
{
	/* Under sampling, a free that matches nothing may be of any block that was passed over. */
	bool is_expected = (event->kind == EVENT_BLOCK_COUNT) ==
			   (matcher->options.origin.sample_interval != 0);

	if (!is_expected || !matcher->growth || space_kind_of(event->space) != SPACE_HEAP)
		return 0;
	if (!matcher->turnover && begin_counting(matcher))
		return -ENOMEM;
	return turnover_take_older(matcher->turnover, event);
}

struct tally older_blocks_heap_gain(const struct matcher *matcher)
{
	struct tally gain = matcher->totals.running[SPACE_HEAP];

	if (matcher->turnover)
		tally_subtract(&gain, turnover_replaced(matcher->turnover));
	return (struct tally){ MAX(gain.bytes, 0), MAX(gain.objects, 0) };
}
