/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds out how a process ends, although it need not be our child. The watch never touches the
 * process, and must be opened while that is alive.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "ending.h"

struct end_watch;

/* Returns NULL if memory runs out. */
struct end_watch *end_watch_open(pid_t pid, bool is_child);
void end_watch_close(struct end_watch *watch);

/*
 * Call this about once a second, or more often. Returns false while the process is alive. Once it
 * has ended, fills in all of `ending` but the name, which may take a tenth of a second.
 */
bool end_watch_poll(struct end_watch *watch, uint64_t now, struct ending *ending);
/* The parent of a child calls this in its place, with what waitid() gave, or else with NULL. */
bool end_watch_poll_child(struct end_watch *watch, uint64_t now, const siginfo_t *end,
			  struct ending *ending);
