/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes kprobes and uprobes of our own in tracefs, and removes them at exit.
 *
 * A probe does nothing until a perf event is opened on it, and those die with us. So what a SIGKILL
 * leaves is only a definition, and the next run removes it.
 */
#pragma once

#include <stdint.h>

#include "tracefs.h"

enum probe_kind {
	PROBE_KERNEL,
	PROBE_USER,
	PROBE_KINDS
};

struct dynevents {
	const struct tracefs *tracefs;
	char group[48];
	unsigned int count;
};

/* This holds "sys:name", for tracefs_load_format(). */
struct probe_name {
	char text[72];
};

/* Also removes the probes of runs that have died. */
void dynevent_init(struct dynevents *dynevents, const struct tracefs *tracefs);
/* Call this once every perf event on them is closed. The struct may be zeroed. */
void dynevent_remove(struct dynevents *dynevents);

/* Returns 0 if such probes can be made here, and otherwise -ENOENT or -EACCES. */
int dynevent_available(const struct tracefs *tracefs, enum probe_kind kind);

/*
 * `place` is a function, or PATH:0xOFFSET. `fetch` lists the fields, in the kernel's syntax. If the
 * name is empty, this makes an event and names it. Otherwise that event gains the probe.
 */
int dynevent_add(struct dynevents *dynevents, enum probe_kind kind, bool on_return,
		 const char *place, const char *fetch, struct probe_name *name);

/* Returns how often a kprobe could not fire. */
uint64_t dynevent_missed(const struct dynevents *dynevents, const struct probe_name *name);
