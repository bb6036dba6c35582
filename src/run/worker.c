// SPDX-License-Identifier: GPL-2.0
/* Keeps a queue of jobs, and runs them on a thread. A job stays in the queue while it runs. */
#include "worker.h"

#include <bsd/sys/queue.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cli/console.h"

struct job {
	TAILQ_ENTRY(job) link;
	job_fn *run;
	void *data;
	max_align_t copy[]; /* `data` points here if the job has a copy of its own. */
};

struct worker {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed, job_done;
	TAILQ_HEAD(, job) jobs;
	bool finishing, failed;
};

/* Retires the job just done, and waits for the next. Returns NULL when there will be none. */
static struct job *next_job(struct worker *worker, struct job *done)
{
	struct job *job;

	pthread_mutex_lock(&worker->lock);
	if (done)
		TAILQ_REMOVE(&worker->jobs, done, link);
	pthread_cond_signal(&worker->job_done);
	while (!(job = TAILQ_FIRST(&worker->jobs)) && !worker->finishing)
		pthread_cond_wait(&worker->changed, &worker->lock);
	pthread_mutex_unlock(&worker->lock);
	return job;
}

static void *work(void *context)
{
	struct worker *worker = context;
	struct job *job = next_job(worker, NULL);

	while (job) {
		struct error error = { 0 };
		struct job *done = job;
		int err = job->run(job->data, &error);

		if (err) {
			log_printf(&console_log, "%s", error.text[0] ? error.text : strerror(-err));
			worker->failed = true;
		}
		job = next_job(worker, done);
		free(done);
	}
	return NULL;
}

int worker_start(struct worker **result, struct error *error)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	int err;

	if (!worker)
		return -ENOMEM;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->changed, NULL);
	pthread_cond_init(&worker->job_done, NULL);
	TAILQ_INIT(&worker->jobs);
	err = pthread_create(&worker->thread, NULL, work, worker);
	if (err) {
		free(worker);
		return error_set(error, -err, "cannot start a thread: %s", strerror(err));
	}
	*result = worker;
	return 0;
}

int worker_submit_copy(struct worker *worker, job_fn *run, const void *data, size_t size)
{
	struct job *job = malloc(sizeof(*job) + size);

	if (!job)
		return -ENOMEM;
	*job = (struct job){ .run = run, .data = size ? job->copy : (void *)data };
	if (size)
		memcpy(job->copy, data, size);
	pthread_mutex_lock(&worker->lock);
	TAILQ_INSERT_TAIL(&worker->jobs, job, link);
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	return 0;
}

int worker_submit(struct worker *worker, job_fn *run, void *data)
{
	return worker_submit_copy(worker, run, data, 0);
}

size_t worker_backlog(struct worker *worker, job_fn *run)
{
	size_t count = 0;
	struct job *job;

	pthread_mutex_lock(&worker->lock);
	TAILQ_FOREACH(job, &worker->jobs, link)
		count += job->run == run;
	pthread_mutex_unlock(&worker->lock);
	return count;
}

bool worker_is_idle(struct worker *worker)
{
	bool is_idle;

	pthread_mutex_lock(&worker->lock);
	is_idle = TAILQ_EMPTY(&worker->jobs);
	pthread_mutex_unlock(&worker->lock);
	return is_idle;
}

void worker_wait(struct worker *worker)
{
	pthread_mutex_lock(&worker->lock);
	while (!TAILQ_EMPTY(&worker->jobs))
		pthread_cond_wait(&worker->job_done, &worker->lock);
	pthread_mutex_unlock(&worker->lock);
}

bool worker_finish(struct worker *worker)
{
	bool failed;

	if (!worker)
		return true;
	pthread_mutex_lock(&worker->lock);
	worker->finishing = true;
	pthread_cond_signal(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	pthread_join(worker->thread, NULL);
	failed = worker->failed;
	free(worker);
	return !failed;
}
