// SPDX-License-Identifier: GPL-2.0
/*
 * The rules of matching.
 *
 * At most one object lives at a key, and ranges never overlap. Events arrive in time order; the
 * few that come late are put right by their times and through the early frees. Every object that
 * is born is counted, in the end, as exactly one of freed, replaced, evicted, ended and live.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "objects.h"

/* Sets up a zeroed matcher. */
static int begin(struct matcher *matcher, const struct matcher_options *options)
{
	bool timed = options->origin.traits & ORIGIN_TIMES;

	matcher->options = *options;
	matcher->deferred_since = UINT64_MAX;
	matcher->annotations.stacks = options->stacks;
	matcher->totals.remembers = options->moment != MOMENT_END;
	matcher->totals.counts_churn = options->counts_churn;
	matcher->growth = timed ? growth_new(options->origin.started) : NULL;
	if (live_init(&matcher->live, options->keep_payloads, options->max_memory))
		return -ENOMEM;
	return timed && !matcher->growth ? -ENOMEM : 0;
}

struct matcher *matcher_new(const struct matcher_options *options)
{
	struct matcher *matcher = calloc(1, sizeof(*matcher));

	if (!matcher || !begin(matcher, options))
		return matcher;
	matcher_free(matcher);
	return NULL;
}

/* Releases all but the annotations. */
static void release_objects(struct matcher *matcher)
{
	live_release(&matcher->live);
	hashmap_clear(&matcher->remapping, NULL);
	hashmap_clear(&matcher->candidates.others, NULL);
	hashmap_clear(&matcher->uncertain_spaces, NULL);
	hashmap_clear(&matcher->runtime_states, NULL);
	hashmap_clear(&matcher->found_caches, NULL);
	stack_totals_release(&matcher->totals);
	remains_release(&matcher->remains);
	growth_free(matcher->growth);
	turnover_free(matcher->turnover);
}

void matcher_free(struct matcher *matcher)
{
	if (!matcher)
		return;
	release_objects(matcher);
	annotations_release(&matcher->annotations);
	free(matcher);
}

/* Lost events stay on the record, since a program that counts may have been among them. */
static int restart(struct matcher *matcher)
{
	struct matcher_options options = matcher->options;
	struct annotations annotations = matcher->annotations;
	struct counts losses = { .lost_allocations = matcher->counts.lost_allocations,
				 .lost_frees = matcher->counts.lost_frees };
	uint64_t newest = matcher->newest, lossy_before = matcher->lossy_before;

	release_objects(matcher);
	memset(matcher, 0, sizeof(*matcher));
	annotations_restart(&annotations);
	matcher->annotations = annotations;
	matcher->counts = losses;
	matcher->newest = newest;
	matcher->lossy_before = lossy_before;
	return begin(matcher, &options);
}

/* A sampled block of pages is known by one of its pages, and lives or dies whole with that. */
static bool has_ranges(const struct matcher *matcher, enum space_kind space)
{
	return space_traits[space].ranges &&
	       !(space == SPACE_PAGES && matcher->options.origin.sample_interval);
}

/*
 * A sampled object stands for 1/p like it. That is rounded up or down by a hash of the object,
 * which is unbiased, and comes out the same when the object is freed.
 */
struct tally node_estimate(const struct matcher *matcher, const struct node *node)
{
	double size = (double)node->size, dither, count;

	if (!node->size || has_ranges(matcher, space_kind_of(node->space)))
		return (struct tally){ (int64_t)node->size, 1 };
	count = -1 / expm1(-size / (double)matcher->options.origin.sample_interval);
	count = fmin(count, 0x1p62 / size);
	dither = (double)(hash_mix(node->time, node->address) >> 11) * 0x1p-53;
	return (struct tally){ (int64_t)(size * count + dither), (int64_t)(count + dither) };
}

static void remember(struct matcher *matcher, uint64_t time)
{
	matcher->remembered =
		(struct remembered){ true, time, matcher->highest_rss, matcher->counts };
}

static void remember_all_spaces(struct matcher *matcher, uint64_t time)
{
	for (enum space_kind space = 0; space < SPACE_KINDS; space++)
		stack_totals_remember(&matcher->totals, space);
	remember(matcher, time);
}

