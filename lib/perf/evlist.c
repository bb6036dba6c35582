// SPDX-License-Identifier: GPL-2.0
/* Opens, starts and stops an evlist, and tracks the threads that its events follow. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "evlist_internal.h"
#include "util/base.h"
#include "util/clock.h"

#define DEFAULT_RECORD_BYTES 4096 /* a deep stack and a long raw record, or a path */
#define MAX_THREAD_SCANS 16

static void free_event(struct evlist_event *event)
{
	free((char *)event->options.name);
	free((char *)event->options.filter);
	free(event->ids);
	free(event);
}

static struct evlist_event *add_event(struct evlist *evlist,
				      const struct evlist_event_options *options)
{
	struct evlist_event *event = calloc(1, sizeof(*event)), **last;

	if (!event)
		return NULL;
	for (last = &evlist->events; *last;)
		last = &(*last)->next;
	*last = event;
	event->attr = evlist_base_attr(evlist);
	event->options = *options;
	event->options.name = strdup(options->name);
	event->options.filter = options->filter ? strdup(options->filter) : NULL;
	if (!event->options.name || (options->filter && !event->options.filter))
		event->cancelled_at = clock_now();
	return event->cancelled_at ? NULL : event;
}

void evlist_forget_events(struct evlist *evlist, uint64_t before)
{
	struct evlist_event **link = &evlist->events, *event;

	while ((event = *link)) {
		if (!event->cancelled_at || event->cancelled_at >= before) {
			link = &event->next;
			continue;
		}
		*link = event->next;
		for (size_t i = 0; i < event->id_count; i++)
			hashmap_take(&evlist->by_id, event->ids[i]);
		free_event(event);
	}
}

static int subscribe_to_tasks(struct evlist *evlist)
{
	struct evlist_event *tasks =
		add_event(evlist, &(struct evlist_event_options){ "the task events",
								  .priority = PRIORITY_TASKS });

	if (!tasks)
		return -ENOMEM;
	tasks->attr.task = tasks->attr.comm = tasks->attr.comm_exec = 1;
	tasks->attr.mmap = tasks->attr.mmap2 = evlist->options.mappings;
	return 0;
}

static int prevent_swaps(struct evlist *evlist)
{
	struct evlist_event *dummy =
		add_event(evlist, &(struct evlist_event_options){ .name = "a perf event" });

	if (dummy)
		no_swap_prepare(evlist, dummy);
	return dummy ? 0 : -ENOMEM;
}

int evlist_open(struct evlist **result, const struct evlist_options *options, struct error *error)
{
	struct evlist *evlist = calloc(1, sizeof(*evlist));
	int err;

	if (!evlist)
		return -ENOMEM;
	evlist->options = *options;
	evlist->largest_record = DEFAULT_RECORD_BYTES;
	evlist->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | EVSEL_READ_LOST;
	evlist->may_duplicate = options->target->cgroup_fds.count > 1;
	evlist->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	err = evlist->epoll_fd < 0 ? evsel_explain(error_from_errno(), "an epoll set", error) :
				     cpu_buffers_open(evlist, error);
	if (!err && options->tasks)
		err = subscribe_to_tasks(evlist);
	if (err)
		evlist_close(evlist);
	*result = err ? NULL : evlist;
	return err;
}

void evlist_close(struct evlist *evlist)
{
	if (!evlist)
		return;
	for (size_t i = 0; i < evlist->buffer_count; i++) {
		struct cpu_buffer *buffer = &evlist->buffers[i];

		for (size_t j = 0; j < buffer->event_fd_count; j++)
			evsel_close(buffer->event_fds[j].evsel);
		free(buffer->event_fds);
		cpu_buffer_close_ring(buffer);
	}
	hashmap_clear(&evlist->anchored, no_swap_free_process);
	while (evlist->events) {
		struct evlist_event *event = evlist->events;

		evlist->events = event->next;
		free_event(event);
	}
	close_if_open(evlist->epoll_fd);
	hashmap_clear(&evlist->by_id, NULL);
	hashmap_clear(&evlist->threads, NULL);
	merge_release(&evlist->merge);
	free(evlist->buffers);
	free(evlist);
}

int evlist_fd(const struct evlist *evlist)
{
	return evlist->epoll_fd;
}

size_t evlist_ring_bytes(const struct evlist *evlist)
{
	return evlist->ring_pages * (size_t)getpagesize();
}

int evlist_try_filter(const char *name, uint64_t tracepoint, const char *filter,
		      struct error *error)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = tracepoint,
		.disabled = 1,
	};
	struct evsel *evsel;
	int err = evsel_open(&evsel, &attr, (struct evsel_place){ sched_getcpu(), gettid(), -1 });

	if (err)
		return evsel_explain(err, name, error);
	err = evsel_filter(evsel, filter);
	evsel_close(evsel);
	return !err;
}

int evlist_subscribe(struct evlist *evlist, const struct evlist_event_options *options,
		     struct evlist_event **result, struct error *error)
{
	struct evlist_event *event = add_event(evlist, options);
	struct perf_event_attr *attr;
	int err;

