/*
 * Reads the matcher without changing what it knows: statistics, walks and profiles.
 *
 * A profile comes straight from the running totals, unless it needs something that only the
 * objects can tell: their ages, their threads, or what a scan made of them.
 */
#include <errno.h>
#include <stdlib.h>

#include "growth.h"
#include "matcher_internal.h"
#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"

/* Steady growth outranks unseen frees when the survivors outnumber them by this much, ... */
#define SURVIVORS_PER_UNSEEN 10
/* ... and it has lasted longer than the five seconds for which kfree_rcu() may hold a batch. */
#define LONGER_THAN_A_BATCH (6 * SECOND)

/* A stack has a row for each doubt, and one more for its unreachable objects. */
#define UNREACHABLE_ROW DOUBTS

struct census {
	struct matcher *matcher;
	const struct profile_request *request;
	struct profile *profile;
	struct table rows; /* the index of a row, plus one, by stack and kind */
	struct table shares; /* struct tagged_share, by row and comm */
};

struct tagged_share {
	size_t row;
	struct share share;
};

void matcher_stats(struct matcher *matcher, struct matcher_stats *stats)
{
	early_collect(&matcher->early, matcher->newest);
	*stats = (struct matcher_stats){
		.counts = matcher->counts,
		.object_memory = matcher->live.payloads ?
					 matcher->live.memory :
					 matcher->counts.live * matcher->live.node_size,
		.early_frees = matcher->early.count,
		.early_free_memory = matcher->early.count * sizeof(struct early_free),
	};
	for (enum space_kind space = 0; space < SPACE_KINDS; space++) {
		stats->live[space] = matcher->ledger.running[space];
		tally_add(&stats->live[space], matcher->ledger.left[space]);
	}
}

int matcher_visit_sites(struct matcher *matcher,
			int (*visit)(void *context, const struct site_stats *site), void *context)
{
	struct site *site;
	int result = 0;

	matcher->sites_visited = matcher->newest;
	TABLE_FOREACH(site, &matcher->ledger.sites) {
		struct site_stats stats = { site->frame, site->allocations, site->live,
					    site->live - site->newcomers };

		site->newcomers = 0;
		if (site->frame && !result)
			result = visit(context, &stats);
	}
	return result;
}

static enum doubt doubt_of(const struct site *site, enum standing standing)
{
	if (standing == STANDING_EVICTED)
		return DOUBT_EVICTED;
	if (standing == STANDING_LOSSY || standing == STANDING_LEFT_LOSSY)
		return DOUBT_LOSS;
	if (site->truncated)
		return DOUBT_UNTRACEABLE;
	/* What is known of a site may not hold on this kernel, as one free is enough to show. */
	if (site->unseen || (site->blind && site->live == site->allocations))
		return DOUBT_UNSEEN;
	return DOUBT_NONE;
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
		.doubt = doubt_of(matcher->ledger.accounts[node->stack].site,
				  node_standing(matcher, node)),
		.payload = payload ? payload->bytes : NULL,
		.payload_size = payload ? payload->size : 0,
	};
}

int matcher_visit_space(struct matcher *matcher, uint32_t space,
			int (*visit)(void *context, const struct object *object), void *context)
{
	int result = 0;

	live_settle(&matcher->live);
	for (struct node *node = live_seek(&matcher->live, space, 0);
	     node && node->space == space && !result; node = live_next(node)) {
		struct object object = object_of(matcher, node);

		result = visit(context, &object);
	}
	return result;
}

static struct row *find_row(struct census *census, uint32_t stack, unsigned int kind)
{
	struct profile *profile = census->profile;
	uint64_t key = (uint64_t)stack * (UNREACHABLE_ROW + 1) + kind;
	uintptr_t number = (uintptr_t)table_get(&census->rows, key);
	struct row *row;

	if (number)
		return &profile->rows[number - 1];
	row = profile_add_row(profile, stack_table_find(census->matcher->options.stacks, stack));
	if (!row || table_put(&census->rows, key, (void *)profile->row_count))
		return NULL;
	if (kind == UNREACHABLE_ROW)
		row->verdicts = VERDICT_UNREACHABLE;
	else
		row->doubt = kind;
	return row;
}