/* Each kind of space has a peak of its own. The profile gets the time of the highest one. */
static void watch_peak(struct matcher *matcher, const struct event *event)
{
	enum space_kind space = event->stack->space;
	struct tally running = matcher->totals.running[space];
	int64_t weight =
		matcher->options.origin.traits & ORIGIN_SIZES ? running.bytes : running.objects;

	/* The object that this one replaces may have made the present peak, under a worse stack. */
	if (weight < matcher->peaks[space] ||
	    (weight == matcher->peaks[space] && !(event->flags & EVENT_REPLACES_LAST)))
		return;
	matcher->peaks[space] = weight;
	stack_totals_remember(&matcher->totals, space);
	for (enum space_kind other = 0; other < SPACE_KINDS; other++) {
		if (matcher->peaks[other] > weight)
			return;
	}
	remember(matcher, event->time);
}

/* If an address comes back with no free and no gap, its call site has frees that we cannot see. */
static void replace(struct matcher *matcher, struct node *old, const struct event *event)
{
	const struct stack_entry *entry = &matcher->totals.entries[old->stack];

	if (event->flags & EVENT_REPLACES_LAST) {
		object_retract(matcher, old);
		return;
	}
	if (node_state(matcher, old) == OBJECT_LIVE) {
		matcher->repeated = true;
		entry->site->unseen += space_traits[event->stack->space].hidden_frees;
		if (entry->cache)
			entry->cache->has_unseen_frees = true;
	}
	object_remove(matcher, old, event->time, &matcher->counts.replaced);
}

static int alloc_object(struct matcher *matcher, const struct event *event)
{
	struct node **place = live_slot(&matcher->live, event->space, event->address), *node;
	uint64_t freed_at;
	int err;

	if (*place && (*place)->time <= event->time) {
		replace(matcher, *place, event);
		*place = NULL;
	}
	err = object_insert(matcher, event, &node);
	if (early_may_hold(&matcher->early, event) &&
	    early_take(&matcher->early, event, &freed_at)) {
		matcher->counts.unmatched_frees--;
		object_remove(matcher, node, freed_at, &matcher->counts.freed);
	} else if (*place) {
		/*
		 * This allocation comes so late that the next object at its address is here
		 * already.
		 */
		object_remove(matcher, node, (*place)->time, &matcher->counts.replaced);
	} else {
		*place = node;
	}
	return err;
}

/* Releases the object at the address, unless it was born after the free began. */
static bool free_object(struct matcher *matcher, const struct event *event)
{
	struct node **place = live_slot(&matcher->live, event->space, event->address);
	struct site *site;

	if (!*place || (*place)->time > event->time)
		return false;
	site = object_remove(matcher, *place, event->time, &matcher->counts.freed);
	site->truncated |= (event->flags & EVENT_UNTRACEABLE) != 0;
	*place = NULL;
	return true;
}

static bool counts_references(const struct matcher *matcher)
{
	return matcher->options.origin.traits & ORIGIN_REFS;
}

static uint64_t thread_of(const struct event *event)
{
	return thread_key(event->space, event->tid);
}

static int take_alloc(struct matcher *matcher, const struct event *event)
{
	int err;

	/* mremap() also moves files, which are not traced. */
	if (event->flags & EVENT_REMAP && !hashmap_take(&matcher->remapping, thread_of(event)))
		return 0;
	if (!stack_totals_has_entry(&matcher->totals, event->stack->id) &&
	    (event->stack->id > NODE_MAX_STACK ||
	     stack_totals_add_entry(&matcher->totals, event->stack)))
		return -ENOMEM;
	if (reserve_node(matcher))
		return -ENOMEM;
	if (event->flags & EVENT_OWN_CACHE &&
	    stack_totals_join_cache(&matcher->totals, event->stack))
		return -ENOMEM;
	if (has_ranges(matcher, event->stack->space))
		err = ranges_alloc(matcher, event);
	else if (counts_references(matcher))
		err = references_get(matcher, event);
	else
		err = alloc_object(matcher, event);
	if (matcher->options.moment == MOMENT_PEAK)
		watch_peak(matcher, event);
	return err;
}

static int take_free(struct matcher *matcher, const struct event *event)
{
	ssize_t matched;

	if (has_ranges(matcher, space_kind_of(event->space)))
		matched = ranges_free(matcher, event);
	else if (counts_references(matcher))
		matched = references_put(matcher, event);
	else
		matched = free_object(matcher, event);
	matcher->counts.frees++;
	if (!matched) {
		matcher->counts.unmatched_frees++;
		early_add(&matcher->early, event);
		return older_blocks_take(matcher, event);
	}
	if (matched > 0 && event->flags & EVENT_REMAP)
		return hashmap_put(&matcher->remapping, thread_of(event), matcher);
	return matched < 0 ? (int)matched : 0;
}

