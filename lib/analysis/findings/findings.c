// SPDX-License-Identifier: GPL-2.0
/* Makes one finding for each row, sorts them by what unites them, and merges equal ones. */
#include "findings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/caches.h"
#include "user_calls.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hashmap.h"
#include "util/str.h"
#include "util/units.h"

#define KERNEL_SPACES \
	(1U << SPACE_SLAB | 1U << SPACE_PAGES | 1U << SPACE_PERCPU | 1U << SPACE_VMALLOC)

/* Of the hundreds of stacks in a whole kernel, some always rise by this little for this long. */
#define CHANCE_BYTES (4 * (int64_t)KIB)
#define CHANCE_SPAN (10 * SECOND)

static bool may_grow_by_chance(const struct profile *profile, const struct row *row)
{
	return profile->origin.spaces & KERNEL_SPACES && profile->origin.traits & ORIGIN_SIZES &&
	       str_equal(profile->origin.target, WHOLE_SYSTEM) && !profile->only_count &&
	       row->live.bytes < CHANCE_BYTES && row->evidence.span < CHANCE_SPAN;
}

/* Growth that is no sign of a leak is shown as merely live, unless it has failed a gate. */
static enum verdict shown_verdict(const struct profile *profile, const struct row *row,
				  bool is_blamed)
{
	if (!(profile->origin.traits & ORIGIN_VERDICTS))
		return VERDICT_RETAINED;
	if (row_verdict(row) != VERDICT_GROWING || profile->difference || is_blamed)
		return row_verdict(row);
	return row_is_reclaimable(row) || may_grow_by_chance(profile, row) ? VERDICT_RETAINED :
									     VERDICT_GROWING;
}

/* A gate that has passed has said that weaker verdicts than its own are of no interest. */
static bool is_suspect(const struct profile *profile, const struct judgement *gate,
		       const struct row *row)
{
	enum verdict verdict = shown_verdict(profile, row, false);

	if (gate && gate->outcome == GATE_PASSED && verdict < gate->rule.verdict &&
	    profile->origin.spaces & KERNEL_SPACES)
		return false;
	return verdict != VERDICT_RETAINED;
}

bool findings_include(enum finding_kind kind, const struct profile *profile,
		      const struct judgement *gate, const struct row *row)
{
	if (kind == FINDINGS_BLAMED)
		return judgement_blames(gate, row);
	if (row->uncertainty || tally_empty(row->live))
		return false;
	/* Less churn is what one hopes to see after a change, so that is shown too. */
	if (profile->difference && !profile->measure)
		return profile_weight(profile, row->live) > 0;
	if (profile->difference)
		return profile_weight(profile, row->live) != 0;
	return kind == FINDINGS_LIVE || is_suspect(profile, gate, row);
}

static enum finding_kind choose_kind(const struct profile *profile, const struct judgement *gate)
{
	if (gate && gate->outcome == GATE_FAILED)
		return FINDINGS_BLAMED;
	for (size_t i = 0; i < profile->row_count; i++) {
		if (findings_include(FINDINGS_SUSPECT, profile, gate, &profile->rows[i]))
			return FINDINGS_SUSPECT;
	}
	return profile->difference ? FINDINGS_SUSPECT : FINDINGS_LIVE;
}

/* Returns the root that holds most of a reachable row, or NULL. */
static const char *root_of(const struct row *row)
{
	const struct holder *holder = &row->holder;
	struct tally live = row->live;

	tally_add(&live, row->before);
	if (row->stack->space != SPACE_HEAP || row->verdicts & VERDICT_UNREACHABLE ||
	    (holder->held.bytes && holder->held.bytes <= live.bytes / 2))
		return NULL;
	return holder->root;
}

/*
 * A variable is named together with its file. Any other root, such as a thread's stack, is a place
 * with many variables, which only the blocks that they point to can tell apart.
 */
static bool is_variable(const char *root)
{
	return strstr(root, " (") && !str_starts_with(root, UNNAMED_GLOBALS_HOLDER);
}

/* Fills in what tells the finding's container from the others of its root. */
static void find_container(struct finding *finding, const struct owner_rules *rules)
{
	const struct holder *holder = &finding->row->holder;
	struct user_calls walk;

	finding->root = root_of(finding->row);
	if (!finding->root || is_variable(finding->root))
		return;
	finding->container = finding->owner;
	if (holder->step_count && holder->steps[0].stack &&
	    user_calls_start(&walk, holder->steps[0].stack, rules))
		finding->container = walk.current.call;
}

static bool is_all_indirect(const struct row *row)
{
	return row->evidence.indirect.objects == row->live.objects;
}

/* A cycle is another bug than a lost pointer, even if one constructor has made both. */
static bool is_cycle(const struct finding *finding)
{
	return finding->verdict == VERDICT_UNREACHABLE && is_all_indirect(finding->row) &&
	       finding->row->holder.step_count;
}

static int compare_kinds(const struct finding *a, const struct finding *b)
{
	int order = COMPARE(a->row->stack->space, b->row->stack->space);

	if (!order)
		order = COMPARE(a->verdict, b->verdict);
	if (!order)
		order = COMPARE(is_cycle(a), is_cycle(b));
	return order ? order : name_compare(a->row->stack->cache, b->row->stack->cache);
}

static int compare_keys(const struct finding *a, const struct finding *b)
{
	int order = compare_kinds(a, b);

	if (!order)
		order = COMPARE(a->root != NULL, b->root != NULL);
	if (order || !a->root)
		return order ? order : call_compare_lines(&a->owner, &b->owner);
	order = strcmp(a->root, b->root);
	return order ? order : call_compare_lines(&a->container, &b->container);
}

