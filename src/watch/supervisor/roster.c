// SPDX-License-Identifier: GPL-2.0
/* Its size is bounded, since on some machines every container has a new name. */
#include "roster.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "service_log.h"
#include "util/base.h"
#include "util/clock.h"
#include "watch/served_name.h"

#define MAX_RUNNING 256
#define MAX_ENDED 32
#define ENDED_LIFETIME HOUR
#define OOM_KILLED_LIFETIME (72 * HOUR)
/* To attach takes a tracer much CPU time, at a raised priority. */
#define MAX_STARTING 4
#define TIME_TO_START (3 * SECOND)

void roster_release(struct roster *roster)
{
	for (size_t i = 0; i < roster->count; i++)
		supervised_free(roster->targets[i]);
}

static struct supervised *add_target(struct roster *roster, const char *name, uint64_t now)
{
	struct supervised *target = supervised_new(name, now);

	if (target)
		roster->targets[roster->count++] = target;
	return target;
}

int roster_add_kernel(struct roster *roster, uint64_t now)
{
	struct supervised *target = add_target(roster, KERNEL_TARGET, now);

	if (!target)
		return -ENOMEM;
	target->is_kernel = true;
	return 0;
}

static struct supervised *find_target(const struct roster *roster, const char *name)
{
	for (size_t i = 0; i < roster->count; i++) {
		if (!strcmp(roster->targets[i]->status.name, name))
			return roster->targets[i];
	}
	return NULL;
}

static bool has_ended(const struct supervised *target)
{
	return target->status.state == TARGET_ENDED;
}

static bool has_room(struct roster *roster, const char *name)
{
	size_t running = 0;

	for (size_t i = 0; i < roster->count; i++)
		running += !has_ended(roster->targets[i]);
	if (running < MAX_RUNNING && roster->count < MAX_TARGETS)
		return true;
	if (!roster->has_told_of_cap)
		service_say(name,
			    "this and further targets are left out, since there are %d already\n"
			    "  choose fewer, or run a second service",
			    MAX_RUNNING);
	roster->has_told_of_cap = true;
	return false;
}

static uint64_t expiry_of(const struct supervised *target)
{
	return target->last_seen +
	       (target->status.oom_kills ? OOM_KILLED_LIFETIME : ENDED_LIFETIME);
}

static void forget_ended(struct roster *roster, uint64_t now)
{
	for (;;) {
		struct supervised *first = NULL;
		size_t ended = 0;

		for (size_t i = 0; i < roster->count; i++) {
			struct supervised *target = roster->targets[i];

			if (!has_ended(target) || target->is_forgotten || target->last_seen == now)
				continue;
			ended++;
			if (!first || expiry_of(target) < expiry_of(first))
				first = target;
		}
		if (!first || (ended <= MAX_ENDED && now < expiry_of(first)))
			return;
		first->is_forgotten = true;
		first->is_posted = false;
	}
}

static size_t count_free_starts(const struct roster *roster, uint64_t now)
{
	size_t starting = 0;

	for (size_t i = 0; i < roster->count; i++) {
		const struct supervised *target = roster->targets[i];

		starting += target->tracer.pid && !target->has_figures &&
			    now < target->tracer_started + TIME_TO_START;
	}
	return MAX_STARTING - MIN(starting, MAX_STARTING);
}

int roster_update(struct roster *roster, const struct chosen *chosen,
		  struct supervision *supervision, uint64_t now)
{
	supervision->awaits_young_process = false;
	supervision->free_starts = count_free_starts(roster, now);
	for (size_t i = 0; i < chosen->count; i++) {
		char name[SERVED_NAME_SIZE];
		struct supervised *target;

		served_name_make(name, chosen->targets[i]->name);
		target = find_target(roster, name);
		if (!target && (!process_is_ripe(chosen->targets[i]->pids[0], supervision) ||
				!has_room(roster, name)))
			continue;
		if (!target && !(target = add_target(roster, name, now)))
			return -ENOMEM;
		target->is_forgotten = false;
		target->last_look = now;
		supervised_tend(target, chosen->targets[i], supervision, now);
	}
	for (size_t i = 0; i < roster->count; i++) {
		if (roster->targets[i]->last_look != now)
			supervised_tend(roster->targets[i], NULL, supervision, now);
	}
	forget_ended(roster, now);
	return 0;
}

static bool post(const struct supervised *target, int channel)
{
	static const int none[CHANNEL_FDS] = { -1, -1 };
	struct notice notice = { target->is_forgotten ? NOTICE_TARGET_FORGOTTEN : NOTICE_TARGET,
				 .target = target->status };

	return !channel_send(channel, &notice, sizeof(notice),
			     target->is_forgotten ? none : target->bundles);
}

bool roster_post(struct roster *roster, int channel)
{
	for (size_t i = roster->count; i-- > 0;) {
		struct supervised *target = roster->targets[i];

		if (!target->is_posted && !post(target, channel))
			return false;
		target->is_posted = true;
		if (target->is_forgotten) {
			supervised_free(target);
			roster->targets[i] = roster->targets[--roster->count];
		}
	}
	return true;
}

void roster_unpost(struct roster *roster)
{
	for (size_t i = 0; i < roster->count; i++)
		roster->targets[i]->is_posted = false;
}

struct supervised *roster_find_tracer(const struct roster *roster, pid_t pid)
{
	for (size_t i = 0; i < roster->count; i++) {
		if (roster->targets[i]->tracer.pid == pid)
			return roster->targets[i];
	}
	return NULL;
}

size_t roster_signal(const struct roster *roster, int number)
{
	size_t count = 0;

	for (size_t i = 0; i < roster->count; i++) {
		pid_t pid = roster->targets[i]->tracer.pid;

		if (pid)
			kill(pid, number);
		count += pid != 0;
	}
	return count;
}
