// SPDX-License-Identifier: GPL-2.0
/*
 * The tracing thread only takes profiles. The worker names, saves and sends them, one at a time, so
 * a slow disk makes the figures old, and never holds up the target.
 */
#include "watch_consumer.h"

#include <stdatomic.h>
#include <string.h>

#include "leaks/leaks.h"
#include "notable_ends.h"
#include "run/run_log.h"
#include "snapshot_pace.h"
#include "sources/inject/later_targets.h"
#include "util/base.h"
#include "util/clock.h"
#include "watch/channel.h"

#define BUSY_PERIOD (5 * SECOND)
#define IDLE_PERIOD (15 * SECOND)
#define LONGEST_PERIOD MINUTE
/* Publishing may take one part in so many of a CPU; or in so many, if the user has set its period.
 */
#define COST_SHARE 200
#define ASKED_COST_SHARE 4
#define BUSY_ROOM_PERIOD SECOND
#define WORKER_PATIENCE (50 * MILLISECOND)
#define INTRODUCTION_PERIOD (500 * MILLISECOND)
/* No process may be traced for a moment, as during an exec. */
#define LONGEST_BLINDNESS (2 * SECOND)
/* To learn how a process ends takes a few descriptors, and a server may have thousands. */
#define MAX_WATCHED_ENDS 64

struct watching {
	struct leaks leaks; /* This is first, since the monitors take our state for it. */
	const struct watch_monitor *monitor;
	struct snapshot_pace pace;
	struct notable_ends ends;
	struct memory_room room; /* This is in the target's cgroup. */
	struct memory_room tightest; /* This is the same, or the room in the machine. */
	uint64_t room_time, room_events;
	uint64_t published_time, published_events;
	uint64_t introductions_time;
	uint64_t profile_cost; /* This is the CPU time that the last profile took to make. */
	_Atomic uint64_t documents_cost; /* This is the same for its documents. */
	atomic_bool is_worker_busy;
	bool wants_snapshot;
	bool has_given_up;
};

struct publication {
	struct watching *watching;
	struct profile *profile;
	struct bulletin bulletin;
	bool is_saved;
	enum snapshot_occasion occasion;
};

static int open_watching(struct run *run, struct error *error)
{
	struct watching *watching = run->state;
	int err = leaks_consumer.open(run, error);

	watching->monitor = container_of(run->monitor, const struct watch_monitor, monitor);
	run->needs.takes_any = true;
	run->memory_guard.outstays_full_machine = true;
	return err;
}

static int start(struct run *run, struct error *error)
{
	struct watching *watching = run->state;
	const struct tracer_job *job = watching->monitor->job;
	uint64_t now = clock_now();

	run->source->origin.target = job->name;
	run->ends.pids.count = MIN(run->ends.pids.count, MAX_WATCHED_ENDS);
	watching->ends.first_pid = job->pids->count ? (uint32_t)job->pids->ids[0] : 0;
	watching->pace =
		(struct snapshot_pace){ job->options->snapshot_every, now, now, NO_MEMORY_LIMIT };
	watching->room = (struct memory_room){ NO_MEMORY_LIMIT, NO_MEMORY_LIMIT };
	watching->tightest = watching->room;
	return leaks_consumer.start(run, error);
}

static int take(struct run *run, const struct event *event)
{
	struct watching *watching = run->state;

	/* The source may doze after a death, and the snapshot must not wait for that to end. */
	if (event->kind == EVENT_EXIT)
		run->ends.next_poll = 0;
	if (event->kind != EVENT_ENDING)
		return leaks_consumer.take(run, event);
	notable_ends_take(&watching->ends, event);
	run->next_tick = 0;
	return 0;
}

static int take_signal(struct run *run, int number)
{
	struct watching *watching = run->state;

	watching->wants_snapshot |= number == SIGUSR2;
	return 0;
}

static int publish(void *data, struct error *error)
{
	struct publication *publication = data;
	struct watching *watching = publication->watching;
	struct publisher *publisher = watching->monitor->publisher;
	int err = output_prepare(watching->leaks.output, publication->profile);
	uint64_t before;

	if (!err && publication->is_saved)
		publisher_save(publisher, publication->profile, publication->occasion);
	before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	if (!err)
		err = publisher_send(publisher, publication->profile,
				     output_view(watching->leaks.output), &publication->bulletin);
	profile_free(publication->profile);
	watching->documents_cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
	watching->is_worker_busy = false;
	return err ? error_set(error, err, "cannot publish the figures: %s", strerror(-err)) : 0;
}

/* The end of the target, and the sudden death of any of its processes, always get a snapshot. */
static int prepare_publication(struct watching *watching, struct publication *publication,
			       bool has_ended)
{
	struct profile_request request = output_needs(watching->leaks.output)->request;
	struct bulletin *bulletin = &publication->bulletin;
	uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);

	request.dead_stacks = true;
	publication->watching = watching;
	publication->profile = matcher_profile(watching->leaks.matcher, &request, clock_now());
	if (!publication->profile ||
	    notable_ends_apply(&watching->ends, has_ended, publication->profile)) {
		profile_free(publication->profile);
		return -ENOMEM;
	}
	publication->profile->origin.traits |= ORIGIN_VERDICTS;
	/* A service may start before the clock has been set. */
	publication->profile->origin.wall_offset =
		(int64_t)(clock_read(CLOCK_REALTIME) - clock_now());
	watching->profile_cost = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
	*bulletin = (struct bulletin){ BULLETIN_FIGURES, .has_ended = has_ended,
				       .oom_kills = watching->ends.new_oom_kills,
				       .room = watching->room };
	if (!has_ended && !watching->ends.has_new_death)
		return 0;
	watching->ends.new_oom_kills = 0;
	watching->ends.has_new_death = false;
	bulletin->kind = BULLETIN_END;
	notable_ends_describe(publication->profile, bulletin->oom_kills > 0, bulletin->reason);
	publication->is_saved = true;
	publication->occasion = bulletin->oom_kills ? OCCASION_OOM_KILL : OCCASION_END;
	return 0;
}

