// SPDX-License-Identifier: GPL-2.0
/*
 * Opens and closes the evsels of an event: one on each CPU, for each thread or cgroup of the
 * target.
 */
#include "evlist_internal.h"
#include "util/array.h"

bool follows_threads(const struct evlist *evlist, const struct evlist_event *event)
{
	return !event->options.everywhere && target_has_tasks(evlist->options.target);
}

static bool covers_cpu(const struct evlist *evlist, const struct evlist_event *event, int cpu)
{
	const struct id_list *chosen = &evlist->options.target->cpus, *own = event->options.cpus;

	if (event->no_swap)
		return cpu == evlist->buffers[0].cpu;
	if (own && own->count && !id_list_has(own, cpu))
		return false;
	/* A thread may be renamed, or map its code, on any CPU. */
	return event->options.everywhere || event->attr.task || !chosen->count ||
	       id_list_has(chosen, cpu);
}

/* An evsel stays disabled until it has its ring and filter, since a new thread may inherit it. */
static int open_event_fd(struct evlist *evlist, struct cpu_buffer *buffer,
			 struct evlist_event *event, struct evsel_place place, size_t cgroup)
{
	struct perf_event_attr attr = event->attr;
	struct evsel *evsel;
	int err;

	attr.disabled = 1;
	attr.inherit |= place.tid && !event->no_swap;
	attr.enable_on_exec = place.tid && evlist->at_exec;
	err = evsel_open(&evsel, &attr, place);
	if (err)
		return err == -ESRCH || err == -ENODEV ? 0 : err;
	err = evsel_redirect(evsel, buffer->owner);
	if (!err && event->options.filter)
		err = evsel_filter(evsel, event->options.filter);
	if (!err && event->options.connect_bpf)
		err = event->options.connect_bpf(event->options.cookie, place.cpu, cgroup,
						 evsel_fd(evsel));
	if (!err)
		err = ARRAY_PUSH(event->ids, event->id_count, event->id_capacity, evsel_id(evsel));
	if (!err)
		err = hashmap_put(&evlist->by_id, evsel_id(evsel), event);
	if (!err)
		err = ARRAY_RESERVE(buffer->event_fds, buffer->event_fd_capacity,
				    buffer->event_fd_count + 1);
	if (!err && evlist->started)
		err = evsel_enable(evsel);
	if (err)
		evsel_close(evsel);
	else
		buffer->event_fds[buffer->event_fd_count++] = (struct event_fd){ evsel, event };
	return err;
}

int event_fds_open(struct evlist *evlist, struct cpu_buffer *buffer, struct evlist_event *event,
		   pid_t tid)
{
	const struct id_list *cgroups = &evlist->options.target->cgroup_fds;
	struct evsel_place place = { buffer->cpu, tid, -1 };
	void *thread;
	int err = 0;

	if (!buffer->owner || event->cancelled_at ||
	    event->options.priority < evlist->enabled_from ||
	    !covers_cpu(evlist, event, buffer->cpu))
		return 0;
	if (!tid && follows_threads(evlist, event)) {
		HASHMAP_FOREACH(thread, &evlist->threads) {
			place.tid = (pid_t)(uintptr_t)thread;
			err = err ? err : open_event_fd(evlist, buffer, event, place, 0);
		}
		return err;
	}
	if (tid || event->options.everywhere || !cgroups->count)
		return open_event_fd(evlist, buffer, event, place, 0);
	for (size_t i = 0; i < cgroups->count && !err; i++) {
		place.cgroup_fd = cgroups->ids[i];
		err = open_event_fd(evlist, buffer, event, place, i);
	}
	return err;
}

int event_fds_open_all(struct evlist *evlist, struct evlist_event *event, pid_t tid,
		       struct error *error)
{
	int err = 0;

	for (size_t i = 0; i < evlist->buffer_count && !err; i++)
		err = event_fds_open(evlist, &evlist->buffers[i], event, tid);
	/* The kernel gives cgroups their part of perf events only once any controller is enabled.
	 */
	if (err == -ENOENT && evlist->options.target->cgroup_fds.count &&
	    !event->options.everywhere)
		return error_set(
			error, err,
			"perf events cannot follow the cgroup: it is gone, or has no perf_event controller\n"
			"  enable any controller above it: echo +pids >/sys/fs/cgroup/cgroup.subtree_control");
	return err ? evsel_explain(err, event->options.name, error) : 0;
}

static void add_losses(struct losses *losses, const struct event_fd *event_fd)
{
	struct evsel_reading reading;

	if (!evsel_read(event_fd->evsel, &reading))
		losses->counts[event_fd->event->options.loss_class] += reading.lost;
}

bool event_fds_count_losses(const struct evlist *evlist, const struct cpu_buffer *buffer,
			    struct losses *losses)
{
	*losses = buffer->closed_lost;
	if (!(evlist->read_format & EVSEL_READ_LOST))
		return false;
	for (size_t i = 0; i < buffer->event_fd_count; i++)
		add_losses(losses, &buffer->event_fds[i]);
	return true;
}

void event_fds_close(struct cpu_buffer *buffer, const struct evlist_event *event)
{
	size_t kept = 0;

	for (size_t i = 0; i < buffer->event_fd_count; i++) {
		if (buffer->event_fds[i].event == event) {
			add_losses(&buffer->closed_lost, &buffer->event_fds[i]);
			evsel_close(buffer->event_fds[i].evsel);
		} else {
			buffer->event_fds[kept++] = buffer->event_fds[i];
		}
	}
	buffer->event_fd_count = kept;
}

int event_fds_switch(struct evlist *evlist, enum evlist_priority priority, bool on)
{
	int err = 0;

	for (const struct cpu_buffer *buffer = evlist->buffers;
	     buffer < evlist->buffers + evlist->buffer_count; buffer++) {
		for (size_t i = 0; i < buffer->event_fd_count && !err; i++) {
			const struct evlist_event *event = buffer->event_fds[i].event;

			if (event->options.priority != priority)
				continue;
			if (!on)
				evsel_disable(buffer->event_fds[i].evsel);
			else if (!evlist->at_exec || !follows_threads(evlist, event))
				err = evsel_enable(buffer->event_fds[i].evsel);
		}
	}
	return err;
}
