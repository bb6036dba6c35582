/*
 * Reads the matcher without changing what it knows: statistics, walks and profiles.
 *
 * A profile comes straight from the running totals, unless it needs something that only the
 * objects can tell: their ages, their threads, or what a scan made of them.
 */
#include <errno.h>
#include <stdlib.h>

#include "growth/growth.h"
#include "growth/handover.h"
#include "growth/slab_turnover.h"
#include "matcher_internal.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

/* Steady growth outranks unseen frees when the survivors outnumber them by this much, ... */
#define SURVIVORS_PER_UNSEEN 10
/* ... and it has lasted longer than the five seconds for which kfree_rcu() may hold a batch. */
#define LONGER_THAN_A_BATCH (6 * SECOND)

/* A stack has a row for each reason for uncertainty, and these. */
enum {
	UNREACHABLE_ROW = UNCERTAINTIES,
	RUNTIME_ROW,
	ROW_KINDS
};

struct query {
	struct matcher *matcher;
	const struct profile_request *request;
	struct profile *profile;
	struct hashmap rows; /* the index of a row, plus one, by stack and kind */
	struct hashmap comm_totals; /* struct row_comm, by row and comm */
	struct hashmap processes; /* struct row_process, by row and process */
};

struct row_comm {
	size_t row;
	struct comm_total comm_total;
};

struct row_process {
	size_t row;
	struct process_total total;
};

struct live_stats matcher_stats(struct matcher *matcher)
{
	struct live_stats stats;

	early_collect(&matcher->early, matcher->newest);
	stats = (struct live_stats){
		.counts = matcher->counts,
		.heap_gain = older_blocks_heap_gain(matcher),
		.object_memory = matcher->live.payloads ?
					 matcher->live.memory :
					 matcher->counts.live * matcher->live.node_size,
		.early_frees = matcher->early.count,
		.early_free_memory = matcher->early.count * sizeof(struct early_free),
	};
	for (enum space_kind space = 0; space < SPACE_KINDS; space++) {
		stats.live[space] = matcher->totals.running[space];
		stats.ended[space] = matcher->totals.left[space];
		tally_add(&stats.live[space], matcher->totals.left[space]);
	}
	return stats;
}

static struct live_stats view_stats(const struct live_view *view)
{
	return matcher_stats(view->objects);
}

static int visit_sites(const struct live_view *view, site_visitor *visit, void *context)
{
	struct matcher *matcher = view->objects;
	struct site *site;
	int result = 0;

	matcher->sites_visited = matcher->newest;
	HASHMAP_FOREACH(site, &matcher->totals.sites) {
		struct site_stats stats = { site->frame, site->allocations, site->live,
					    site->live - site->newcomers };

		site->newcomers = 0;
		if (site->frame && !result)
			result = visit(context, &stats);
	}
	return result;
}

static enum uncertainty uncertainty_of(const struct matcher *matcher, uint32_t stack,
				       enum object_state state)
{
	const struct stack_entry *entry = &matcher->totals.entries[stack];
	const struct site *site = entry->site;

	if (state == OBJECT_EVICTED)
		return UNCERTAINTY_EVICTED;
	if (state == OBJECT_LOSSY || state == OBJECT_LEFT_LOSSY)
		return UNCERTAINTY_LOSS;
	if (site->truncated)
		return UNCERTAINTY_UNTRACEABLE;
	/* A free that we saw proves nothing: many sites free at once on errors, and else by RCU. */
	if (site->unseen || entry->blind || (entry->cache && entry->cache->has_unseen_frees))
		return UNCERTAINTY_UNSEEN;
	return entry->last_death > matcher->deferred_since ? UNCERTAINTY_DEFERRED :
							     UNCERTAINTY_NONE;
}

static enum uncertainty node_uncertainty(const struct matcher *matcher, const struct node *node)
{
	uintptr_t of_space = (uintptr_t)hashmap_get(&matcher->uncertain_spaces, node->space);

	/* What nothing points to will not be freed, however long we watch. */
	if (of_space == UNCERTAINTY_BYPASSED ||
	    (of_space && !(node->marks & (NODE_UNREACHABLE | NODE_RUNTIME))))
		return (enum uncertainty)of_space;
	if (node->marks & NODE_CONFIRMED)
		return UNCERTAINTY_NONE;
	return uncertainty_of(matcher, node->stack, node_state(matcher, node));
}

static struct object object_of(const struct matcher *matcher, const struct node *node)
{
	const struct payload *payload = matcher->live.payloads ? node->payload[0] : NULL;

