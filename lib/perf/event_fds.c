/* The counters of a subscription: one on each CPU, for each thread or cgroup of the target. */
#include "evlist_internal.h"
#include "util/array.h"

bool feeds_follow_threads(const struct stream *stream, const struct subscription *subscription)
{
	return !subscription->options.everywhere && target_has_tasks(stream->options.target);
}

static bool covers_cpu(const struct stream *stream, const struct subscription *subscription,
		       int cpu)
{
	const struct id_list *chosen = &stream->options.target->cpus,
			     *own = subscription->options.cpus;

	if (subscription->pins)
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
	attr.inherit = place.tid && !subscription->pins;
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

int feeds_open(struct stream *stream, struct lane *lane, struct subscription *subscription,
	       pid_t tid)
{
	const struct id_list *cgroups = &stream->options.target->cgroup_fds;
	struct counter_place place = { lane->cpu, tid, -1 };
	void *thread;
	int err = 0;

	if (!lane->owner || !is_wanted(stream, subscription) ||
	    !covers_cpu(stream, subscription, lane->cpu))
		return 0;
	if (!tid && feeds_follow_threads(stream, subscription)) {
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

int feeds_open_on_all_cpus(struct stream *stream, struct subscription *subscription, pid_t tid,
			   struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < stream->lane_count && !err; i++)
		err = feeds_open(stream, &stream->lanes[i], subscription, tid);
	return err ? counter_explain(err, subscription->options.name, error) : 0;
}

/* The copies that threads and children have inherited go by these counters' filters. */
void feeds_filter(const struct lane *lane, const struct subscription *subscription)
{
	for (size_t i = 0; i < lane->feed_count; i++) {
		if (lane->feeds[i].subscription == subscription)
			counter_filter(lane->feeds[i].counter, subscription->options.filter);
	}
}

static void add_losses(struct losses *losses, const struct feed *feed)
{
	struct counter_reading reading;

	if (!counter_read(feed->counter, &reading))
		*(feed->subscription->options.frees ? &losses->frees : &losses->allocations) +=
			reading.lost;
}

bool feeds_count_losses(const struct stream *stream, const struct lane *lane, struct losses *losses)
{
	*losses = lane->of_closed;
	if (!(stream->read_format & COUNTER_READ_LOST))
		return false;
	for (size_t i = 0; i < lane->feed_count; i++)
		add_losses(losses, &lane->feeds[i]);
	return true;
}

void feeds_close(struct lane *lane, const struct subscription *subscription)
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

int feeds_switch(struct stream *stream, enum feed_class class, bool on)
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
			else if (!stream->at_exec || !feeds_follow_threads(stream, subscription))
				err = counter_enable(lane->feeds[i].counter);
		}
	}
	return err;
}
