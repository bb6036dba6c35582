/* SPDX-License-Identifier: GPL-2.0 */
/* Makes the probes behind uprobe: and uretprobe: events. */
#pragma once

#include "dynevent.h"
#include "option.h"
#include "perf/target.h"
#include "spec/event_spec.h"

/* This says whom the probes are for. */
struct uprobe_scope {
	const struct target *target; /* NULL if nothing is going to be traced */
	bool launches;
	const struct option_list *debug_dirs; /* or NULL */
};

/* Both events have the field sp; the first has arg1 to arg6, and the second retval. */
struct resolved_uprobe {
	struct probe_name entry;
	struct probe_name exit; /* of a uretprobe: */
	/* The function has returned when `exit` fires, and is not just about to. */
	bool has_returned;
};

/* Refuses what could harm the target, and any target that is not whole processes. */
int uprobe_resolve(struct resolved_uprobe *event, struct dynevents *dynevents,
		   const struct event_spec *spec, const struct uprobe_scope *scope,
		   struct error *error);
