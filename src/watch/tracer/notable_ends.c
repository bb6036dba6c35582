/* Keeps a few endings, and copies them into profiles. */
#include "notable_ends.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "reports/wording.h"
#include "util/arena.h"
#include "util/base.h"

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
	ends->has_other = !is_sudden_death(&end.ending) && event->pid != ends->first_pid;
	if (ends->has_other) {
		ends->other = end;
		return;
	}
	if (ends->count == MAX_NOTABLE_ENDS)
		memmove(ends->kept, ends->kept + 1, --ends->count * sizeof(*ends->kept));
	ends->kept[ends->count++] = end;
}

int notable_ends_apply(const struct notable_ends *ends, bool has_ended, struct profile *profile)
{
	size_t count = ends->count + (has_ended && ends->has_other);
	struct kept_end *copies;

	if (!count)
		return 0;
	copies = arena_alloc(profile->arena, count, sizeof(*copies));
	profile->endings = arena_alloc(profile->arena, count, sizeof(*profile->endings));
	if (!copies || !profile->endings)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		copies[i] = i < ends->count ? ends->kept[i] : ends->other;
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
