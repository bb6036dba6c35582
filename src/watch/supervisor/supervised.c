// SPDX-License-Identifier: GPL-2.0
/*
 * A process that is declined for what it is gets no second try. After any other failure, the wait
 * before the next try grows up to an hour. A restart of the server wipes the slate.
 */
#include "supervised.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "service_log.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/str.h"

/* A younger process that joins a target is likely to be a tool, and gone in a moment. */
#define AGE_TO_JOIN (1500 * MILLISECOND)
#define FIRST_BACKOFF (3 * SECOND)
#define BACKOFF_FACTOR 8
#define LONGEST_BACKOFF HOUR
/* A tracer that has worked for this long has not failed in a loop. */
#define SOUND_RUN (10 * MINUTE)
/* A tracer has this long to notice that its processes have gone, and this long to end. */
#define TIME_TO_NOTICE (3 * SECOND)
#define TIME_TO_FINISH (2 * MINUTE)

struct supervised *supervised_new(const char *name, uint64_t now)
{
	struct supervised *target = malloc(sizeof(*target));

	if (!target)
		return NULL;
	*target =
		(struct supervised){ .bundles = { -1, -1 }, .last_seen = now, .tracer = NO_CHILD };
	snprintf(target->status.name, sizeof(target->status.name), "%s", name);
	return target;
}

void supervised_free(struct supervised *target)
{
	for (size_t i = 0; i < CHANNEL_FDS; i++)
		close_if_open(target->bundles[i]);
	child_process_release(&target->tracer);
	id_list_release(&target->given);
	free(target->declined);
	free(target);
}

static void set_state(struct supervised *target, enum target_state state, const char *reason)
{
	target->status.state = state;
	snprintf(target->status.reason, sizeof(target->status.reason), "%s", reason);
	target->is_posted = false;
}

static bool is_older_than(pid_t pid, uint64_t age)
{
	uint64_t ticks = thread_stat(pid, STAT_START_TIME);

	return ticks * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK)) + age <=
	       clock_read(CLOCK_BOOTTIME);
}

bool process_is_ripe(pid_t pid, struct supervision *supervision)
{
	bool is_ripe = is_older_than(pid, AGE_TO_ATTACH);

	supervision->awaits_young_process |= !is_ripe;
	return is_ripe;
}

static bool is_among(const struct chosen_target *chosen, pid_t pid)
{
	for (size_t i = 0; chosen && i < chosen->pid_count; i++) {
		if (chosen->pids[i] == pid)
			return true;
	}
	return false;
}

/* A large process takes seconds to die, and its tracer must stay to learn how it has ended. */
static bool has_left(void *chosen, int pid)
{
	return !is_among(chosen, pid) && (!thread_is_ending(pid) || process_has_ended(pid));
}

static bool is_declined(const struct supervised *target, pid_t pid)
{
	for (size_t i = 0; i < target->declined_count; i++) {
		if (target->declined[i].pid == pid)
			return true;
	}
	return false;
}

static void forget_declined(struct supervised *target, const struct chosen_target *chosen)
{
	for (size_t i = target->declined_count; i-- > 0;) {
		struct declined_process *process = &target->declined[i];

		if (!is_among(chosen, process->pid) ||
		    thread_stat(process->pid, STAT_CODE_END) != process->code_end)
			*process = target->declined[--target->declined_count];
	}
}

static void back_off(struct supervised *target, uint64_t now)
{
	if (target->has_figures && now >= target->tracer_started + SOUND_RUN)
		target->backoff = 0;
	target->backoff =
		MIN(MAX(target->backoff * BACKOFF_FACTOR, FIRST_BACKOFF), LONGEST_BACKOFF);
	target->next_try = now + target->backoff;
}

static void fail(struct supervised *target, enum target_state state, const char *reason,
		 uint64_t now)
{
	if (state != target->status.state || !str_equal(reason, target->status.reason))
		service_say(target->status.name, "%s: %s",
			    state == TARGET_DECLINED ? "declined" : "tracing has failed", reason);
	set_state(target, state, reason);
	back_off(target, now);
}

/* The oldest process is ripe, and its children are taken whatever their age. */
static int gather_candidates(const struct supervised *target, const struct chosen_target *chosen,
			     struct supervision *supervision, struct id_list *pids)
{
	int err = 0;

