/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keeps our own memory from getting a target killed, where the two of us share a limit: in one
 * cgroup, as in a container, or on a machine that is nearly full.
 */
#pragma once

#include "perf/target.h"

struct memory_guard {
	struct id_list neighbours; /* These are the targets. With none, nothing is guarded. */
	/*
	 * A service is there to see a leak fill the machine. It stays to the end, since the few
	 * megabytes that it could give back would not save the target.
	 */
	bool outstays_full_machine;
	uint64_t next_check;
	bool has_volunteered; /* We have asked to be the kernel's first victim. */
};

/* Refuses to begin where there is too little room. */
int memory_guard_admit(const struct memory_guard *guard, struct error *error);
/* Returns true, and warns, if the run must end now. */
bool memory_guard_check(struct memory_guard *guard, uint64_t now, const struct log *warnings);
