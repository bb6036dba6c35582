// SPDX-License-Identifier: GPL-2.0
/* Stacks and files are released only while the worker is idle, since a job may be using them. */
#include "housekeeping.h"

#include <malloc.h>

#include "leaks.h"
#include "reports/view.h"
#include "symbols/file_release.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hashmap.h"

#define PERIOD SECOND
/* The last events of a process may come a moment after its end. */
#define LATE_EVENTS SECOND

static const struct profile_request *request_of(const struct leaks *leaks)
{
	return &output_needs(leaks->output)->request;
}

bool housekeeping_folds_ended(const struct leaks *leaks)
{
	const struct profile_request *request = request_of(leaks);

	return !request->objects && !request->processes && !request->min_age &&
	       !leaks->list_objects && !leaks->reclaim_on_loss;
}

/*
 * An exact run keeps the exact churn of each stack. A recording and a list of events refer to
 * stacks for good, and --only must know whether any stack has matched.
 */
static bool may_release_stacks(const struct leaks *leaks)
{
	const struct source *source = leaks->run->source;

	return source->ops->list_stacks && source->origin.sample_interval && !leaks->recorder &&
	       !leaks->event_log.out && !output_view(leaks->output)->owners.only.count;
}

static int release_stacks(struct leaks *leaks)
{
	struct source *source = leaks->run->source;
	struct hashmap in_use = { 0 };
	int err = source->ops->list_stacks(source, &in_use);

	if (!err)
		err = matcher_sweep_stacks(leaks->matcher, &in_use);
	hashmap_clear(&in_use, NULL);
	return err;
}

/* The debug sections of one library may have taken far more than all else. */
static int do_chores(void *chores, struct error *error UNUSED)
{
	file_chores_do(chores);
#ifdef __GLIBC__
	malloc_trim(0);
#endif
	return 0;
}

static int release_files(struct run *run, uint64_t now)
{
	struct file_chores *chores = NULL;
	int err = run->source->ops->release_files(run->source, now, &chores);

	if (err || !chores)
		return err;
	err = worker_submit(run->worker, do_chores, chores);
	if (err)
		file_chores_free(chores);
	return err;
}

int housekeeping_do(struct leaks *leaks, uint64_t now)
{
	struct run *run = leaks->run;
	int err = matcher_fold_ended(leaks->matcher, now - LATE_EVENTS);
	bool sweeps = may_release_stacks(leaks) && matcher_wants_sweep(leaks->matcher);

	if (err || (!sweeps && now < leaks->housekeeping.next) || !worker_is_idle(run->worker))
		return err;
	if (sweeps)
		return release_stacks(leaks);
	leaks->housekeeping.next = now + PERIOD;
	return run->source->ops->release_files ? release_files(run, now) : 0;
}
