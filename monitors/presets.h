/* SPDX-License-Identifier: GPL-2.0 */
/* What kmemleak knows of the kernel's own allocators: their events, and their blind spots. */
#pragma once

#include "option.h"
#include "sources/events/rules.h"

struct preset_options {
	bool kprobes; /* kprobes may be used, to see what tracepoints cannot */
	const struct log *notes;
	bool scan; /* the run has a scan */
	bool sampled; /* BPF programs take the place of the events, and need no probes beside them
		       */
};

/*
 * Adds the rules of each preset in lists such as "slab,pages". With no list, those of slab; and for
 * a scan, those of the others too where they can be traced.
 */
int presets_add(struct rule_set *rules, const struct option_list *lists,
		const struct preset_options *options, struct error *error);
/* Fails if the lists have a preset that cannot be sampled. It needs no rights. */
int presets_check_sampled(const struct option_list *lists, struct error *error);

/* Tells whether a user's event is one of the slab allocator's, with its usual address. */
bool preset_is_slab_event(const struct event_spec *spec);
/* Tells whether "sys:name" is a tracepoint of one of the presets. */
bool preset_knows_event(const char *name);
/* Tells whether an event that this kernel lacks is one that it has merged into another. */
bool preset_is_retired_event(const struct event_spec *spec);
/* Adds to a user's own slab events what covers their blind spots, and names those that remain. */
int preset_complete_slab(struct rule_set *rules, const struct preset_options *options);
