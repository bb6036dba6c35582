// SPDX-License-Identifier: GPL-2.0
/*
 * Builds profiles from the matcher, without changing what it knows.
 *
 * A profile comes straight from the running totals, unless it needs something that only the
 * objects can tell: their ages, their threads, or what a scan made of them.
 */
#include <errno.h>
#include <stdlib.h>

#include "growth/growth.h"
#include "growth/turnover.h"
#include "matcher_internal.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

/* Steady growth outranks unseen frees if the survivors outnumber those frees by this factor. */
#define SURVIVORS_PER_UNSEEN 10
/*
 * Such growth must also last longer than the five seconds for which kfree_rcu() may hold a batch.
 */
#define LONGER_THAN_A_BATCH (6 * SECOND)

/* A stack has a row for each reason for uncertainty, and may have these rows too. */
enum {
	UNREACHABLE_ROW = UNCERTAINTIES,
	RUNTIME_ROW,
	CHURN_ROW,
	ROW_KINDS
};

struct query {
	struct matcher *matcher;
	const struct profile_request *request;
	struct profile *profile;
	struct hashmap rows; /* the index of a row, plus one, by stack and kind */
	struct hashmap comm_totals; /* struct row_part, by row and comm */
	struct hashmap processes; /* struct row_part, by row and process */
};

/* The part of a row that threads of one name have allocated, or else one process. */
struct row_part {
	size_t row;
	struct comm_total comm_total;
	struct process_total process;
};

static struct row *find_row(struct query *query, uint32_t stack, unsigned int kind)
{
	struct profile *profile = query->profile;
	uint64_t key = (uint64_t)stack * ROW_KINDS + kind;
	uintptr_t number = (uintptr_t)hashmap_get(&query->rows, key);
	struct row *row;

	if (number)
		return &profile->rows[number - 1];
	row = profile_add_row(profile, stack_table_find(query->matcher->options.stacks, stack));
	if (!row || hashmap_put(&query->rows, key, (void *)profile->row_count))
		return NULL;
	if (kind == UNREACHABLE_ROW)
		row->verdicts = VERDICT_UNREACHABLE;
	else if (kind == RUNTIME_ROW)
		row->runtime = true;
	else if (kind != CHURN_ROW)
		row->uncertainty = kind;
	return row;
}

static struct row_part *find_part(struct query *query, struct hashmap *parts, const struct row *row,
				  uint64_t key)
{
	size_t index = (size_t)(row - query->profile->rows);
	struct row_part *part = hashmap_obtain(parts, hash_mix(index, key), sizeof(*part));

	if (part)
		part->row = index;
	return part;
}

static int count_comm_total(struct query *query, const struct row *row, const struct comm *comm,
			    struct tally tally)
{
	struct row_part *part = find_part(query, &query->comm_totals, row, comm->id);

	if (!part)
		return -ENOMEM;
	part->comm_total.comm = comm->name;
	tally_add(&part->comm_total.live, tally);
	return 0;
}

static int count_process(struct query *query, const struct row *row, const struct node *node,
			 struct tally tally)
{
	uint64_t key = process_key(node->space, node->pid);
	struct row_part *part = find_part(query, &query->processes, row, key);

	if (!part)
		return -ENOMEM;
	if (!part->process.live.objects)
		part->process = (struct process_total){
			node->pid, hashmap_get(&query->matcher->annotations.arguments, key),
			(node->marks & NODE_LEFT) != 0
		};
	tally_add(&part->process.live, tally);
	return 0;
}

static void count_ended(const struct query *query, struct row *row, struct tally tally)
{
	tally_add(&row->ended, tally);
	row->ended_processes = query->matcher->totals.entries[row->stack->id].ended_processes;
}

static int list_object(struct profile *profile, struct object object)
{
	if (object.payload) {
		object.payload = arena_copy(profile->arena, object.payload, object.payload_size);
		if (!object.payload)
			return -ENOMEM;
	}
	return ARRAY_PUSH(profile->objects, profile->object_count, profile->object_capacity,
			  object);
}

static enum runtime_state runtime_state_of(const struct matcher *matcher, const struct node *node)
{
	return (enum runtime_state)(uintptr_t)hashmap_get(&matcher->runtime_states, node->space);
}