static int count_share(struct census *census, const struct row *row, const struct comm *comm,
		       struct tally tally)
{
	size_t index = (size_t)(row - census->profile->rows);
	uint64_t key = (uint64_t)index << 32 | comm->id;
	struct tagged_share *tagged = table_get(&census->shares, key);

	if (!tagged) {
		tagged = arena_alloc(census->profile->arena, 1, sizeof(*tagged));
		if (!tagged || table_put(&census->shares, key, tagged))
			return -ENOMEM;
		*tagged = (struct tagged_share){ index, { .comm = comm->name } };
	}
	tally_add(&tagged->share.live, tally);
	return 0;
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

static int count_node(struct census *census, const struct node *node)
{
	struct object object = object_of(census->matcher, node);
	struct tally tally = node_tally(census->matcher, node);
	bool lost = node->marks & NODE_UNREACHABLE && object.doubt == DOUBT_NONE;
	struct row *row = find_row(census, node->stack, lost ? UNREACHABLE_ROW : object.doubt);

	if (!row)
		return -ENOMEM;
	tally_add(&row->live, tally);
	if (lost && node->marks & NODE_INDIRECT)
		tally_add(&row->evidence.indirect, tally);
	if (census->request->shares && object.comm && count_share(census, row, object.comm, tally))
		return -ENOMEM;
	return census->request->objects ? list_object(census->profile, object) : 0;
}

static int compare_shares(const void *left, const void *right)
{
	const struct tagged_share *a = left, *b = right;

	return a->row != b->row ? COMPARE(a->row, b->row) : share_compare(&a->share, &b->share);
}

static int deal_shares(struct census *census)
{
	size_t count = census->shares.count, i = 0;
	struct tagged_share *all = arena_alloc(census->profile->arena, count, sizeof(*all)), *one;
	struct share *shares = arena_alloc(census->profile->arena, count, sizeof(*shares));

	if (!all || !shares)
		return -ENOMEM;
	TABLE_FOREACH(one, &census->shares)
		all[i++] = *one;
	qsort(all, count, sizeof(*all), compare_shares);
	for (i = 0; i < count; i++) {
		struct row *row = &census->profile->rows[all[i].row];

		shares[i] = all[i].share;
		if (!row->share_count++)
			row->shares = &shares[i];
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

static int count_nodes(struct census *census)
{
	struct live_set *live = &census->matcher->live;
	struct profile *profile = census->profile;

	live_settle(live);
	for (struct node *node = live_seek(live, 0, 0); node; node = live_next(node)) {
		if (profile->time - node->time >= census->request->min_age &&
		    count_node(census, node))
			return -ENOMEM;
	}
	if (profile->object_count)
		qsort(profile->objects, profile->object_count, sizeof(*profile->objects),
		      compare_objects);
	return deal_shares(census);
}

/* Adds the parts of an account that are in `standings`, a set of bits. */
static int count_account(struct census *census, uint32_t stack, const struct holdings *holdings,
			 unsigned int standings)
{
	const struct site *site = census->matcher->ledger.accounts[stack].site;

	for (enum standing standing = 0; standing < STANDINGS; standing++) {
		struct row *row;

		if (!(standings & 1U << standing) || tally_empty(holdings->parts[standing]))
			continue;
		row = find_row(census, stack, doubt_of(site, standing));
		if (!row)
			return -ENOMEM;
		tally_add(&row->live, holdings->parts[standing]);
	}
	return 0;
}

/* Puts what a stack has ever allocated on the first of its rows. */
static int count_allocated(struct census *census, uint32_t stack, struct tally allocated)
{
	unsigned int kind = 0;
	struct row *row;

	while (kind <= UNREACHABLE_ROW &&
	       !table_get(&census->rows, (uint64_t)stack * (UNREACHABLE_ROW + 1) + kind))
		kind++;
	if (kind > UNREACHABLE_ROW && (!census->request->dead_stacks || tally_empty(allocated)))
		return 0;
	row = find_row(census, stack, kind > UNREACHABLE_ROW ? DOUBT_NONE : kind);
	if (!row)
		return -ENOMEM;
	row->allocated = allocated;
	return 0;
}

static int count_accounts(struct census *census, bool past, unsigned int standings)
{
	const struct ledger *ledger = &census->matcher->ledger;

	for (uint32_t stack = 0; stack < ledger->capacity; stack++) {
		const struct holdings *holdings;

		if (!ledger_has_account(ledger, stack))
			continue;
		holdings = past ? ledger_recall(ledger, stack) : &ledger->accounts[stack].now;
		if (count_account(census, stack, holdings, standings) ||
		    count_allocated(census, stack, holdings->allocated))
			return -ENOMEM;
	}
	return 0;
}

static void weigh_unseen_frees(struct census *census)
{
	struct profile *profile = census->profile;
	struct table promoted = { 0 };

	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		const struct site *site = census->matcher->ledger.accounts[row->stack->id].site;

		if (row->doubt != DOUBT_UNSEEN)
			continue;
		row->evidence.site_allocations = site->allocations;
		row->evidence.site_unseen = site->unseen;
		if (row->verdicts & VERDICT_GROWING && row->evidence.span >= LONGER_THAN_A_BATCH &&
		    (uint64_t)row->live.objects / SURVIVORS_PER_UNSEEN >= site->unseen &&
		    !table_put(&promoted, row->stack->id, row))
			row->doubt = DOUBT_NONE;
	}
	for (size_t i = 0; promoted.count && i < profile->object_count; i++) {
		struct object *object = &profile->objects[i];

		if (object->doubt == DOUBT_UNSEEN && table_get(&promoted, object->stack->id))
			object->doubt = DOUBT_NONE;
	}
	table_clear(&promoted, NULL);
}

static int count_present(struct census *census)
{
	const struct profile_request *request = census->request;
	struct matcher *matcher = census->matcher;
	bool walk = request->shares || request->objects || request->min_age || matcher->scanned;
	unsigned int folded = 1U << STANDING_EVICTED | 1U << STANDING_LEFT_FOLDED;

	census->profile->counts = matcher->counts;
	census->profile->rss = matcher->highest_rss;
	if ((walk && count_nodes(census)) || count_accounts(census, false, walk ? folded : ~0U))
		return -ENOMEM;
	return matcher->growth ? growth_judge(matcher->growth, census->profile) : 0;
}

/* Its rows get no verdict, since neither histories nor scans look back. */
static int count_past(struct census *census)
{
	const struct matcher *matcher = census->matcher;
	struct profile *profile = census->profile;
	unsigned int running = (1U << STANDING_LEFT) - 1;

	profile->time = matcher->remembered.time;
	profile->rss = matcher->remembered.rss;
	profile->counts = matcher->remembered.counts;
	/* What was lost afterwards may have hidden a higher peak. */
	profile->incomplete = profile->moment != MOMENT_TIME &&
			      matcher->counts.lost_allocations > profile->counts.lost_allocations;
	return count_accounts(census, true, profile->moment == MOMENT_TIME ? ~0U : running);
}

static struct profile *take_census(struct matcher *matcher, const struct profile_request *request,
				   uint64_t now, enum moment moment)
{
	struct profile *profile = profile_new(&matcher->options.origin);
	struct census census = { matcher, request, profile };
	int err;

	if (!profile)
		return NULL;
	profile->moment = moment;
	profile->min_age = request->min_age;
	profile->time = MAX(now, matcher->newest);
	err = moment != MOMENT_END && matcher->remembered.reached ? count_past(&census) :
								    count_present(&census);
	table_clear(&census.rows, NULL);
	table_clear(&census.shares, NULL);
	if (err) {
		profile_free(profile);
		return NULL;
	}
	if (profile->row_count)
		weigh_unseen_frees(&census);
	return profile;
}

struct profile *matcher_profile(struct matcher *matcher, const struct profile_request *request,
				uint64_t now)
{
	return take_census(matcher, request, now, MOMENT_END);
}

struct profile *matcher_profile_at(struct matcher *matcher, const struct profile_request *request,
				   uint64_t now)
{
	const struct matcher_options *options = &matcher->options;

	if (options->moment == MOMENT_TIME)
		now = MIN(now, options->origin.started + options->moment_time);
	return take_census(matcher, request, now, options->moment);
}
