// SPDX-License-Identifier: GPL-2.0
/* Keeps a few endings, and copies them into profiles. */
#include "notable_ends.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "reports/wording.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/clock.h"

/* The processes of a server that is shut down all end within this time. */
#define AT_ONCE (10 * SECOND)

static bool is_oom_kill(const struct ending *ending)
{
	return ending->kind == ENDING_OOM_KILL || ending->kind == ENDING_OOM_IN_CGROUP;
}

/* The other signals are those by which a server ends its workers in the usual course. */
static bool is_sudden_death(const struct ending *ending)
{
	static const uint32_t signals[] = { SIGKILL, SIGSEGV, SIGABRT, SIGBUS,
					    SIGILL,  SIGFPE,  SIGSYS,  SIGTRAP };

	for (size_t i = 0; ending->kind == ENDING_SIGNAL && i < ARRAY_SIZE(signals); i++) {
		if (ending->code == signals[i])
			return true;
	}
	return is_oom_kill(ending);
}

void notable_ends_take(struct notable_ends *ends, const struct event *event)
{
	struct kept_end end = { { event->ending.kind, event->ending.code, event->pid } };

	snprintf(end.name, sizeof(end.name), "%s", event->ending.name ? event->ending.name : "");
	ends->new_oom_kills += is_oom_kill(&end.ending);
	ends->has_new_death |= is_sudden_death(&end.ending);
	if (!is_sudden_death(&end.ending)) {
		if (ends->usual.ending.pid != ends->first_pid ||
		    event->time > ends->usual_time + AT_ONCE) {
			ends->usual = end;
			ends->usual_time = event->time;
		}
		return;
	}
	if (ends->count == MAX_NOTABLE_ENDS)
		memmove(ends->kept, ends->kept + 1, --ends->count * sizeof(*ends->kept));
	ends->kept[ends->count++] = end;
}

int notable_ends_apply(const struct notable_ends *ends, bool has_ended, struct profile *profile)
{
	bool adds_usual = has_ended && ends->usual_time &&
			  (!ends->count || profile->time < ends->usual_time + AT_ONCE);
	size_t count = ends->count + adds_usual;
	struct kept_end *copies;

	if (!count)
		return 0;
	copies = arena_alloc(profile->arena, count, sizeof(*copies));
	profile->endings = arena_alloc(profile->arena, count, sizeof(*profile->endings));
	if (!copies || !profile->endings)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		copies[i] = i < ends->count ? ends->kept[i] : ends->usual;
		profile->endings[i] = copies[i].ending;
		profile->endings[i].name = *copies[i].name ? copies[i].name : NULL;
	}
	profile->ending_count = count;
	return 0;
}

void notable_ends_describe(const struct profile *profile, bool of_oom_kill, char text[REASON_SIZE])
{
	for (size_t i = 0; i < profile->ending_count; i++) {
		if (!of_oom_kill || is_oom_kill(&profile->endings[i]))
			snprintf(text, REASON_SIZE, "%s",
				 wording_ending(&profile->endings[i]).text);
	}
}
