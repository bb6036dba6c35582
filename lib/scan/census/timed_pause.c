// SPDX-License-Identifier: GPL-2.0
/* This thread is the ptracer, and does nothing but watch the clock while the job runs. */
#include "timed_pause.h"

#include <pthread.h>
#include <semaphore.h>

#include "ptrace/freezer.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

/* We wait this long for a moment at which the process can be stopped unnoticed. */
#define PATIENCE (2 * SECOND)
/* This share of the limit is kept for letting the threads go, besides what stopping them took. */
#define RESUME_SHARE 16

struct running_job {
	const struct timed_pause *pause;
	sem_t done;
	int result;
};

static int read_thread(void *context, pid_t tid)
{
	const struct timed_pause *pause = context;
	struct memory_image *image = pause->image;
	struct stopped_thread *thread =
		ARRAY_APPEND(image->threads, image->thread_count, image->thread_capacity);

	if (!thread)
		return -ENOMEM;
	thread->tid = tid;
	image->has_main_thread |= tid == pause->pid;
	return thread_read_registers(tid, &thread->regs);
}

static void *run_job(void *context)
{
	struct running_job *job = context;

	job->result = job->pause->job(job->pause->data);
	sem_post(&job->done);
	return NULL;
}

static bool await_job(struct running_job *job, uint64_t deadline)
{
	for (uint64_t now; (now = clock_now()) < deadline;) {
		/* The wall clock may be set meanwhile, so each wait is short. */
		struct timespec until = clock_timespec(clock_read(CLOCK_REALTIME) +
						       MIN(deadline - now, 100 * MILLISECOND));

		if (!sem_timedwait(&job->done, &until))
			return true;
	}
	return false;
}

static void end_pause(struct timed_pause *pause, struct freezer *freezer)
{
	freezer_thaw(freezer, pause->pid);
	pause->length = clock_now() - freezer_pause_start(freezer);
}

static int run_while_stopped(struct timed_pause *pause, struct freezer *freezer)
{
	uint64_t start = freezer_pause_start(freezer), stopping = clock_now() - start;
	uint64_t time = pause->limit - MIN(pause->limit / RESUME_SHARE + stopping, pause->limit);
	struct running_job job = { pause };
	pthread_t thread;
	int err;

	sem_init(&job.done, 0, 0);
	err = -pthread_create(&thread, NULL, run_job, &job);
	if (!err)
		pause->ran_out = !await_job(&job, start + MIN(time, UINT64_MAX - start));
	end_pause(pause, freezer);
	if (err)
		return err;
	pthread_join(thread, NULL);
	return job.result;
}

int timed_pause_run(struct timed_pause *pause, struct error *why)
{
	struct freeze_patience patience = {
		.time = PATIENCE,
		.max_stop_time = pause->limit / 2,
		.forbids_writes = true,
	};
	struct freezer *freezer = freezer_new(0);
	int err;

	if (!freezer)
		return -ENOMEM;
	memory_image_restart(pause->image);
	err = freezer_freeze(freezer, pause->pid, &patience, why);
	if (!err)
		err = freezer_visit_threads(freezer, pause->pid, read_thread, pause);
	pause->was_stopped = !err;
	if (err)
		memory_image_restart(pause->image);
	if (!err && pause->job)
		err = run_while_stopped(pause, freezer);
	else
		end_pause(pause, freezer);
	freezer_free(freezer);
	return err;
}