static int count_node(struct query *query, const struct node *node, struct tally tally)
{
	struct object object = node_object(query->matcher, node);
	bool lost = node->marks & NODE_UNREACHABLE && object.uncertainty == UNCERTAINTY_NONE;
	unsigned int kind = node->marks & NODE_RUNTIME ? RUNTIME_ROW : object.uncertainty;
	struct row *row = find_row(query, node->stack, lost ? UNREACHABLE_ROW : kind);

	if (!row)
		return -ENOMEM;
	tally_add(&row->live, tally);
	row->runtime_state = MAX(row->runtime_state, runtime_state_of(query->matcher, node));
	if (lost && node->marks & NODE_INDIRECT)
		tally_add(&row->evidence.indirect, tally);
	if (node->marks & NODE_LEFT)
		count_ended(query, row, tally);
	if (query->request->processes && count_process(query, row, node, tally))
		return -ENOMEM;
	if (query->request->comm_totals && object.comm &&
	    count_comm_total(query, row, object.comm, tally))
		return -ENOMEM;
	return query->request->objects && !row->runtime ? list_object(query->profile, object) : 0;
}

/* A block that the program has told us to ignore counts under a built-in suppression. */
static int count_ignored(struct query *query, struct tally tally)
{
	static const struct suppressed none = { "blocks that the program has told us to ignore",
						true };
	struct profile *profile = query->profile;

	if (!profile->suppressed_count) {
		profile->suppressed = arena_copy(profile->arena, &none, sizeof(none));
		if (!profile->suppressed)
			return -ENOMEM;
		profile->suppressed_count = 1;
	}
	tally_add(&profile->suppressed->matched, tally);
	return 0;
}

/* Orders parts by row, and then as a row lists them. All parts are of the same kind. */
static int compare_parts(const void *left, const void *right)
{
	const struct row_part *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->row != b->row)
		return COMPARE(a->row, b->row);
	if (a->comm_total.comm)
		return comm_total_compare(&a->comm_total, &b->comm_total);
	return process_total_compare(&a->process, &b->process);
}

/* Gives the rows their totals by thread name, or by process. */
static int assign_parts(struct query *query, const struct hashmap *parts)
{
	struct arena *arena = query->profile->arena;
	size_t count = 0, comms = parts == &query->comm_totals ? parts->count : 0;
	struct row_part **sorted = arena_alloc(arena, parts->count, sizeof(*sorted)), *part;
	struct comm_total *comm_totals = arena_alloc(arena, comms, sizeof(*comm_totals));
	struct process_total *processes =
		arena_alloc(arena, parts->count - comms, sizeof(*processes));

	if (!sorted || !comm_totals || !processes)
		return -ENOMEM;
	HASHMAP_FOREACH(part, parts)
		sorted[count++] = part;
	qsort(sorted, count, sizeof(*sorted), compare_parts);
	for (size_t i = 0; i < count; i++) {
		struct row *row = &query->profile->rows[sorted[i]->row];

		if (comms) {
			comm_totals[i] = sorted[i]->comm_total;
			row->comm_totals = &comm_totals[i - row->comm_total_count++];
		} else {
			processes[i] = sorted[i]->process;
			row->processes = &processes[i - row->process_count++];
		}
	}
	return 0;
}

static int compare_objects(const void *left, const void *right)
{
	const struct object *a = left, *b = right;

	if (a->time != b->time)
		return COMPARE(a->time, b->time);
	return a->space != b->space ? COMPARE(a->space, b->space) : COMPARE(a->address, b->address);
}

static int count_objects(struct query *query, const struct node *node, struct tally tally)
{
	return node->marks & NODE_IGNORED ? count_ignored(query, tally) :
					    count_node(query, node, tally);
}

static int count_nodes(struct query *query)
{
	struct live_set *live = &query->matcher->live;
	struct profile *profile = query->profile;
	const struct folded_objects *folded;

	HASHMAP_FOREACH(folded, &query->matcher->remains.sums) {
		if (count_objects(query, folded->example, folded->tally))
			return -ENOMEM;
	}
	live_flush(live);
	for (struct node *node = live_seek(live, 0, 0); node; node = live_next(node)) {
		if (profile->time - node->time < query->request->min_age)
			continue;
		if (count_objects(query, node, node_tally(query->matcher, node)))
			return -ENOMEM;
	}
	ARRAY_SORT(profile->objects, profile->object_count, compare_objects);
	if (assign_parts(query, &query->comm_totals))
		return -ENOMEM;
	return assign_parts(query, &query->processes);
}

