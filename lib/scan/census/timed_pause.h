/* SPDX-License-Identifier: GPL-2.0 */
/* Stops a process while a job reads it, and lets it go on time even if the job has not ended. */
#pragma once

#include "scan/image/memory_image.h"

struct timed_pause {
	pid_t pid;
	uint64_t limit;
	/* This gets the registers of the threads, before the job starts. */
	struct memory_image *image;
	/* The job is optional. It runs on a thread of its own. */
	int (*job)(void *data);
	void *data;

	/* These tell how it went. */
	uint64_t length;
	bool was_stopped;
	/* The process ran again before the job had ended. */
	bool ran_out;
};

/*
 * Returns the job's result; or, if `was_stopped` is false, why the process could not be stopped.
 * No byte is written into the process: while a stop would need that, this waits or fails.
 */
int timed_pause_run(struct timed_pause *pause, struct error *why);
