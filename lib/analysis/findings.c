/* Makes one finding for each row, sorts them by their owners' lines, and merges equal ones. */
#include "findings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "caches.h"
#include "util/array.h"
#include "util/base.h"

#define KERNEL_SPACES \
	(1U << SPACE_SLAB | 1U << SPACE_PAGES | 1U << SPACE_PERCPU | 1U << SPACE_VMALLOC)

static enum verdict shown_verdict(const struct profile *profile, const struct row *row)
{
	return profile->origin.traits & ORIGIN_VERDICTS ? row_verdict(row) : VERDICT_RETAINED;
}

/* A gate that has passed has said that weaker verdicts than its own are of no interest. */
static bool is_suspect(const struct profile *profile, const struct judgement *gate,
		       const struct row *row)
{
	enum verdict verdict = shown_verdict(profile, row);

	if (gate && gate->outcome == GATE_PASSED && verdict < gate->rule.verdict &&
	    profile->origin.spaces & KERNEL_SPACES)
		return false;
	return verdict != VERDICT_RETAINED && !row_is_reclaimable(row);
}

bool findings_include(enum finding_kind kind, const struct profile *profile,
		      const struct judgement *gate, const struct row *row)
{
	if (kind == FINDINGS_BLAMED)
		return judgement_blames(gate, row);
	if (row->uncertainty || tally_empty(row->live))
		return false;
	if (profile->difference)
		return profile_weight(profile, row->live) > 0;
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

static int compare_owners(const struct call *a, const struct call *b)
{
	struct label a_buffer, b_buffer;
	int order;

	if (!a->frame || !b->frame)
		return COMPARE(a->frame != NULL, b->frame != NULL);
	order = strcmp(call_name(a, &a_buffer), call_name(b, &b_buffer));
	if (!order)
		order = name_compare(frame_library(a->frame), frame_library(b->frame));
	if (!order)
		order = name_compare(a->line ? a->line->file : NULL,
				     b->line ? b->line->file : NULL);
	return order ? order :
		       COMPARE(a->line ? a->line->number : 0, b->line ? b->line->number : 0);
}

static int compare_keys(const struct finding *a, const struct finding *b)
{
	int order = COMPARE(a->row->stack->space, b->row->stack->space);

	if (!order)
		order = COMPARE(a->verdict, b->verdict);
	if (!order)
		order = name_compare(a->row->stack->cache, b->row->stack->cache);
	return order ? order : compare_owners(&a->owner, &b->owner);
}

static int by_key(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	int order = compare_keys(a, b);

	return order ? order : COMPARE(a->row, b->row);
}

static bool is_indirect(const struct finding *finding)
{
	return finding->indirect.objects && finding->indirect.objects == finding->live.objects;
}

/* What ended processes left takes no memory. */
static int64_t running_weight(const struct profile *profile, const struct finding *finding)
{
	struct tally running = finding->live;

	tally_subtract(&running, finding->ended);
	return profile_weight(profile, running);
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
		order = COMPARE(is_indirect(a), is_indirect(b));
	if (!order && a->verdict == VERDICT_RETAINED && !profile->difference)
		order = COMPARE(running_weight(profile, b), running_weight(profile, a));
	if (!order)
		order = COMPARE(b->weight, a->weight);
	return order ? order : COMPARE(a->row, b->row);
}

static void merge_equal(struct findings *findings)
{
	size_t kept = 0;

	for (size_t i = 0; i < findings->count;) {
		struct finding sum = findings->items[i];

		while (++i < findings->count && !compare_keys(&sum, &findings->items[i])) {
			const struct finding *part = &findings->items[i];

			tally_add(&sum.live, part->live);
			tally_add(&sum.per_hour, part->per_hour);
			tally_add(&sum.indirect, part->indirect);
			tally_add(&sum.ended, part->ended);
			sum.ended_processes = MAX(sum.ended_processes, part->ended_processes);
			sum.weight = (int64_t)((uint64_t)sum.weight + (uint64_t)part->weight);
			sum.stacks++;
		}
		findings->items[kept++] = sum;
	}
	findings->count = kept;
}

int findings_make(struct findings *findings, const struct profile *profile,
		  const struct judgement *gate, const struct owner_rules *rules)
{
	*findings = (struct findings){ choose_kind(profile, gate) };
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];
		struct finding *finding;

		if (!findings_include(findings->kind, profile, gate, row))
			continue;
		finding = ARRAY_APPEND(findings->items, findings->count, findings->capacity);
		if (!finding)
			return -ENOMEM;
		*finding = (struct finding){ row,
					     stack_owner(row->stack, rules),
					     shown_verdict(profile, row),
					     row->live,
					     .indirect = row->evidence.indirect,
					     row->ended,
					     row->ended_processes,
					     1,
					     profile_net_weight(profile, row) };
		if (row->verdicts & VERDICT_GROWING)
			finding->per_hour = row->evidence.per_hour;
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
	*findings = (struct findings){ 0 };
}