/* Adds the parts of a stack's totals that are in `states`, a set of bits. */
static int count_entry(struct query *query, uint32_t stack, const struct state_totals *held,
		       unsigned int states)
{
	for (enum object_state state = 0; state < OBJECT_STATES; state++) {
		struct row *row;

		if (!(states & 1U << state) || tally_empty(held->parts[state]))
			continue;
		row = find_row(query, stack, stack_uncertainty(query->matcher, stack, state));
		if (!row)
			return -ENOMEM;
		tally_add(&row->live, held->parts[state]);
		if (state >= OBJECT_LEFT)
			count_ended(query, row, held->parts[state]);
	}
	return 0;
}

/* Puts what a stack has ever allocated on the first of its rows. */
static int count_allocated(struct query *query, uint32_t stack, struct tally allocated)
{
	unsigned int kind = 0;
	struct row *row;

	while (kind < ROW_KINDS && !hashmap_get(&query->rows, (uint64_t)stack * ROW_KINDS + kind))
		kind++;
	if (kind == ROW_KINDS && (!query->request->dead_stacks || tally_empty(allocated)))
		return 0;
	row = find_row(query, stack, kind == ROW_KINDS ? UNCERTAINTY_NONE : kind);
	if (!row)
		return -ENOMEM;
	row->churn.allocated = allocated;
	return 0;
}

/* Lifetimes are not remembered, so a past moment has none. */
static int add_churn_row(struct query *query, uint32_t stack, const struct state_totals *held,
			 bool past)
{
	const struct origin *origin = &query->profile->origin;
	struct row *row;

	if (tally_empty(held->allocated))
		return 0;
	row = find_row(query, stack, CHURN_ROW);
	if (!row)
		return -ENOMEM;
	row->churn.allocated = held->allocated;
	if (origin->measures & measure_bit(MEASURE_TEMPORARY))
		row->churn.temporary = held->temporary;
	if (!past && origin->traits & ORIGIN_TIMES)
		row->churn.lifetime =
			lifetimes_usual(query->matcher->totals.entries[stack].lifetimes,
					(uint64_t)held->allocated.objects);
	return 0;
}

static int count_entries(struct query *query, bool past, unsigned int states)
{
	const struct stack_totals *totals = &query->matcher->totals;

	for (uint32_t stack = 0; stack < totals->capacity; stack++) {
		const struct state_totals *held;

		if (!stack_totals_has_entry(totals, stack))
			continue;
		held = past ? stack_totals_recall(totals, stack) : &totals->entries[stack].now;
		if (count_entry(query, stack, held, states))
			return -ENOMEM;
		if (query->profile->origin.measures ?
			    add_churn_row(query, stack, held, past) :
			    count_allocated(query, stack, held->allocated))
			return -ENOMEM;
	}
	return 0;
}

static bool yields_to_growth(enum uncertainty uncertainty)
{
	return uncertainty == UNCERTAINTY_UNSEEN || uncertainty == UNCERTAINTY_DEFERRED;
}

static void weigh_unseen_frees(struct query *query)
{
	struct profile *profile = query->profile;
	struct hashmap promoted = { 0 };

	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		const struct site *site = query->matcher->totals.entries[row->stack->id].site;

		if (!yields_to_growth(row->uncertainty))
			continue;
		if (row->uncertainty == UNCERTAINTY_UNSEEN) {
			row->evidence.site_allocations = site->allocations;
			row->evidence.site_unseen = site->unseen;
		}
		if (row->verdicts & VERDICT_GROWING && row->evidence.span >= LONGER_THAN_A_BATCH &&
		    (uint64_t)row->live.objects / SURVIVORS_PER_UNSEEN >= site->unseen &&
		    !hashmap_put(&promoted, row->stack->id, row))
			row->uncertainty = UNCERTAINTY_NONE;
	}
	for (size_t i = 0; promoted.count && i < profile->object_count; i++) {
		struct object *object = &profile->objects[i];

		if (yields_to_growth(object->uncertainty) &&
		    hashmap_get(&promoted, object->stack->id))
			object->uncertainty = UNCERTAINTY_NONE;
	}
	hashmap_clear(&promoted, NULL);
}