	return (struct object){
		.stack = stack_table_find(matcher->options.stacks, node->stack),
		.comm = stack_table_find_comm(matcher->options.stacks, node->comm),
		.time = node->time,
		.address = node->address,
		.size = node->size,
		.space = node->space,
		.pid = node->pid,
		.tid = node->tid,
		.uncertainty = node_uncertainty(matcher, node),
		.payload = payload ? payload->bytes : NULL,
		.payload_size = payload ? payload->size : 0,
		.size_class = node->size_class,
		.ignored = (node->marks & NODE_IGNORED) != 0,
	};
}

static int visit_space(const struct live_view *view, uint32_t space, object_visitor *visit,
		       void *context)
{
	struct matcher *matcher = view->objects;
	int result = 0;

	live_settle(&matcher->live);
	for (struct node *node = live_seek(&matcher->live, space, 0);
	     node && node->space == space && !result; node = live_next(node)) {
		struct object object = object_of(matcher, node);

		result = visit(context, &object);
	}
	return result;
}

static bool find_object(const struct live_view *view, uint32_t space, uint64_t address,
			struct object *object)
{
	struct matcher *matcher = view->objects;
	const struct node *node;

	if (!matcher->settled)
		live_settle(&matcher->live);
	matcher->settled = true;
	node = live_seek_range(&matcher->live, space, address);
	if (!node || node->space != space || node->address > address)
		return false;
	*object = object_of(matcher, node);
	return true;
}

static bool prefetch_object(const struct live_view *view, uint32_t space, uint64_t address)
{
	struct matcher *matcher = view->objects;

	return live_prefetch(&matcher->live, space, address);
}

static bool prepare_walk(const struct live_view *view, size_t *progress)
{
	struct matcher *matcher = view->objects;

	return live_settle_some(&matcher->live, progress);
}

struct live_view matcher_view(struct matcher *matcher)
{
	return (struct live_view){
		.stats = view_stats,
		.visit_sites = visit_sites,
		.visit_space = visit_space,
		.find = find_object,
		.prefetch = prefetch_object,
		.prepare_walk = prepare_walk,
		.objects = matcher,
	};
}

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
	else
		row->uncertainty = kind;
	return row;
}

static int count_comm_total(struct query *query, const struct row *row, const struct comm *comm,
			    struct tally tally)
{
	size_t index = (size_t)(row - query->profile->rows);
	uint64_t key = (uint64_t)index << 32 | comm->id;
	struct row_comm *tagged = hashmap_get(&query->comm_totals, key);

	if (!tagged) {
		tagged = arena_alloc(query->profile->arena, 1, sizeof(*tagged));
		if (!tagged || hashmap_put(&query->comm_totals, key, tagged))
			return -ENOMEM;
		*tagged = (struct row_comm){ index, { .comm = comm->name } };
	}
	tally_add(&tagged->comm_total.live, tally);
	return 0;
}

static int count_process(struct query *query, const struct row *row, const struct node *node,
			 struct tally tally)
{
	size_t index = (size_t)(row - query->profile->rows);
	uint64_t process = process_key(node->space, node->pid), key = hash_mix(index, process);
	struct row_process *tagged = hashmap_get(&query->processes, key);

	if (!tagged) {
		tagged = arena_alloc(query->profile->arena, 1, sizeof(*tagged));
		if (!tagged || hashmap_put(&query->processes, key, tagged))
			return -ENOMEM;
		*tagged = (struct row_process){
			index,
			{ node->pid, hashmap_get(&query->matcher->annotations.arguments, process),
			  (node->marks & NODE_LEFT) != 0 }
		};
	}
	tally_add(&tagged->total.live, tally);
	return 0;
}

static void count_ended(const struct query *query, struct row *row, struct tally tally)
{
	tally_add(&row->ended, tally);
	row->ended_processes = query->matcher->totals.entries[row->stack->id].ended_processes;
}

static int list_object(struct profile *profile, struct object object)
{
	struct object *last;

	if (object.payload) {
		object.payload = arena_copy(profile->arena, object.payload, object.payload_size);
		if (!object.payload)
			return -ENOMEM;
	}
	last = ARRAY_APPEND(profile->objects, profile->object_count, profile->object_capacity);
	if (!last)
		return -ENOMEM;
	*last = object;
	return 0;
}