	for (size_t i = 0; chosen && !err && i < chosen->pid_count; i++) {
		pid_t pid = chosen->pids[i];

		if (!is_declined(target, pid) && (pids->count || process_is_ripe(pid, supervision)))
			err = id_list_add(pids, pid);
	}
	return err;
}

static void start_tracer(struct supervised *target, const struct chosen_target *chosen,
			 struct supervision *supervision, uint64_t now)
{
	struct id_list pids = { 0 };
	struct tracer_job job = { supervision->options, target->status.name, &pids };
	int err = gather_candidates(target, chosen, supervision, &pids);
	struct error error;

	if (!err && !pids.count && !target->is_kernel)
		return;
	if (!err)
		err = tracer_start(&target->tracer, &job, supervision->state);
	id_list_release(&target->given);
	target->given = pids;
	target->tracer_started = target->given_seen = now;
	target->has_figures = target->has_ended = false;
	target->failure = 0;
	target->earlier_snapshot_failures = target->status.snapshot_failures;
	*target->last_words = '\0';
	supervision->free_starts--;
	if (err) {
		error_write(&error, false, "cannot start a tracer: %s", strerror(-err));
		fail(target, TARGET_FAILED, error.text, now);
	} else if (target->status.state == TARGET_ENDED) {
		set_state(target, TARGET_STARTING, "");
	}
}

/* If all that the tracer knows of have ended, a newcomer is likely to be their heir. */
static void introduce_newcomers(struct supervised *target, const struct chosen_target *chosen)
{
	uint64_t age = target->given.count ? AGE_TO_JOIN : 0;

	for (size_t i = 0; i < chosen->pid_count; i++) {
		pid_t pid = chosen->pids[i];

		if (id_list_has(&target->given, pid) || is_declined(target, pid))
			continue;
		if (!is_older_than(pid, age) || tracer_introduce(&target->tracer, pid) ||
		    id_list_add(&target->given, pid))
			return;
	}
}

/*
 * A tracer ends by itself with its processes. It must be told if they are only no longer chosen, as
 * after an exec or a move to another cgroup.
 */
static void tend_tracer(struct supervised *target, const struct chosen_target *chosen, uint64_t now)
{
	bool is_silent = clock_read(CLOCK_REALTIME) > target->status.figures_time + TIME_TO_FINISH;

	/* A tracer that is stuck must not be kept alive by the processes of a restart. */
	if (target->has_figures && !target->has_ended && !is_silent && chosen)
		introduce_newcomers(target, chosen);
	if (target->given.count || target->is_kernel)
		target->given_seen = now;
	else if (now >= target->given_seen + TIME_TO_FINISH)
		kill(target->tracer.pid, SIGKILL);
	else if (now >= target->given_seen + TIME_TO_NOTICE)
		kill(target->tracer.pid, SIGTERM);
}

void supervised_tend(struct supervised *target, const struct chosen_target *chosen,
		     struct supervision *supervision, uint64_t now)
{
	id_list_drop(&target->given, has_left, (void *)chosen);
	forget_declined(target, chosen);
	if (chosen || target->is_kernel || target->tracer.pid)
		target->last_seen = now;
	if (target->tracer.pid) {
		tend_tracer(target, chosen, now);
		return;
	}
	if (!target->is_kernel && !target->given.count && !target->declined_count)
		target->next_try = target->backoff = 0;
	if (!chosen && !target->is_kernel) {
		if (target->status.state != TARGET_ENDED)
			set_state(target, TARGET_ENDED, "");
	} else if (now >= target->next_try && supervision->free_starts) {
		start_tracer(target, chosen, supervision, now);
	}
}

static void replace_bundle(struct supervised *target, enum bundle_role role, int bundle)
{
	close_if_open(target->bundles[role]);
	target->bundles[role] = bundle;
}

static void take_end(struct supervised *target, const struct bulletin *bulletin, int bundle,
		     bool is_quiet)
{
	struct target_status *status = &target->status;

	if (!is_quiet || bulletin->oom_kills)
		service_say(status->name, "%s", bulletin->reason);
	target->has_ended = bulletin->has_ended;
	if (status->oom_kills && !bulletin->oom_kills)
		return;
	status->oom_kills += bulletin->oom_kills;
	status->end_time = bulletin->time;
	memcpy(status->end, bulletin->reason, sizeof(status->end));
	replace_bundle(target, BUNDLE_AT_END, bundle < 0 ? -1 : dup(bundle));
}