static int count_present(struct query *query)
{
	const struct profile_request *request = query->request;
	struct matcher *matcher = query->matcher;
	bool walk = request->comm_totals || request->processes || request->objects ||
		    request->min_age || matcher->scanned;
	unsigned int folded = 1U << OBJECT_EVICTED | 1U << OBJECT_LEFT_FOLDED;

	query->profile->counts = matcher->counts;
	query->profile->rss = matcher->highest_rss;
	if ((walk && count_nodes(query)) || count_entries(query, false, walk ? folded : ~0U))
		return -ENOMEM;
	return matcher->growth ? growth_judge(matcher->growth, query->profile) : 0;
}

/* Holds the stacks' verdicts against the memory as a whole, which the annotations describe. */
static int judge_net_growth(struct matcher *matcher, struct profile *profile)
{
	int err = untraced_judge(&matcher->untraced, matcher->growth, profile);

	if (!err)
		err = turnover_judge(matcher->turnover, matcher->growth, profile);
	if (!err)
		err = handover_judge(matcher->growth, profile);
	if (!err)
		err = slab_turnover_judge(matcher->growth, profile, found_caches_name, matcher);
	return err;
}

/* The rows of a past moment get no verdict, since neither histories nor scans look back. */
static int count_past(struct query *query)
{
	const struct matcher *matcher = query->matcher;
	struct profile *profile = query->profile;
	unsigned int running = (1U << OBJECT_LEFT) - 1;
	const void *reason;

	profile->time = matcher->remembered.time;
	profile->rss = matcher->remembered.rss;
	profile->counts = matcher->remembered.counts;
	/* What was lost afterwards may have hidden a higher peak. */
	if (profile->moment != MOMENT_TIME &&
	    matcher->counts.lost_allocations > profile->counts.lost_allocations)
		profile_add_missing(profile, MISSING_PEAK, NULL);
	if (count_entries(query, true, profile->moment == MOMENT_TIME ? ~0U : running))
		return -ENOMEM;
	/*
	 * Totals do not tell processes apart, so one whose frees bypass us makes all rows
	 * uncertain.
	 */
	HASHMAP_FOREACH(reason, &matcher->uncertain_spaces) {
		for (size_t i = 0;
		     (uintptr_t)reason == UNCERTAINTY_BYPASSED && i < profile->row_count; i++)
			profile->rows[i].uncertainty = UNCERTAINTY_BYPASSED;
	}
	return 0;
}

static struct profile *run_query(struct matcher *matcher, const struct profile_request *request,
				 uint64_t now, enum moment moment)
{
	struct profile *profile = profile_new(&matcher->options.origin);
	bool past = moment != MOMENT_END && matcher->remembered.reached;
	struct query query = { matcher, request, profile };
	int err;

	if (!profile)
		return NULL;
	if (request->churn && matcher->options.counts_churn)
		profile->origin.measures = origin_measures(&profile->origin);
	profile->moment = moment;
	profile->min_age = request->min_age;
	profile->time = MAX(now, matcher->newest);
	err = past ? count_past(&query) : count_present(&query);
	hashmap_clear(&query.rows, NULL);
	hashmap_clear(&query.comm_totals, free);
	hashmap_clear(&query.processes, free);
	if (!err)
		err = annotations_apply(&matcher->annotations, request, profile);
	if (!err && !past && matcher->growth)
		err = judge_net_growth(matcher, profile);
	if (!err && profile->row_count)
		weigh_unseen_frees(&query);
	if (err || found_caches_apply(matcher, profile)) {
		profile_free(profile);
		return NULL;
	}
	if (matcher->repeated && profile->origin.traits & ORIGIN_OWN_EVENTS)
		profile_add_missing(profile, MISSING_FREE_EVENT, NULL);
	return profile;
}

struct profile *matcher_profile(struct matcher *matcher, const struct profile_request *request,
				uint64_t now)
{
	return run_query(matcher, request, now, MOMENT_END);
}

struct profile *matcher_profile_at(struct matcher *matcher, const struct profile_request *request,
				   uint64_t now)
{
	const struct matcher_options *options = &matcher->options;

	if (options->moment == MOMENT_TIME)
		now = MIN(now, options->origin.started + options->moment_time);
	return run_query(matcher, request, now, options->moment);
}
