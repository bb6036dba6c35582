/* SPDX-License-Identifier: GPL-2.0 */
/* The consumer of kmemleak and heap: the matcher, with its reports and its gate. */
#pragma once

#include "housekeeping.h"
#include "matcher/matcher.h"
#include "output/output.h"
#include "run/event_log.h"

struct leaks {
	/* The monitor may set these two. */
	bool list_objects; /* the text report shows each object, with its payload */
	bool reclaim_on_loss; /* on a gap, report at once and forget everything */

	struct run *run;
	struct output *output;
	struct matcher *matcher;
	struct live_view live;
	struct periodic *periodic;
	struct housekeeping housekeeping;
	struct memory_account *account; /* NULL unless the objects are on a heap */
	struct recorder *recorder; /* or NULL; `periodic` owns it */
	struct event_log event_log; /* -vv */
	uint64_t skip_until; /* --on-loss reclaim: the end of the latest gap; else 0 */
	uint64_t last_block; /* the address of the last allocation on a heap */
	uint64_t status_time, status_events; /* as of the last status line */
	bool told_of_cap;
	bool has_process; /* the matcher has had an EVENT_PROCESS */
};

extern const struct consumer leaks_consumer;
