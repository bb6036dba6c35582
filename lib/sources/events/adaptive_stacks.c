// SPDX-License-Identifier: GPL-2.0
/* Chooses the quiet call sites, and keeps the kernel's filters in step. */
#include "adaptive_stacks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hash.h"
#include "util/hashmap.h"

/* A survivor is live at two checks in a row, which is far longer than an RCU grace period. */
#define CHECK_PERIOD (200 * MILLISECOND)
#define HOT_PER_SECOND 2000
#define ALLOCATIONS_PER_LIVE 20 /* a quiet site frees all but one in this many within a period */
#define ALLOCATIONS_PER_GAIN 50 /* a site gains fast if it keeps one in this many */
#define RECENT_CHECKS 16
#define MAX_QUIET_SITES 32 /* the kernel's filter tries them one by one */
/* A site that gains fast keeps its stacks this long, and twice as long each further time. */
#define FIRST_BACKOFF (5 * SECOND)
#define MAX_DOUBLINGS 12
/* A site that has gained, but slowly, has stacks in one period of this many. */
#define STACKED_SHARE 8
/* A site that has cooled down gets its stacks back, but not between two bursts. */
#define COOLING_TIME (5 * SECOND)

struct site_record {
	uint64_t address;
	uint64_t allocations, survivors; /* at the last check */
	double recent_gain, recent_made; /* each check counts for less as it gets older */
	uint64_t backoff_ends, last_hot;
	unsigned int backoffs;
	bool has_gained, quiet;
};

/* These are the subscriptions to one tracepoint. */
struct stacked_event {
	struct evlist_event_options options;
	struct evlist_event *stacked;
	struct evlist_event *bare; /* NULL while it would get nothing */
};

struct adaptive {
	struct evlist *evlist;
	bool follows_tasks;
	struct stacked_event *events;
	size_t event_count, event_capacity;
	struct hashmap sites; /* by frame */
	size_t quiet_count;
	uint64_t checked_at, now;
	bool is_stacked_period, changed;
};

struct adaptive *adaptive_new(struct evlist *evlist, bool follows_tasks)
{
	struct adaptive *adaptive = malloc(sizeof(*adaptive));

	if (adaptive)
		*adaptive = (struct adaptive){ evlist, follows_tasks, .checked_at = clock_now() };
	return adaptive;
}

void adaptive_free(struct adaptive *adaptive)
{
	if (!adaptive)
		return;
	hashmap_clear(&adaptive->sites, free);
	free(adaptive->events);
	free(adaptive);
}

static int subscribe_bare(struct adaptive *adaptive, struct stacked_event *event,
			  const char *filter, struct error *error)
{
	struct evlist_event_options options = event->options;

	options.kernel_stack = options.user_stack = false;
	options.filter = filter;
	return evlist_subscribe(adaptive->evlist, &options, &event->bare, error);
}

int adaptive_subscribe(struct adaptive *adaptive, const struct evlist_event_options *options,
		       struct error *error)
{
	struct stacked_event *event =
		ARRAY_APPEND(adaptive->events, adaptive->event_count, adaptive->event_capacity);
	int err = 0;

	if (!event)
		return -ENOMEM;
	*event = (struct stacked_event){ *options };
	if (adaptive->follows_tasks)
		err = subscribe_bare(adaptive, event, options->filter, error);
	return err ? err : evlist_subscribe(adaptive->evlist, options, &event->stacked, error);
}

/* Other tasks' objects come and go in bursts, so a gain is judged net, over some seconds. */
static void note_survivors(const struct adaptive *adaptive, struct site_record *record,
			   const struct site_stats *site, uint64_t made)
{
	int64_t gain = (int64_t)(site->survivors - record->survivors);

	record->has_gained |= gain > 0;
	record->recent_gain += (double)gain - record->recent_gain / RECENT_CHECKS;
	record->recent_made += (double)made - record->recent_made / RECENT_CHECKS;
	if (gain <= 0 || record->recent_gain * ALLOCATIONS_PER_GAIN <= record->recent_made)
		return;
	if (record->quiet)
		record->backoffs = MIN(record->backoffs + 1, MAX_DOUBLINGS);
	record->backoff_ends =
		adaptive->now + (record->backoffs ? FIRST_BACKOFF << (record->backoffs - 1) : 1);
}

