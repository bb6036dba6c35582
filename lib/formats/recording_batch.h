/* SPDX-License-Identifier: GPL-2.0 */
/* What a recording's encoder hands to its writer. */
#pragma once

#include "recording_blocks.h"

/* What the events of a batch are the first to use, in the order of their numbers. */
struct newcomers {
	const void **items;
	size_t count;
};

struct recording_batch {
	struct buffer events; /* the content of a block */
	/* Each payload is a uint64_t size and then its bytes, padded to PAYLOAD_ALIGN. */
	struct buffer payloads;
	struct newcomers stacks, comms;
};

/* A source may read its payload's fields in place. */
#define PAYLOAD_ALIGN 8
