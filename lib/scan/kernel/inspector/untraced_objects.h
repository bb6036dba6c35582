/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes candidates of the objects that have come since a run began, and that its trace lacks. They
 * are then judged as the traced ones are, and are roots only once they are reached.
 *
 * The newcomers are listed while allocations are still watched. So one that the trace lacks truly
 * had no event, unless its address has had an event since: that one gets no verdict.
 */
#pragma once

#include "ram_inventory.h"
#include "scan/inspector.h"
#include "scan/kernel/kernel_search.h"

/* The caller gives the first two, and zeroes the rest. All calls come from the tracing thread. */
struct untraced_objects {
	struct inspector *inspector;
	const struct kernel_layout *layout;

	struct ram_inventory inventory;
	int inventory_failure;

	/* The rest lasts for one scan. A failure leaves every untraced object a root. */
	int failure;
	struct newcomer_list newcomers;
	uint64_t listing_began, listing_ended;
	/* This has a bit for the hash of each address that has had an event since the listing. */
	uint64_t *touched;
};

/* Takes the inventory. Tracing has started, and the command has not. */
void untraced_objects_start(struct untraced_objects *untraced, uint64_t budget);
void untraced_objects_release(struct untraced_objects *untraced);

/* Lists the newcomers for a scan. */
void untraced_objects_list(struct untraced_objects *untraced, uint64_t budget);
/* Sees every event. */
void untraced_objects_take(struct untraced_objects *untraced, const struct event *event);
/* Adds to a search that has the traced objects as its candidates, and has made no pass. */
int untraced_objects_add(struct untraced_objects *untraced, struct kernel_search *search);
/* Clears the suspects that have had an event, or that may be the rest of a held block. */
void untraced_objects_excuse(const struct untraced_objects *untraced, struct kernel_search *search);
/* Takes the candidates out again once the passes are over, but for those lost in these spaces. */
void untraced_objects_withdraw(struct kernel_search *search, uint32_t reported_spaces);
void untraced_objects_end_scan(struct untraced_objects *untraced);
