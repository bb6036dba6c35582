// SPDX-License-Identifier: GPL-2.0
/* Keeps the notices. */
#include "board.h"

#include <errno.h>
#include <string.h>

#include "util/array.h"
#include "util/base.h"

const char *target_state_name(enum target_state state)
{
	static const char *const names[TARGET_STATES] = {
		[TARGET_STARTING] = "starting", [TARGET_TRACED] = "traced",
		[TARGET_ACCOUNTED] = "account", [TARGET_DECLINED] = "declined",
		[TARGET_FAILED] = "failed",	[TARGET_ENDED] = "ended",
	};

	return names[state];
}

struct posting *board_find(const struct board *board, const char *name)
{
	for (size_t i = 0; i < board->count; i++) {
		if (!strcmp(board->postings[i].status.name, name))
			return &board->postings[i];
	}
	return NULL;
}

static int by_name(const void *left, const void *right)
{
	const struct posting *a = left, *b = right;

	return strcmp(a->status.name, b->status.name);
}

static int post_target(struct board *board, const struct notice *notice, const int *bundles)
{
	struct posting *old = board_find(board, notice->target.name), new = { notice->target };
	bool stays = notice->kind == NOTICE_TARGET;

	memcpy(new.bundles, bundles, sizeof(new.bundles));
	for (size_t i = 0; old && i < CHANNEL_FDS; i++)
		close_if_open(old->bundles[i]);
	if (old && stays) {
		*old = new;
		return 0;
	}
	if (old)
		*old = board->postings[--board->count];
	if (stays && ARRAY_PUSH(board->postings, board->count, board->capacity, new))
		return -ENOMEM;
	ARRAY_SORT(board->postings, board->count, by_name);
	return 0;
}

static int post_choice(struct board *board, const struct choice_status *choice)
{
	for (size_t i = 0; i < board->choice_count; i++) {
		if (!strcmp(board->choices[i].text, choice->text)) {
			board->choices[i] = *choice;
			return 0;
		}
	}
	return ARRAY_PUSH(board->choices, board->choice_count, board->choice_capacity, *choice);
}

int board_update(struct board *board, int channel)
{
	struct notice notice;
	int bundles[CHANNEL_FDS], err;

	while (!(err = channel_receive(channel, &notice, sizeof(notice), bundles))) {
		board->version++;
		err = notice.kind == NOTICE_CHOICE ? post_choice(board, &notice.choice) :
						     post_target(board, &notice, bundles);
		if (err)
			break;
	}
	return err == -EAGAIN ? 0 : err;
}