static void take_first_figures(struct supervised *target, const struct bulletin *bulletin,
			       bool is_quiet)
{
	const char *name = target->status.name;

	target->has_figures = true;
	if (bulletin->kind == BULLETIN_ACCOUNT) {
		service_say(name, "giving only the account of RAM, since it cannot be sampled: %s",
			    bulletin->reason);
		set_state(target, TARGET_ACCOUNTED, bulletin->reason);
		return;
	}
	target->status.attaches++;
	set_state(target, TARGET_TRACED, "");
	if (!is_quiet && target->given.count)
		service_say(name, "tracing process %d%s", target->given.ids[0],
			    target->given.count > 1 ? " and others" : "");
	else if (!is_quiet)
		service_say(name, "tracing");
}

static void take_bulletin(struct supervised *target, const struct bulletin *bulletin, int bundle,
			  bool is_quiet)
{
	struct target_status *status = &target->status;

	if (bulletin->kind == BULLETIN_FAILURE) {
		target->failure = bulletin->failure;
		memcpy(target->last_words, bulletin->reason, sizeof(target->last_words));
		return;
	}
	if (!target->has_figures)
		take_first_figures(target, bulletin, is_quiet);
	if (bulletin->kind == BULLETIN_END)
		take_end(target, bulletin, bundle, is_quiet);
	if (bundle >= 0) {
		replace_bundle(target, BUNDLE_LATEST, bundle);
		status->figures_time = bulletin->time;
	}
	if (bulletin->snapshot_time)
		status->snapshot_time = bulletin->snapshot_time;
	status->snapshot_failures = target->earlier_snapshot_failures + bulletin->snapshot_failures;
	status->has_findings = bulletin->has_findings;
	status->room = bulletin->room;
	target->is_posted = false;
}

void supervised_listen(struct supervised *target, const struct supervision *supervision)
{
	struct child_process *tracer = &target->tracer;
	struct bulletin bulletin;
	int fds[CHANNEL_FDS];

	service_relay(tracer, target->status.name, target->failure ? NULL : target->last_words,
		      sizeof(target->last_words));
	while (tracer->channel >= 0) {
		int err = channel_receive(tracer->channel, &bulletin, sizeof(bulletin), fds);

		if (err == -EAGAIN)
			break;
		if (err) {
			close(tracer->channel);
			tracer->channel = -1;
		} else {
			take_bulletin(target, &bulletin, fds[0], supervision->options->quiet);
		}
	}
}

/* These tell of a debugger, another perf-prof, a call that is under way, or a lack of room. */
static bool may_pass(int failure)
{
	static const int causes[] = { EBUSY,  EEXIST, EAGAIN, EINTR, ETIMEDOUT,
				      ENOSPC, ENOMEM, EMFILE, ENFILE };

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		if (failure == -causes[i])
			return true;
	}
	return false;
}

/* If memory runs out here, the process is only tried again. */
static void decline(struct supervised *target, uint64_t now)
{
	for (size_t i = 0; i < target->given.count && !may_pass(target->failure); i++) {
		pid_t pid = target->given.ids[i];
		struct declined_process process = { pid, thread_stat(pid, STAT_CODE_END) };

		if (ARRAY_PUSH(target->declined, target->declined_count, target->declined_capacity,
			       process))
			break;
	}
	fail(target, TARGET_DECLINED, target->last_words, now);
	if (!may_pass(target->failure))
		target->given.count = 0;
}

static bool has_process_ended(void *context UNUSED, int pid)
{
	return process_has_ended(pid);
}

void supervised_bury(struct supervised *target, int status, const struct supervision *supervision,
		     uint64_t now)
{
	bool has_lost_one;

	supervised_listen(target, supervision);
	child_process_release(&target->tracer);
	has_lost_one = id_list_drop(&target->given, has_process_ended, NULL);
	if (supervision->is_stopping)
		return;
	if (target->has_ended || (!target->is_kernel && !target->given.count)) {
		target->given.count = 0;
		set_state(target, TARGET_ENDED, "");
	} else if (target->failure == -ESRCH && has_lost_one) {
		target->next_try = now + SECOND;
	} else if (target->failure && !target->has_figures) {
		decline(target, now);
	} else {
		if (WIFSIGNALED(status))
			snprintf(target->last_words, sizeof(target->last_words),
				 "its tracer was killed by signal %d", WTERMSIG(status));
		fail(target, TARGET_FAILED,
		     *target->last_words ? target->last_words : "its tracer was told to end", now);
	}
}