static bool should_be_quiet(const struct adaptive *adaptive, struct site_record *record,
			    const struct site_stats *site)
{
	uint64_t made = site->allocations - record->allocations;
	bool is_hot = made >= HOT_PER_SECOND * (adaptive->now - adaptive->checked_at) / SECOND;

	note_survivors(adaptive, record, site, made);
	if (is_hot)
		record->last_hot = adaptive->now;
	if (adaptive->now < record->backoff_ends ||
	    (record->has_gained && adaptive->is_stacked_period))
		return false;
	if (record->quiet)
		return adaptive->now - record->last_hot < COOLING_TIME;
	return is_hot && site->live - site->survivors <= made / ALLOCATIONS_PER_LIVE &&
	       adaptive->quiet_count < MAX_QUIET_SITES;
}

static int check_site(void *context, const struct site_stats *site)
{
	struct adaptive *adaptive = context;
	struct site_record *record =
		hashmap_obtain(&adaptive->sites, (uintptr_t)site->site, sizeof(*record));
	bool quiet;

	if (!record)
		return -ENOMEM;
	quiet = should_be_quiet(adaptive, record, site);
	adaptive->changed |= quiet != record->quiet;
	adaptive->quiet_count += (size_t)quiet - (size_t)record->quiet;
	record->quiet = quiet;
	record->address = site->site->address;
	record->allocations = site->allocations;
	record->survivors = site->survivors;
	return 0;
}

/*
 * Returns a filter that passes the quiet sites, or all others. It is empty if it has nothing to
 * test, and NULL if memory runs out.
 */
static char *make_filter(const struct adaptive *adaptive, bool passes_quiet, const char *users)
{
	const char *test = passes_quiet ? "==" : "!=", *joint = "(";
	const struct site_record *record;
	char *filter = NULL;
	size_t size;
	FILE *out = open_memstream(&filter, &size);

	if (!out)
		return NULL;
	HASHMAP_FOREACH(record, &adaptive->sites) {
		if (record->quiet) {
			fprintf(out, "%scall_site %s 0x%" PRIx64, joint, test, record->address);
			joint = passes_quiet ? " || " : " && ";
		}
	}
	if (adaptive->quiet_count)
		fputs(users ? ") && " : ")", out);
	if (users)
		fprintf(out, "(%s)", users);
	fclose(out);
	return filter;
}

static int resubscribe_stacked(struct adaptive *adaptive, struct stacked_event *event,
			       struct error *error)
{
	struct evlist_event_options options = event->options;
	char *filter = make_filter(adaptive, false, options.filter);
	int err;

	if (!filter)
		return -ENOMEM;
	options.filter = *filter ? filter : NULL;
	err = evlist_subscribe(adaptive->evlist, &options, &event->stacked, error);
	free(filter);
	return err;
}

static int resubscribe_bare(struct adaptive *adaptive, struct stacked_event *event,
			    struct error *error)
{
	char *filter;
	int err;

	event->bare = NULL;
	if (!adaptive->quiet_count)
		return 0;
	filter = make_filter(adaptive, true, event->options.filter);
	err = filter ? subscribe_bare(adaptive, event, filter, error) : -ENOMEM;
	free(filter);
	return err;
}

/* A filter cannot be changed, so new events replace the old ones. No hit falls between them. */
static int refilter(struct adaptive *adaptive, struct stacked_event *event, struct error *error)
{
	struct stacked_event old = *event;
	int err;

	if (adaptive->follows_tasks) {
		evlist_unsubscribe(adaptive->evlist, old.stacked);
		return resubscribe_stacked(adaptive, event, error);
	}
	err = resubscribe_stacked(adaptive, event, error);
	if (!err)
		err = resubscribe_bare(adaptive, event, error);
	evlist_unsubscribe(adaptive->evlist, old.stacked);
	if (old.bare)
		evlist_unsubscribe(adaptive->evlist, old.bare);
	return err;
}

int adaptive_update(struct adaptive *adaptive, const struct live_view *live, struct error *error)
{
	int err;

	adaptive->now = clock_now();
	if (adaptive->now - adaptive->checked_at < CHECK_PERIOD)
		return 0;
	adaptive->changed = false;
	/* These come by chance, so that they do not keep missing a leak with a rhythm. */
	adaptive->is_stacked_period = hash_mix(adaptive->now, 0) % STACKED_SHARE == 0;
	err = live->visit_sites(live, check_site, adaptive);
	for (size_t i = 0; adaptive->changed && i < adaptive->event_count && !err; i++)
		err = refilter(adaptive, &adaptive->events[i], error);
	adaptive->checked_at = adaptive->now;
	return err;
}
