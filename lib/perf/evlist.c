/* The life of a stream: its subscriptions, and the threads that they follow. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "evlist_internal.h"
#include "util/base.h"

#define USUAL_RECORD_BYTES 4096 /* a deep stack and a long raw record, or a path */
#define MOST_THREAD_SCANS 16

static struct subscription *add_subscription(struct stream *stream,
					     const struct subscription_options *options)
{
	struct subscription *subscription = calloc(1, sizeof(*subscription)), **last;

	if (!subscription)
		return NULL;
	for (last = &stream->subscriptions; *last;)
		last = &(*last)->next;
	*last = subscription;
	subscription->attr = stream_base_attr(stream);
	subscription->options = *options;
	subscription->options.name = strdup(options->name);
	subscription->options.filter = options->filter ? strdup(options->filter) : NULL;
	if (!subscription->options.name || (options->filter && !subscription->options.filter))
		subscription->cancelled = true;
	return subscription->cancelled ? NULL : subscription;
}

static int subscribe_to_tasks(struct stream *stream)
{
	struct subscription *tasks = add_subscription(
		stream, &(struct subscription_options){ .name = "the task events" });

	if (!tasks)
		return -ENOMEM;
	tasks->attr.task = tasks->attr.comm = tasks->attr.comm_exec = 1;
	tasks->attr.mmap = tasks->attr.mmap2 = stream->options.mappings;
	return 0;
}

/*
 * When a thread and its child have the same counters, the kernel swaps them between the two, and
 * the child's then keep it in memory long after it has exited. One that is not inherited prevents
 * that.
 */
static int subscribe_to_pins(struct stream *stream)
{
	struct subscription *pins =
		add_subscription(stream, &(struct subscription_options){ .name = "a perf event" });

	if (!pins)
		return -ENOMEM;
	pins->pins = true;
	return 0;
}

int stream_open(struct stream **result, const struct stream_options *options, struct error *error)
{
	struct stream *stream = calloc(1, sizeof(*stream));
	int err;

	if (!stream)
		return -ENOMEM;
	stream->options = *options;
	stream->largest_record = USUAL_RECORD_BYTES;
	stream->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | COUNTER_READ_LOST;
	stream->may_duplicate = options->target->cgroup_fds.count > 1;
	stream->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	err = stream->epoll_fd < 0 ? counter_explain(error_from_errno(), "an epoll set", error) :
				     lanes_open(stream, error);
	if (!err && options->tasks)
		err = subscribe_to_tasks(stream);
	if (!err && target_has_tasks(options->target))
		err = subscribe_to_pins(stream);
	if (err)
		stream_close(stream);
	*result = err ? NULL : stream;
	return err;
}

void stream_close(struct stream *stream)
{
	if (!stream)
		return;
	for (size_t i = 0; i < stream->lane_count; i++) {
		struct lane *lane = &stream->lanes[i];

		for (size_t j = 0; j < lane->feed_count; j++)
			counter_close(lane->feeds[j].counter);
		free(lane->feeds);
		lane_close_ring(lane);
	}
	while (stream->subscriptions) {
		struct subscription *subscription = stream->subscriptions;

		stream->subscriptions = subscription->next;
		free((char *)subscription->options.name);
		free((char *)subscription->options.filter);
		free(subscription);
	}
	if (stream->epoll_fd >= 0)
		close(stream->epoll_fd);
	table_clear(&stream->by_id, NULL);
	table_clear(&stream->threads, NULL);
	merge_release(&stream->merge);
	free(stream->lanes);
	free(stream);
}

int stream_fd(const struct stream *stream)
{
	return stream->epoll_fd;
}

size_t stream_ring_bytes(const struct stream *stream)
{
	return stream->ring_pages * (size_t)getpagesize();
}

int stream_try_filter(const char *name, uint64_t tracepoint, const char *filter,
		      struct error *error)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.config = tracepoint,
		.disabled = 1,
	};
	struct counter *counter;
	int err = counter_open(&counter, &attr,
			       (struct counter_place){ sched_getcpu(), gettid(), -1 });

	if (err)
		return counter_explain(err, name, error);
	err = counter_filter(counter, filter);
	counter_close(counter);
	return !err;
}

int stream_subscribe(struct stream *stream, const struct subscription_options *options,
		     struct subscription **result, struct error *error)
{
	struct subscription *subscription = add_subscription(stream, options);
	struct perf_event_attr *attr;