/* The block nearest to the root was allocated by the line that fills the container. */
static int by_key(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	int order = compare_keys(a, b);

	if (!order && a->root)
		order = COMPARE(a->row->holder.step_count, b->row->holder.step_count);
	return order ? order : COMPARE(a->row, b->row);
}

/* What ended processes left takes no memory. */
static int64_t running_weight(const struct profile *profile, const struct finding *finding)
{
	struct tally running = finding->live;

	tally_subtract(&running, finding->ended);
	return profile_weight(profile, running);
}

/* This happens only where no scan has told the heads of lost structures.
 */
static bool may_be_part(const struct finding *finding)
{
	return finding_is_indirect(finding) && !is_cycle(finding);
}

static int by_rank(const void *left, const void *right, void *context)
{
	const struct profile *profile = context;
	const struct finding *a = left, *b = right;
	int order = COMPARE(row_is_reclaimable(a->row), row_is_reclaimable(b->row));

	if (!order && !profile->difference)
		order = COMPARE(b->verdict, a->verdict);
	/* Where a lost structure starts is the line to change, and its parts follow from that. */
	if (!order)
		order = COMPARE(may_be_part(a), may_be_part(b));
	if (!order && a->verdict == VERDICT_RETAINED && !profile->difference)
		order = COMPARE(running_weight(profile, b), running_weight(profile, a));
	if (!order)
		order = COMPARE(b->weight, a->weight);
	return order ? order : COMPARE(a->row, b->row);
}

static void absorb(struct finding *sum, const struct finding *part)
{
	tally_add(&sum->live, part->live);
	tally_add(&sum->per_hour, part->per_hour);
	tally_add(&sum->indirect, part->indirect);
	tally_add(&sum->ended, part->ended);
	sum->ended_processes = MAX(sum->ended_processes, part->ended_processes);
	sum->weight = (int64_t)((uint64_t)sum->weight + (uint64_t)part->weight);
	sum->stacks += part->stacks;
	sum->last_row->next = part->rows;
	sum->last_row = part->last_row;
}

static void merge_equal(struct findings *findings)
{
	size_t kept = 0;

	for (size_t i = 0; i < findings->count;) {
		struct finding sum = findings->items[i];

		while (++i < findings->count && !compare_keys(&sum, &findings->items[i]))
			absorb(&sum, &findings->items[i]);
		findings->items[kept++] = sum;
	}
	findings->count = kept;
}

static struct finding finding_of(enum finding_kind kind, const struct profile *profile,
				 struct finding_row *part, const struct owner_rules *rules)
{
	const struct row *row = part->row;
	struct finding finding = {
		.row = part->head,
		.verdict = shown_verdict(profile, row, kind == FINDINGS_BLAMED),
		.live = row->live,
		.indirect = row->evidence.indirect,
		.ended = row->ended,
		.ended_processes = row->ended_processes,
		.stacks = 1,
		.weight = profile_net_weight(profile, row),
		.rows = part,
		.last_row = part,
	};
	struct user_calls walk;

	if (user_calls_start(&walk, part->head->stack, rules))
		finding.owner = walk.current.call;
	if (row->verdicts & VERDICT_GROWING)
		finding.per_hour = row->evidence.per_hour;
	find_container(&finding, rules);
	return finding;
}

static bool is_lost(const struct findings *findings, const struct profile *profile,
		    const struct judgement *gate, const struct row *row)
{
	return row->verdicts & VERDICT_UNREACHABLE &&
	       findings_include(findings->kind, profile, gate, row);
}

/* Gives each row of a lost structure's parts the row that heads it, if that is shown too. */
static int find_heads(struct findings *findings, const struct profile *profile,
		      const struct judgement *gate)
{
	struct hashmap lost = { 0 };
	int err = 0;

	for (size_t i = 0; !err && i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (is_lost(findings, profile, gate, row))
			err = hashmap_put(&lost, row->stack->id, (void *)row);
	}
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i], *head = NULL;
		const struct holder *holder = &row->holder;

		if (row->verdicts & VERDICT_UNREACHABLE && is_all_indirect(row) &&
		    holder->step_count && holder->steps[0].stack)
			head = hashmap_get(&lost, holder->steps[0].stack->id);
		findings->rows[i] = (struct finding_row){ row, head ? head : row };
		/* A cycle has no real head, and any of its lines may be the one to change. */
		findings->rows[i].shown = head && !is_all_indirect(head) ? head->stack : row->stack;
	}
	hashmap_clear(&lost, NULL);
	return err;
}

int findings_make(struct findings *findings, const struct profile *profile,
		  const struct judgement *gate, const struct owner_rules *rules)
{
	*findings = (struct findings){ choose_kind(profile, gate) };
	findings->rows = calloc(profile->row_count + 1, sizeof(*findings->rows));
	if (!findings->rows || find_heads(findings, profile, gate))
		return -ENOMEM;
	for (size_t i = 0; i < profile->row_count; i++) {
		if (findings_include(findings->kind, profile, gate, &profile->rows[i]) &&
		    ARRAY_PUSH(findings->items, findings->count, findings->capacity,
			       finding_of(findings->kind, profile, &findings->rows[i], rules)))
			return -ENOMEM;
	}
	if (!findings->count)
		return 0;
	qsort(findings->items, findings->count, sizeof(*findings->items), by_key);
	merge_equal(findings);
	qsort_r(findings->items, findings->count, sizeof(*findings->items), by_rank,
		(void *)profile);
	return 0;
}

void findings_release(struct findings *findings)
{
	free(findings->items);
	free(findings->rows);
	*findings = (struct findings){ 0 };
}
