/* SPDX-License-Identifier: GPL-2.0 */
/* What a run prints before its final report. Nothing here waits for stdout. */
#pragma once

#include "leaks.h"

void status_show(struct leaks *leaks, uint64_t now);
/* Serves SIGUSR1. */
int status_print_statistics(const struct leaks *leaks);
/* --on-loss reclaim: reports what is live at `time`. */
int status_report_early(struct leaks *leaks, uint64_t time);