static int submit(struct run *run, bool is_saved)
{
	struct watching *watching = run->state;
	struct publication publication = { .is_saved = is_saved };
	int err = run_log_deliver(run);

	if (!err)
		err = prepare_publication(watching, &publication, false);
	if (err)
		return err;
	watching->published_time = clock_now();
	watching->published_events = run->events;
	watching->is_worker_busy = true;
	err = worker_submit_copy(run->worker, publish, &publication, sizeof(publication));
	if (err)
		profile_free(publication.profile);
	return err;
}

static uint64_t figures_deadline(const struct run *run)
{
	const struct watching *watching = run->state;
	uint64_t cost = watching->profile_cost + watching->documents_cost;
	uint64_t asked = watching->monitor->job->options->interval;
	uint64_t usual = run->events == watching->published_events ? IDLE_PERIOD : BUSY_PERIOD;

	if (!watching->published_time)
		return 0;
	if (asked)
		return watching->published_time + MAX(asked, ASKED_COST_SHARE * cost);
	return watching->published_time + MAX(usual, MIN(COST_SHARE * cost, LONGEST_PERIOD));
}

/* A target that allocates nothing is not what fills the machine. */
static void look_at_room(struct run *run, uint64_t now)
{
	struct watching *watching = run->state;
	pid_t pid = target_ends_oldest_alive(&run->ends);
	bool is_busy = run->events != watching->room_events;
	struct memory_room machine;

	if (now < figures_deadline(run) &&
	    !(is_busy && now >= watching->room_time + BUSY_ROOM_PERIOD))
		return;
	if (pid)
		watching->room = memory_room_of(pid);
	machine = is_busy ? memory_room_of_machine() : watching->room;
	watching->tightest = machine.left < watching->room.left ? machine : watching->room;
	watching->room_time = now;
	watching->room_events = run->events;
}

/* The supervisor tells us of the target's later processes, whether or not we have followed them. */
static int take_introductions(struct run *run)
{
	int none[CHANNEL_FDS], err = 0;
	pid_t pid;

	while (!err && !channel_receive(CHILD_CHANNEL, &pid, sizeof(pid), none)) {
		int is_traced = inject_add_target(run->source, pid);

		err = MIN(is_traced, 0);
		if (is_traced > 0 && run->ends.count < MAX_WATCHED_ENDS)
			err = target_ends_add(&run->ends, pid);
	}
	return err;
}

static int publish_if_due(struct run *run, uint64_t now)
{
	struct watching *watching = run->state;
	bool is_saved;

	look_at_room(run, now);
	is_saved = watching->wants_snapshot ||
		   snapshot_pace_is_due(&watching->pace, watching->tightest, now);
	if (!is_saved && !watching->ends.has_new_death && now < figures_deadline(run))
		return 0;
	if (run_catch_up(run, false) || run->source->finished)
		return run->pump.failure;
	if (is_saved)
		snapshot_pace_note(&watching->pace, watching->tightest, now);
	watching->wants_snapshot = false;
	return submit(run, is_saved);
}

/* The figures of a blind tracer would look healthy. The next one learns whether it may attach. */
static void give_up_if_blind(struct run *run, uint64_t now)
{
	struct watching *watching = run->state;
	uint64_t since = run->source->blind_since;

	if (since && now >= since + LONGEST_BLINDNESS)
		watching->has_given_up = run->over = true;
}

static int tick(struct run *run, uint64_t now)
{
	struct watching *watching = run->state;
	int err = leaks_consumer.tick(run, now);
	uint64_t deadline;

	if (err || run->source->finished)
		return err;
	if (now >= watching->introductions_time + INTRODUCTION_PERIOD) {
		watching->introductions_time = now;
		err = take_introductions(run);
	}
	give_up_if_blind(run, now);
	if (!err && !watching->is_worker_busy)
		err = publish_if_due(run, now);
	deadline = MIN(figures_deadline(run),
		       snapshot_pace_deadline(&watching->pace, watching->tightest));
	run->next_tick = MIN(run->next_tick, MAX(deadline, now + WORKER_PATIENCE));
	return err;
}

/* The leaks' consumer completes the evidence and ends the worker. Nobody reads its text. */
static int finish(struct run *run, struct error *error)
{
	struct watching *watching = run->state;
	struct publication publication = { .is_saved = true };
	bool has_ended = watching->ends.first_pid && !target_ends_oldest_alive(&run->ends);
	int err;

	leaks_consumer.finish(run, error);
	*error = (struct error){ 0 };
	err = prepare_publication(watching, &publication, has_ended);
	if (!err)
		err = publish(&publication, error);
	if (!err && watching->has_given_up && !has_ended)
		return error_set(error, -ENOTCONN, "none of its processes is traced any longer");
	return err;
}

void watch_monitor_init(struct watch_monitor *monitor, const struct monitor *plain,
			const struct tracer_job *job, struct publisher *publisher)
{
	*monitor = (struct watch_monitor){ *plain, leaks_consumer, job, publisher };
	monitor->monitor.consumer = &monitor->consumer;
	monitor->consumer.size = sizeof(struct watching);
	monitor->consumer.open = open_watching;
	monitor->consumer.start = start;
	monitor->consumer.take = take;
	monitor->consumer.signal = take_signal;
	monitor->consumer.tick = tick;
	monitor->consumer.finish = finish;
}