static enum runtime_state runtime_state_of(const struct matcher *matcher, const struct node *node)
{
	return (enum runtime_state)(uintptr_t)hashmap_get(&matcher->runtime_states, node->space);
}

static int count_node(struct query *query, const struct node *node)
{
	struct object object = object_of(query->matcher, node);
	struct tally tally = node_tally(query->matcher, node);
	bool lost = node->marks & NODE_UNREACHABLE && object.uncertainty == UNCERTAINTY_NONE;
	struct row *row = find_row(query, node->stack,
				   lost			      ? UNREACHABLE_ROW :
				   node->marks & NODE_RUNTIME ? RUNTIME_ROW :
								object.uncertainty);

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

/* The program's own word counts as a built-in suppression. */
static int count_ignored(struct query *query, const struct node *node)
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
	tally_add(&profile->suppressed->matched, node_tally(query->matcher, node));
	return 0;
}

static int compare_comm_totals(const void *left, const void *right)
{
	const struct row_comm *a = left, *b = right;

	return a->row != b->row ? COMPARE(a->row, b->row) :
				  comm_total_compare(&a->comm_total, &b->comm_total);
}

static int assign_comm_totals(struct query *query)
{
	size_t count = query->comm_totals.count, i = 0;
	struct row_comm *all = arena_alloc(query->profile->arena, count, sizeof(*all)), *one;
	struct comm_total *comm_totals =
		arena_alloc(query->profile->arena, count, sizeof(*comm_totals));

	if (!all || !comm_totals)
		return -ENOMEM;
	HASHMAP_FOREACH(one, &query->comm_totals)
		all[i++] = *one;
	qsort(all, count, sizeof(*all), compare_comm_totals);
	for (i = 0; i < count; i++) {
		struct row *row = &query->profile->rows[all[i].row];

		comm_totals[i] = all[i].comm_total;
		if (!row->comm_total_count++)
			row->comm_totals = &comm_totals[i];
	}
	return 0;
}

static int compare_processes(const void *left, const void *right)
{
	const struct row_process *a = left, *b = right;

	return COMPARE(a->row, b->row) ?: process_total_compare(&a->total, &b->total);
}

static int assign_processes(struct query *query)
{
	size_t count = query->processes.count, i = 0;
	struct row_process *all = arena_alloc(query->profile->arena, count, sizeof(*all)), *one;
	struct process_total *totals = arena_alloc(query->profile->arena, count, sizeof(*totals));

	if (!all || !totals)
		return -ENOMEM;
	HASHMAP_FOREACH(one, &query->processes)
		all[i++] = *one;
	qsort(all, count, sizeof(*all), compare_processes);
	for (i = 0; i < count; i++) {
		struct row *row = &query->profile->rows[all[i].row];

		totals[i] = all[i].total;
		if (!row->process_count++)
			row->processes = &totals[i];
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

static int count_nodes(struct query *query)
{
	struct live_set *live = &query->matcher->live;
	struct profile *profile = query->profile;

	live_settle(live);
	for (struct node *node = live_seek(live, 0, 0); node; node = live_next(node)) {
		if (profile->time - node->time < query->request->min_age)
			continue;
		if (node->marks & NODE_IGNORED ? count_ignored(query, node) :
						 count_node(query, node))
			return -ENOMEM;
	}
	if (profile->object_count)
		qsort(profile->objects, profile->object_count, sizeof(*profile->objects),
		      compare_objects);
	return assign_comm_totals(query) ?: assign_processes(query);
}

/* Adds the parts of a stack's totals that are in `states`, a set of bits. */
static int count_entry(struct query *query, uint32_t stack, const struct state_totals *held,
		       unsigned int states)
{
	for (enum object_state state = 0; state < OBJECT_STATES; state++) {
		struct row *row;

		if (!(states & 1U << state) || tally_empty(held->parts[state]))
			continue;
		row = find_row(query, stack, uncertainty_of(query->matcher, stack, state));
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
	row->allocated = allocated;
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
		if (count_entry(query, stack, held, states) ||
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

/* Its rows get no verdict, since neither histories nor scans look back. */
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
	/* Totals do not tell which process they are of. */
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
	profile->moment = moment;
	profile->min_age = request->min_age;
	profile->time = MAX(now, matcher->newest);
	err = past ? count_past(&query) : count_present(&query);
	hashmap_clear(&query.rows, NULL);
	hashmap_clear(&query.comm_totals, NULL);
	hashmap_clear(&query.processes, NULL);
	err = err ?: annotations_apply(&matcher->annotations, request, profile);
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
