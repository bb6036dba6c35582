// SPDX-License-Identifier: GPL-2.0
/* Looks at the memory that is left, a few times a second unless there is plenty. */
#include "memory_guard.h"

#include <fcntl.h>
#include <unistd.h>

#include "proc/memory_room.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define SHORTEST_PERIOD (250 * MILLISECOND)
#define LONGEST_PERIOD (10 * SECOND)
/* We take it that no more memory than this is used up in one SHORTEST_PERIOD. */
#define FASTEST_USE (128 * MIB)
/* A small run takes about half of ROOM_TO_BEGIN, and writing its report takes ROOM_TO_GO_ON. */
#define ROOM_TO_BEGIN (24 * MIB)
#define ROOM_TO_GO_ON (8 * MIB)
#define MOST_KILLABLE "1000"

static uint64_t memory_left(const struct memory_guard *guard, bool counts_machine)
{
	uint64_t least = NO_MEMORY_LIMIT;

	for (size_t i = 0; i < guard->neighbours.count; i++) {
		pid_t pid = guard->neighbours.ids[i];
		uint64_t left = counts_machine ? memory_left_beside(pid) :
						 memory_left_in_common_cgroups(pid);

		least = MIN(least, left);
	}
	return least;
}

int memory_guard_admit(const struct memory_guard *guard, struct error *error)
{
	uint64_t left = memory_left(guard, true);

	if (left >= ROOM_TO_BEGIN)
		return 0;
	return error_set(
		error, -ENOSPC,
		"only %s of memory is left for the target and us together, and we need %s\n"
		"  run perf-prof from outside its cgroup or container, or raise the limit",
		units_size((int64_t)left).text, units_size(ROOM_TO_BEGIN).text);
}

/* The kernel would otherwise choose the largest process, which is the target. */
static void volunteer(struct memory_guard *guard)
{
	int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	guard->has_volunteered = fd >= 0 && write(fd, MOST_KILLABLE, sizeof(MOST_KILLABLE) - 1) > 0;
	close_if_open(fd);
}

bool memory_guard_check(struct memory_guard *guard, uint64_t now, const struct log *warnings)
{
	uint64_t left;

	if (!guard->neighbours.count || now < guard->next_check)
		return false;
	left = memory_left(guard, !guard->outstays_full_machine);
	guard->next_check = now + SHORTEST_PERIOD * MAX(1, MIN(left / FASTEST_USE,
							       LONGEST_PERIOD / SHORTEST_PERIOD));
	if (!guard->has_volunteered && left < ROOM_TO_BEGIN + 2 * process_resident_bytes(getpid()))
		volunteer(guard);
	if (left >= ROOM_TO_GO_ON)
		return false;
	log_missing(warnings, MISSING_DETACHED,
		    "detaching, since only %s of memory is left for the target and us together\n"
		    "  the report covers the time until now; run perf-prof from outside its cgroup",
		    units_size((int64_t)left).text);
	return true;
}