static void take_gap(struct matcher *matcher, const struct event *event)
{
	uint64_t until = MIN(MAX(event->gap.until, matcher->newest), UINT64_MAX - 1);

	matcher->counts.lost_allocations += event->gap.allocations;
	matcher->counts.lost_frees += event->gap.frees;
	if (!event->gap.frees)
		return;
	matcher->lossy_before = MAX(matcher->lossy_before, until + 1);
	stack_totals_mark_lossy(&matcher->totals);
}

static void vanish(struct matcher *matcher, struct node *node, uint64_t time)
{
	struct tally tally = node_tally(matcher, node);
	uint64_t born = node->time;
	uint32_t stack = node->stack;

	live_remove(&matcher->live, node);
	object_remove(matcher, node, time, &matcher->counts.ended);
	if (matcher->growth)
		growth_vanished(matcher->growth, stack, born, time, tally);
}

/* Applies an exec, an exit or a scan to each object of its space. */
static void sweep_space(struct matcher *matcher, const struct event *event)
{
	/* The time for which we have held a process at its exit does not count as its run time. */
	uint64_t ended = matcher->exiting.time && matcher->exiting.space ==
							  space_id(SPACE_HEAP, event->space) ?
				 matcher->exiting.time :
				 event->time;
	struct node *node, *next;

	if (event->kind == EVENT_EXIT)
		untraced_note_exit(&matcher->untraced,
				   ended - MIN(ended, matcher->options.origin.started));
	if (event->kind != EVENT_SCAN && matcher->turnover)
		turnover_take_end(matcher->turnover, event);
	live_flush(&matcher->live);
	for (node = live_seek(&matcher->live, event->space, 0); node && node->space == event->space;
	     node = next) {
		next = live_next(node);
		if (event->kind == EVENT_EXEC) {
			vanish(matcher, node, event->time);
		} else if (event->kind == EVENT_SCAN) {
			node->marks &=
				~(NODE_UNREACHABLE | NODE_INDIRECT | NODE_CONFIRMED | NODE_RUNTIME);
		} else if (!(node->marks & NODE_LEFT)) {
			bool lossy = node_state(matcher, node) == OBJECT_LOSSY;
			struct stack_entry *entry = &matcher->totals.entries[node->stack];

			entry->ended_processes +=
				!entry->ended_processes || entry->last_ended != event->space;
			entry->last_ended = event->space;
			node_transfer(matcher, node, lossy ? OBJECT_LEFT_LOSSY : OBJECT_LEFT);
			node->marks |= NODE_LEFT | (lossy ? NODE_LOSSY : 0);
			if (matcher->growth)
				growth_left(matcher->growth, node->stack, node->time, ended,
					    node_tally(matcher, node), stack_entry_left(entry));
		}
	}
}

/* Returns the object that starts at the event's address, or NULL. */
static struct node *object_at(struct matcher *matcher, const struct event *event)
{
	struct node *node;

	if (!has_ranges(matcher, space_kind_of(event->space)))
		return *live_slot(&matcher->live, event->space, event->address);
	node = live_seek(&matcher->live, event->space, event->address);
	return node && node->space == event->space && node->address == event->address ? node : NULL;
}

static void mark_object(struct matcher *matcher, const struct event *event, uint8_t marks)
{
	struct node *node = counts_references(matcher) ? NULL : object_at(matcher, event);

	if (node && node->time <= event->time) {
		node->marks |= marks;
		matcher->scanned = true;
	}
}

/* Nearly every program passes the start of the block, which needs no search of the tree. */
static void ignore_object(struct matcher *matcher, const struct event *event)
{
	struct event start = *event;
	const struct node *node = *live_slot(&matcher->live, event->space, event->address);

	if (!node) {
		live_flush(&matcher->live);
		node = live_seek_range(&matcher->live, event->space, event->address);
		if (!node || node->space != event->space || node->address > event->address)
			return;
	}
	start.address = node->address;
	mark_object(matcher, &start, NODE_IGNORED);
}

/* Frees that bypass us are the stronger reason, since no scan can remove that doubt. */
static int take_uncertainty(struct matcher *matcher, const struct event *event)
{
	enum uncertainty reason = event->uncertain.reason;
	uintptr_t old = (uintptr_t)hashmap_get(&matcher->uncertain_spaces, event->space);

	if (reason == UNCERTAINTY_DEFERRED) {
		matcher->deferred_since = event->uncertain.since;
		return 0;
	}
	if (!reason || reason >= UNCERTAINTIES || old == UNCERTAINTY_BYPASSED)
		return 0;
	matcher->scanned = true;
	return hashmap_put(&matcher->uncertain_spaces, event->space, (void *)(uintptr_t)reason);
}

