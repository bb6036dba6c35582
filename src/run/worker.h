/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The one background thread names frames and writes reports while tracing goes on.
 * Jobs run in order. Until worker_finish(), no other thread may name a frame.
 */
#pragma once

#include <stddef.h>

#include "error.h"

struct worker;

/* A job owns `data`, whatever its result. A failure is shown at once, and later jobs still run. */
typedef int job_fn(void *data, struct error *error);

int worker_start(struct worker **result, struct error *error);
/* On failure the caller keeps `data`. */
int worker_submit(struct worker *worker, job_fn *run, void *data);
/* The job gets a copy of `data`, which the worker frees. With a size of 0, nothing is copied. */
int worker_submit_copy(struct worker *worker, job_fn *run, const void *data, size_t size);
/* Counts the jobs of one kind that are waiting or running, so that a storm need not pile them up.
 */
size_t worker_backlog(struct worker *worker, job_fn *run);
/* Tells whether no job waits or runs. All that the earlier ones wrote may then be read. */
bool worker_is_idle(struct worker *worker);
/* Waits for every job so far. Do not call it during tracing, since a job may wait for a pipe. */
void worker_wait(struct worker *worker);

/* Runs what is left, and frees the worker, which may be NULL. Returns false if any job failed. */
bool worker_finish(struct worker *worker);
