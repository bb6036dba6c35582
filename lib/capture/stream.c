/*
 * Opens the events of a stream: for each subscription, a counter on each CPU for each thread or
 * cgroup of the target. A dummy event owns each ring, so rings outlive the threads that fill them.
 */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "capture/stream_state.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define USUAL_RING_BYTES (16 * MIB)
#define ALL_RINGS_SHARE_OF_RAM 64
#define SMALLEST_RING_PAGES 16
#define USUAL_RECORD_BYTES 4096 /* a deep stack and a long raw record, or a path */
#define MOST_THREAD_SCANS 16
#define COARSEST_CLOCK (11 * MILLISECOND)

static struct perf_event_attr base_attr(const struct stream *stream)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_period = 1,
		.sample_type = SAMPLE_ALWAYS,
		.read_format = stream->read_format,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

static struct counter_place whole_cpu(int cpu)
{
	return (struct counter_place){ .cpu = cpu, .cgroup_fd = -1 };
}

static void close_ring(struct lane *lane)
{
	counter_close(lane->heartbeat);
	counter_close(lane->owner);
	ring_release(&lane->ring);
	lane->heartbeat = lane->owner = NULL;
}

static int open_heartbeat(const struct stream *stream, struct lane *lane)
{
	struct perf_event_attr attr = base_attr(stream);

	return counter_open(&lane->heartbeat, &attr, whole_cpu(lane->cpu));
}

/* -ENODEV if the CPU is offline, and -ENOBUFS if the ring is too large. */
static int open_ring(struct stream *stream, struct lane *lane)
{
	uint64_t bytes = stream->ring_pages * (uint64_t)getpagesize();
	struct perf_event_attr attr = base_attr(stream);
	struct epoll_event watch = { .events = EPOLLIN };
	struct perf_event_mmap_page *control;
	int err;

	attr.watermark = 1;
	attr.wakeup_watermark = (uint32_t)MAX(bytes * stream->options.watermark / 100, 1);
	err = counter_open(&lane->owner, &attr, whole_cpu(lane->cpu));
	if (!err && counter_map(lane->owner, stream->ring_pages, &control))
		err = -ENOBUFS;
	if (!err)
		err = ring_init(&lane->ring, control);
	if (!err && epoll_ctl(stream->epoll_fd, EPOLL_CTL_ADD, counter_fd(lane->owner), &watch))
		err = error_from_errno();
	if (!err)
		err = open_heartbeat(stream, lane);
	if (err)
		close_ring(lane);
	return err;
}

static int open_all_rings(struct stream *stream)
{
	int err = 0;

	for (size_t i = 0; i < stream->lane_count && !err; i++) {
		stream->lanes[i].alive_at = stream->lanes[i].last_time = clock_now();
		err = open_ring(stream, &stream->lanes[i]);
		if (err == -ENODEV)
			err = 0;
	}
	for (size_t i = 0; i < stream->lane_count && err; i++)
		close_ring(&stream->lanes[i]);
	return err;
}

static size_t usual_ring_pages(const struct stream *stream)
{
	size_t share = (size_t)sysconf(_SC_PHYS_PAGES) / ALL_RINGS_SHARE_OF_RAM /
		       (size_t)sysconf(_SC_NPROCESSORS_ONLN);
	size_t wanted = stream->options.ring_bytes_wanted ? stream->options.ring_bytes_wanted :
							    USUAL_RING_BYTES;
	size_t pages = SMALLEST_RING_PAGES;

	while (2 * pages <= MIN(share, wanted / (size_t)getpagesize()))
		pages *= 2;
	return pages;
}

/* The limits are those of a user, a process and a sysctl together, so the way to know is to try. */
static int size_rings(struct stream *stream, struct error *error)
{
	bool fixed = stream->options.ring_pages != 0;
	int err;

	stream->ring_pages = fixed ? stream->options.ring_pages : usual_ring_pages(stream);
	err = open_all_rings(stream);
	if (err == -EINVAL) {
		/* Before 6.0, a counter cannot say what it has lost. */
		stream->read_format &= ~(uint64_t)COUNTER_READ_LOST;
		err = open_all_rings(stream);
	}
	while (err == -ENOBUFS && !fixed && stream->ring_pages > SMALLEST_RING_PAGES) {
		stream->ring_pages /= 2;
		err = open_all_rings(stream);
	}
	if (err == -ENOBUFS)
		return error_set(
			error, err,
			"cannot lock a ring of %s for each CPU\n"
			"  %sraise \"ulimit -l\" or \"ulimit -v\", or run with CAP_IPC_LOCK",
			units_size((int64_t)stream->ring_pages * getpagesize()).text,
			fixed ? "lower or leave out -m, " : "");
	return err ? counter_explain(err, "a perf event", error) : 0;
}