	if (!subscription)
		return -ENOMEM;
	attr = &subscription->attr;
	attr->type = PERF_TYPE_TRACEPOINT;
	attr->config = options->tracepoint;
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
	subscription->layout =
		(struct sample_layout){ attr->sample_type,
					(uint32_t)__builtin_popcountll(options->user_registers) };
	stream->largest_record =
		MAX(stream->largest_record, USUAL_RECORD_BYTES + options->user_stack_bytes +
						    sizeof(uint64_t) * options->max_stack);
	for (const struct subscription *other = stream->subscriptions; other != subscription;
	     other = other->next)
		stream->may_duplicate |= options->tag && other->options.tag == options->tag;
	if (result)
		*result = subscription;
	stream->may_duplicate |= stream->started;
	return stream->started ? feeds_open_on_all_cpus(stream, subscription, 0, error) : 0;
}

int stream_filter(struct stream *stream, struct subscription *subscription, const char *filter)
{
	subscription->options.filter = strdup(filter);
	if (!subscription->options.filter)
		return -ENOMEM;
	for (size_t i = 0; i < stream->lane_count; i++)
		feeds_filter(&stream->lanes[i], subscription);
	return 0;
}

void stream_unsubscribe(struct stream *stream, struct subscription *subscription)
{
	subscription->cancelled = true;
	for (size_t i = 0; i < stream->lane_count; i++)
		feeds_close(&stream->lanes[i], subscription);
}

static int add_thread(struct stream *stream, uint32_t tid)
{
	return tid ? table_put(&stream->threads, tid, (void *)(uintptr_t)tid) : 0;
}

int stream_follow(struct stream *stream, const struct task_record *task)
{
	if (!target_has_tasks(stream->options.target))
		return 0;
	if (task->change == TASK_EXIT)
		table_take(&stream->threads, task->tid);
	return task->change == TASK_FORK || task->change == TASK_EXEC ?
		       add_thread(stream, task->tid) :
		       0;
}

/* Returns how many threads were new, or a negative errno. */
static int attach_new_threads(struct stream *stream, struct error *error)
{
	struct id_list threads = { 0 };
	int err = target_list_threads(stream->options.target, &threads), count = 0;

	if (err)
		counter_explain(err, "the list of threads", error);
	for (size_t i = 0; i < threads.count && !err; i++) {
		pid_t tid = threads.ids[i];

		if (table_get(&stream->threads, (uint64_t)tid))
			continue;
		count++;
		err = add_thread(stream, (uint32_t)tid);
		for (struct subscription *each = stream->subscriptions; each && !err;
		     each = each->next)
			err = feeds_follow_threads(stream, each) ?
				      feeds_open_on_all_cpus(stream, each, tid, error) :
				      0;
	}
	id_list_release(&threads);
	return err ? err : count;
}

/*
 * A thread born while we attach may or may not have inherited its parent's counters. It gets its
 * own in any case, and what it then reports twice is marked as a duplicate.
 */
static int attach_threads(struct stream *stream, struct error *error)
{
	int count = attach_new_threads(stream, error);

	for (int scans = 1; count > 0 && scans < MOST_THREAD_SCANS; scans++) {
		count = attach_new_threads(stream, error);
		stream->may_duplicate |= count > 0;
	}
	return MIN(count, 0);
}

int stream_start(struct stream *stream, bool at_exec, struct error *error)
{
	int err = 0;

	stream->allocating = true;
	stream->at_exec = at_exec;
	for (struct subscription *each = stream->subscriptions; each && !err; each = each->next)
		err = feeds_follow_threads(stream, each) ?
			      0 :
			      feeds_open_on_all_cpus(stream, each, 0, error);
	if (!err)
		err = attach_threads(stream, error);
	for (enum feed_class class = FEED_TASKS; class <= FEED_ALLOCATIONS && !err; class ++) {
		err = feeds_switch(stream, class, true);
		if (err)
			counter_explain(err, "the events", error);
	}
	stream->at_exec = false;
	stream->started = !err;
	return err;
}

void stream_stop_allocations(struct stream *stream)
{
	stream->allocating = false;
	feeds_switch(stream, FEED_ALLOCATIONS, false);
}

void stream_stop(struct stream *stream)
{
	stream_stop_allocations(stream);
	feeds_switch(stream, FEED_FREES, false);
	feeds_switch(stream, FEED_TASKS, false);
}