static int take_runtime_state(struct matcher *matcher, const struct event *event)
{
	enum runtime_state state = event->runtime.state;

	if (state == RUNTIME_READ || state >= RUNTIME_STATES) {
		hashmap_take(&matcher->runtime_states, event->space);
		return 0;
	}
	matcher->scanned = true;
	return hashmap_put(&matcher->runtime_states, event->space, (void *)(uintptr_t)state);
}

static void take_rss(struct matcher *matcher, const struct event *event)
{
	if (event->rss.bytes <= matcher->highest_rss)
		return;
	matcher->highest_rss = event->rss.bytes;
	if (matcher->options.moment == MOMENT_PEAK_RSS)
		remember_all_spaces(matcher, event->time);
}

static int take_memory(struct matcher *matcher, const struct event *event)
{
	int err = annotations_take(&matcher->annotations, event);

	untraced_note(&matcher->untraced,
		      event->time - MIN(event->time, matcher->options.origin.started),
		      matcher->annotations.memory, matcher->totals.running[SPACE_HEAP]);
	return err;
}

static int take_other(struct matcher *matcher, const struct event *event)
{
	switch (event->kind) {
	case EVENT_GAP:
		take_gap(matcher, event);
		return 0;
	case EVENT_RSS:
		take_rss(matcher, event);
		return 0;
	case EVENT_UNREACHABLE:
		mark_object(matcher, event,
			    NODE_UNREACHABLE | (event->flags & EVENT_INDIRECT ? NODE_INDIRECT : 0));
		return 0;
	case EVENT_CONFIRMED:
		mark_object(matcher, event, NODE_CONFIRMED);
		return 0;
	case EVENT_RUNTIME_BLOCK:
		mark_object(matcher, event, NODE_RUNTIME);
		return 0;
	case EVENT_RUNTIME_STATE:
		return take_runtime_state(matcher, event);
	case EVENT_IGNORED:
		if (space_kind_of(event->space) == SPACE_HEAP)
			ignore_object(matcher, event);
		return 0;
	case EVENT_ALLOCATIONS_END:
		if (matcher->growth)
			growth_stop(matcher->growth, event->time);
		return 0;
	case EVENT_EXITING:
		matcher->exiting.space = event->space;
		matcher->exiting.time = event->time;
		return 0;
	case EVENT_EXEC:
	case EVENT_EXIT:
	case EVENT_SCAN:
		sweep_space(matcher, event);
		return event->kind == EVENT_EXIT ? remains_note_exit(matcher, event) : 0;
	case EVENT_RESTART:
		return restart(matcher);
	case EVENT_UNSAMPLED:
		return candidates_put(&matcher->candidates, event->space, event->tid, NULL);
	case EVENT_BLOCK_COUNT:
		return older_blocks_take(matcher, event);
	case EVENT_CACHE_FOUND:
		return found_caches_take(matcher, event);
	case EVENT_UNCERTAIN:
		return take_uncertainty(matcher, event);
	case EVENT_MEMORY:
		return take_memory(matcher, event);
	default:
		return annotations_take(&matcher->annotations, event);
	}
}

int matcher_take(struct matcher *matcher, const struct event *event)
{
	const struct matcher_options *options = &matcher->options;

	if (options->moment == MOMENT_TIME && !matcher->remembered.reached &&
	    event->time > options->origin.started + options->moment_time)
		remember_all_spaces(matcher, options->origin.started + options->moment_time);
	matcher->newest = MAX(matcher->newest, event->time);
	matcher->flushed = false;

	if (event->kind == EVENT_ALLOC)
		return take_alloc(matcher, event);
	if (event->kind == EVENT_FREE)
		return take_free(matcher, event);
	return take_other(matcher, event);
}

static int take(void *context, const struct event *event)
{
	return matcher_take(context, event);
}

struct sink matcher_sink(struct matcher *matcher)
{
	return (struct sink){ take, matcher };
}

void matcher_forget(struct matcher *matcher)
{
	struct node *node;

	live_flush(&matcher->live);
	while ((node = live_seek(&matcher->live, 0, 0))) {
		live_remove(&matcher->live, node);
		object_remove(matcher, node, matcher->newest, &matcher->counts.evicted);
	}
	matcher->annotations.missing |= missing_bit(MISSING_FORGOTTEN);
	stack_totals_forget_folded(&matcher->totals);
	early_collect(&matcher->early, UINT64_MAX);
}
