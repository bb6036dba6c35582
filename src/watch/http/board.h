/* SPDX-License-Identifier: GPL-2.0 */
/* The board is all that the HTTP process knows: the latest notice of each target and choice. */
#pragma once

#include "watch/channel.h"
#include "watch/target_status.h"

struct posting {
	struct target_status status;
	int bundles[CHANNEL_FDS]; /* An enum bundle_role is the index. Each may be -1. */
};

/* A zeroed board is empty. */
struct board {
	struct posting *postings; /* They are in the order of their names. */
	size_t count, capacity;
	struct choice_status *choices;
	size_t choice_count, choice_capacity;
	uint64_t version; /* Each notice counts this up. */
};

/* Takes every notice that has come. Fails with -EPIPE once the supervisor has gone. */
int board_update(struct board *board, int channel);
/* Returns NULL if there is no such target. */
struct posting *board_find(const struct board *board, const char *name);

const char *target_state_name(enum target_state state);