	if (!event)
		return -ENOMEM;
	attr = &event->attr;
	attr->type = options->connect_bpf ? PERF_TYPE_SOFTWARE : PERF_TYPE_TRACEPOINT;
	attr->config = options->connect_bpf ? PERF_COUNT_SW_BPF_OUTPUT : options->tracepoint;
	attr->sample_type |=
		PERF_SAMPLE_RAW | (options->thread ? PERF_SAMPLE_TID : 0) |
		(options->kernel_stack || options->user_stack ? PERF_SAMPLE_CALLCHAIN : 0) |
		(options->user_registers ? PERF_SAMPLE_REGS_USER : 0) |
		(options->user_stack_bytes ? PERF_SAMPLE_STACK_USER : 0);
	attr->exclude_callchain_kernel = !options->kernel_stack;
	attr->exclude_callchain_user = !options->user_stack;
	attr->sample_max_stack = options->max_stack;
	attr->sample_regs_user = options->user_registers;
	attr->sample_stack_user = options->user_stack_bytes;
	event->layout =
		(struct sample_layout){ attr->sample_type,
					(uint32_t)__builtin_popcountll(options->user_registers) };
	evlist->largest_record =
		MAX(evlist->largest_record, DEFAULT_RECORD_BYTES + options->user_stack_bytes +
						    sizeof(uint64_t) * options->max_stack);
	for (const struct evlist_event *other = evlist->events; other != event; other = other->next)
		evlist->may_duplicate |=
			options->cookie && other->options.cookie == options->cookie;
	if (result)
		*result = event;
	evlist->may_duplicate |= evlist->started;
	err = no_swap_add_event(evlist, event);
	if (err)
		return evsel_explain(err, options->name, error);
	return evlist->started ? event_fds_open_all(evlist, event, 0, error) : 0;
}

void evlist_unsubscribe(struct evlist *evlist, struct evlist_event *event)
{
	for (size_t i = 0; i < evlist->buffer_count; i++)
		event_fds_close(&evlist->buffers[i], event);
	event->cancelled_at = clock_now();
}

/* `pid` is 0 for the threads that the target had at the start. */
static int add_thread(struct evlist *evlist, uint32_t pid, uint32_t tid)
{
	return tid ? hashmap_put(&evlist->threads, tid, (void *)((uintptr_t)pid << 32 | tid)) : 0;
}

bool evlist_follows_process(const struct evlist *evlist, uint32_t pid)
{
	bool found = id_list_has(&evlist->options.target->pids, (int)pid);
	void *thread;

	HASHMAP_FOREACH(thread, &evlist->threads)
		found |= (uintptr_t)thread >> 32 == pid;
	return found;
}

int evlist_follow(struct evlist *evlist, const struct task_record *task)
{
	if (!target_has_tasks(evlist->options.target))
		return 0;
	if (task->change == TASK_EXIT)
		hashmap_take(&evlist->threads, task->tid);
	else if (task->change == TASK_FORK || task->change == TASK_EXEC)
		return add_thread(evlist, task->pid, task->tid);
	return 0;
}

/* Opens the events that follow a thread; or, with tid 0, all the others. */
static int open_events(struct evlist *evlist, pid_t tid, struct error *error)
{
	int err = 0;

	for (struct evlist_event *each = evlist->events; each && !err; each = each->next) {
		if (follows_threads(evlist, each) == (tid != 0))
			err = event_fds_open_all(evlist, each, tid, error);
	}
	return err;
}

/* Returns how many threads were new, or a negative errno. */
static int attach_new_threads(struct evlist *evlist, struct error *error)
{
	struct id_list threads = { 0 };
	int err = target_list_threads(evlist->options.target, &threads), count = 0;

	if (err)
		evsel_explain(err, "the list of threads", error);
	for (size_t i = 0; i < threads.count && !err; i++) {
		pid_t tid = threads.ids[i];

		if (hashmap_get(&evlist->threads, (uint64_t)tid))
			continue;
		count++;
		err = add_thread(evlist, 0, (uint32_t)tid);
		if (!err)
			err = open_events(evlist, tid, error);
	}
	id_list_release(&threads);
	return err ? err : count;
}

/*
 * A thread born while we attach may or may not have inherited its parent's events. It gets its
 * own in any case, and what it then reports twice is marked as a duplicate.
 */
static int attach_threads(struct evlist *evlist, struct error *error)
{
	int count = attach_new_threads(evlist, error);

	for (int scans = 1; count > 0 && scans < MAX_THREAD_SCANS; scans++) {
		count = attach_new_threads(evlist, error);
		evlist->may_duplicate |= count > 0;
	}
	return MIN(count, 0);
}

int evlist_start(struct evlist *evlist, bool at_exec, struct error *error)
{
	const struct id_list *pids = &evlist->options.target->pids;
	int err = target_has_tasks(evlist->options.target) ? prevent_swaps(evlist) : 0;

	evlist->at_exec = at_exec;
	evlist->bpf_checked_at = clock_now();
	for (size_t i = 0; i < pids->count && !err; i++) {
		err = no_swap_add_process(evlist, (uint32_t)pids->ids[i], 0);
		if (err)
			evsel_explain(err, "the uprobes", error);
	}
	if (!err)
		err = open_events(evlist, 0, error);
	if (!err)
		err = attach_threads(evlist, error);
	for (int priority = PRIORITY_TASKS; priority >= PRIORITY_NORMAL && !err; priority--) {
		err = event_fds_switch(evlist, priority, true);
		if (err)
			evsel_explain(err, "the events", error);
	}
	evlist->at_exec = false;
	evlist->started = !err;
	return err;
}

void evlist_stop(struct evlist *evlist, enum evlist_priority priority)
{
	while (evlist->enabled_from <= priority)
		event_fds_switch(evlist, evlist->enabled_from++, false);
}
