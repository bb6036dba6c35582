/* What a run prints before its final report. Nothing here waits for stdout, but -vv. */
#pragma once

#include "run.h"

/* Remembers the previous status line, for the rate. */
struct progress {
	uint64_t time, events;
};

void progress_show_status(const struct run *run, struct progress *progress, uint64_t now);
/* SIGUSR1. */
int progress_print_statistics(const struct run *run);
/* -vv. */
void progress_print_event(const struct run *run, const struct event *event);
/* --on-loss reclaim: reports what is live at `time`. */
int progress_report_early(const struct run *run, uint64_t time);
