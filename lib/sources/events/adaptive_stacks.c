/* Chooses the quiet call sites, and keeps the kernel's filters in step. */
#include "adaptive_stacks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hashmap.h"

/* A survivor is live at two checks in a row, which is far longer than an RCU grace period. */
#define CHECK_PERIOD (200 * MILLISECOND)
#define HOT_PER_SECOND 2000
#define ALLOCATIONS_PER_LIVE 20 /* a quiet site frees all but one in this many within a period */
#define MAX_QUIET_SITES 32 /* the kernel's filter tries them one by one */
/* A site that had survivors keeps its stacks this long, and twice as long each further time. */
#define FIRST_BACKOFF (5 * SECOND)
#define MAX_DOUBLINGS 12
/* A site that has cooled down gets its stacks back, but not between two bursts. */
#define COOLING_TIME (5 * SECOND)

struct site_record {
	uint64_t address;
	uint64_t allocations, survivors; /* at the last check */
	uint64_t backoff_ends, last_hot;
	unsigned int backoffs;
	bool quiet;
};

struct stacked_event {
	struct evlist_event_options options;
	struct evlist_event *event;
};

struct adaptive {
	struct evlist *evlist;
	struct stacked_event *events;
	size_t event_count, event_capacity;
	struct hashmap sites; /* by frame */
	size_t quiet_count;
	uint64_t checked_at, now;
	bool changed;
};

struct adaptive *adaptive_new(struct evlist *evlist)
{
	struct adaptive *adaptive = malloc(sizeof(*adaptive));

	if (adaptive)
		*adaptive = (struct adaptive){ .evlist = evlist, .checked_at = clock_now() };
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

int adaptive_subscribe(struct adaptive *adaptive, const struct evlist_event_options *options,
		       struct error *error)
{
	struct stacked_event *event =
		ARRAY_APPEND(adaptive->events, adaptive->event_count, adaptive->event_capacity);
	struct evlist_event_options bare = *options;
	int err;

	if (!event)
		return -ENOMEM;
	event->options = *options;
	bare.kernel_stack = bare.user_stack = false;
	err = evlist_subscribe(adaptive->evlist, &bare, NULL, error);
	return err ? err : evlist_subscribe(adaptive->evlist, options, &event->event, error);
}

static bool should_be_quiet(const struct adaptive *adaptive, struct site_record *record,
			    const struct site_stats *site)
{
	uint64_t made = site->allocations - record->allocations;
	uint64_t hot = HOT_PER_SECOND * (adaptive->now - adaptive->checked_at) / SECOND;

	if (site->survivors > record->survivors) {
		if (record->quiet)
			record->backoffs = MIN(record->backoffs + 1, MAX_DOUBLINGS);
		if (record->backoffs)
			record->backoff_ends =
				adaptive->now + (FIRST_BACKOFF << (record->backoffs - 1));
		return false;
	}
	if (made >= hot)
		record->last_hot = adaptive->now;
	if (record->quiet)
		return adaptive->now - record->last_hot < COOLING_TIME;
	return made >= hot && site->live - site->survivors <= made / ALLOCATIONS_PER_LIVE &&
	       adaptive->now >= record->backoff_ends && adaptive->quiet_count < MAX_QUIET_SITES;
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
 * Returns the filter, which is empty if there is nothing to leave out; or NULL if memory runs out.
 */
static char *make_filter(const struct adaptive *adaptive, const char *users)
{
	const struct site_record *record;
	const char *joint = "";
	char *filter = NULL;
	size_t size;
	FILE *out = open_memstream(&filter, &size);

	if (!out)
		return NULL;
	HASHMAP_FOREACH(record, &adaptive->sites) {
		if (record->quiet) {
			fprintf(out, "%scall_site != 0x%" PRIx64, joint, record->address);
			joint = " && ";
		}
	}
	if (users)
		fprintf(out, "%s(%s)", joint, users);
	fclose(out);
	return filter;
}

/* A filter cannot be changed, so a new event replaces the old one. */
static int refilter(struct adaptive *adaptive, struct stacked_event *event, struct error *error)
{
	struct evlist_event_options options = event->options;
	struct evlist_event *old = event->event;
	char *filter = make_filter(adaptive, options.filter);
	int err;

	if (!filter)
		return -ENOMEM;
	options.filter = *filter ? filter : NULL;
	evlist_unsubscribe(adaptive->evlist, old);
	err = evlist_subscribe(adaptive->evlist, &options, &event->event, error);
	free(filter);
	return err;
}

int adaptive_update(struct adaptive *adaptive, const struct live_view *live, struct error *error)
{
	int err;

	adaptive->now = clock_now();
	if (adaptive->now - adaptive->checked_at < CHECK_PERIOD)
		return 0;
	adaptive->changed = false;
	err = live->visit_sites(live, check_site, adaptive);
	for (size_t i = 0; adaptive->changed && i < adaptive->event_count && !err; i++)
		err = refilter(adaptive, &adaptive->events[i], error);
	adaptive->checked_at = adaptive->now;
	return err;
}