static struct subscription *add_subscription(struct stream *stream,
					     const struct subscription_options *options)
{
	struct subscription *subscription = calloc(1, sizeof(*subscription)), **last;

	if (!subscription)
		return NULL;
	for (last = &stream->subscriptions; *last;)
		last = &(*last)->next;
	*last = subscription;
	subscription->attr = base_attr(stream);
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
static int subscribe_to_anchors(struct stream *stream)
{
	struct subscription *anchors =
		add_subscription(stream, &(struct subscription_options){ .name = "a perf event" });

	if (!anchors)
		return -ENOMEM;
	anchors->anchors = true;
	return 0;
}

static int make_lanes(struct stream *stream, struct error *error)
{
	struct id_list cpus = { 0 };
	int err = cpus_list(&cpus, "possible", error);

	if (!err) {
		stream->lanes = calloc(cpus.count, sizeof(*stream->lanes));
		err = stream->lanes ? merge_reset(&stream->merge, cpus.count) : -ENOMEM;
	}
	for (; !err && stream->lane_count < cpus.count; stream->lane_count++)
		stream->lanes[stream->lane_count].cpu = (uint16_t)cpus.ids[stream->lane_count];
	id_list_release(&cpus);
	return err;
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
				     make_lanes(stream, error);
	if (!err)
		err = size_rings(stream, error);
	if (!err && options->tasks)
		err = subscribe_to_tasks(stream);
	if (!err && target_has_tasks(options->target))
		err = subscribe_to_anchors(stream);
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
		close_ring(lane);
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

static bool follows_threads(const struct stream *stream, const struct subscription *subscription)
{
	return !subscription->options.everywhere && target_has_tasks(stream->options.target);
}

static bool covers_cpu(const struct stream *stream, const struct subscription *subscription,
		       int cpu)
{
	const struct id_list *chosen = &stream->options.target->cpus,
			     *own = subscription->options.cpus;

	if (subscription->anchors)
		return cpu == stream->lanes[0].cpu;
	if (own && own->count && !id_list_has(own, cpu))
		return false;
	/* A thread may be renamed, or map its code, on any CPU. */
	return subscription->options.everywhere || subscription->attr.task || !chosen->count ||
	       id_list_has(chosen, cpu);
}

static bool is_wanted(const struct stream *stream, const struct subscription *subscription)
{
	return !subscription->cancelled &&
	       (stream->allocating || subscription->options.frees || subscription->attr.task);
}

/* A counter is made whole while disabled, so that a thread born meanwhile inherits no half. */
static int open_feed(struct stream *stream, struct lane *lane, struct subscription *subscription,
		     struct counter_place place)
{
	struct perf_event_attr attr = subscription->attr;
	struct counter *counter;
	int err;

	attr.disabled = 1;
	attr.inherit = place.tid && !subscription->anchors;
	attr.enable_on_exec = place.tid && stream->at_exec;
	err = counter_open(&counter, &attr, place);
	if (err)
		return err == -ESRCH || err == -ENODEV ? 0 : err;
	err = counter_redirect(counter, lane->owner);
	if (!err && subscription->options.filter)
		err = counter_filter(counter, subscription->options.filter);
	if (!err)
		err = table_put(&stream->by_id, counter_id(counter), subscription);
	if (!err)
		err = ARRAY_RESERVE(lane->feeds, lane->feed_capacity, lane->feed_count + 1);
	if (!err && stream->started)
		err = counter_enable(counter);
	if (err)
		counter_close(counter);
	else
		lane->feeds[lane->feed_count++] = (struct feed){ counter, subscription };
	return err;
}

/* For one thread; or, with tid 0, for all that the subscription watches. */
static int open_feeds(struct stream *stream, struct lane *lane, struct subscription *subscription,
		      pid_t tid)
{
	const struct id_list *cgroups = &stream->options.target->cgroup_fds;
	struct counter_place place = { lane->cpu, tid, -1 };
	void *thread;
	int err = 0;

	if (!lane->owner || !is_wanted(stream, subscription) ||
	    !covers_cpu(stream, subscription, lane->cpu))
		return 0;
	if (!tid && follows_threads(stream, subscription)) {
		TABLE_FOREACH(thread, &stream->threads) {
			place.tid = (pid_t)(uintptr_t)thread;
			err = err ? err : open_feed(stream, lane, subscription, place);
		}
		return err;
	}
	if (tid || subscription->options.everywhere || !cgroups->count)
		return open_feed(stream, lane, subscription, place);
	for (size_t i = 0; i < cgroups->count && !err; i++) {
		place.cgroup_fd = cgroups->ids[i];
		err = open_feed(stream, lane, subscription, place);
	}
	return err;
}

static int open_on_all_cpus(struct stream *stream, struct subscription *subscription, pid_t tid,
			    struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < stream->lane_count && !err; i++)
		err = open_feeds(stream, &stream->lanes[i], subscription, tid);
	return err ? counter_explain(err, subscription->options.name, error) : 0;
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
	return stream->started ? open_on_all_cpus(stream, subscription, 0, error) : 0;
}

static void add_losses(struct losses *losses, const struct feed *feed)
{
	struct counter_reading reading;

	if (!counter_read(feed->counter, &reading))
		*(feed->subscription->options.frees ? &losses->frees : &losses->allocations) +=
			reading.lost;
}

bool lane_count_losses(const struct stream *stream, const struct lane *lane, struct losses *losses)
{
	*losses = lane->of_closed;
	if (!(stream->read_format & COUNTER_READ_LOST))
		return false;
	for (size_t i = 0; i < lane->feed_count; i++)
		add_losses(losses, &lane->feeds[i]);
	return true;
}

static void close_feeds(struct lane *lane, const struct subscription *subscription)
{
	size_t kept = 0;

	for (size_t i = 0; i < lane->feed_count; i++) {
		if (lane->feeds[i].subscription == subscription) {
			add_losses(&lane->of_closed, &lane->feeds[i]);
			counter_close(lane->feeds[i].counter);
		} else {
			lane->feeds[kept++] = lane->feeds[i];
		}
	}
	lane->feed_count = kept;
}

void stream_unsubscribe(struct stream *stream, struct subscription *subscription)
{
	subscription->cancelled = true;
	for (size_t i = 0; i < stream->lane_count; i++)
		close_feeds(&stream->lanes[i], subscription);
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
			err = follows_threads(stream, each) ?
				      open_on_all_cpus(stream, each, tid, error) :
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

enum feed_class {
	FEED_TASKS,
	FEED_FREES,
	FEED_ALLOCATIONS
};

static int switch_feeds(struct stream *stream, enum feed_class class, bool on)
{
	int err = 0;

	for (const struct lane *lane = stream->lanes; lane < stream->lanes + stream->lane_count;
	     lane++) {
		for (size_t i = 0; i < lane->feed_count && !err; i++) {
			const struct subscription *subscription = lane->feeds[i].subscription;

			if (class != (subscription->attr.task	  ? FEED_TASKS :
				      subscription->options.frees ? FEED_FREES :
								    FEED_ALLOCATIONS))
				continue;
			if (!on)
				counter_disable(lane->feeds[i].counter);
			else if (!stream->at_exec || !follows_threads(stream, subscription))
				err = counter_enable(lane->feeds[i].counter);
		}
	}
	return err;
}

int stream_start(struct stream *stream, bool at_exec, struct error *error)
{
	int err = 0;

	stream->allocating = true;
	stream->at_exec = at_exec;
	for (struct subscription *each = stream->subscriptions; each && !err; each = each->next)
		err = follows_threads(stream, each) ? 0 : open_on_all_cpus(stream, each, 0, error);
	if (!err)
		err = attach_threads(stream, error);
	for (enum feed_class class = FEED_TASKS; class <= FEED_ALLOCATIONS && !err; class ++) {
		err = switch_feeds(stream, class, true);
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
	switch_feeds(stream, FEED_ALLOCATIONS, false);
}

void stream_stop(struct stream *stream)
{
	stream_stop_allocations(stream);
	switch_feeds(stream, FEED_FREES, false);
	switch_feeds(stream, FEED_TASKS, false);
}

static bool heart_beats(struct counter *heartbeat)
{
	struct counter_reading first, later;

	if (counter_read(heartbeat, &first) || counter_read(heartbeat, &later))
		return false;
	if (later.time_enabled == first.time_enabled) {
		clock_sleep(COARSEST_CLOCK);
		counter_read(heartbeat, &later);
	}
	return later.time_enabled != first.time_enabled;
}

int lane_revive(struct stream *stream, struct lane *lane)
{
	bool is_new = !lane->owner;
	int err;

	if (lane->heartbeat && heart_beats(lane->heartbeat))
		return 0;
	counter_close(lane->heartbeat);
	lane->heartbeat = NULL;
	err = is_new ? open_ring(stream, lane) : open_heartbeat(stream, lane);
	if (err)
		return err == -ENODEV ? 0 : err;

	/* The counters of threads live on, wherever their threads can run. */
	stream->may_duplicate = true;
	for (struct subscription *each = stream->subscriptions; each && !err; each = each->next) {
		if (!is_new && follows_threads(stream, each))
			continue;
		close_feeds(lane, each);
		err = open_feeds(stream, lane, each, 0);
	}
	return err ? err : 1;
}
