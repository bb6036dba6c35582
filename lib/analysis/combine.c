// SPDX-License-Identifier: GPL-2.0
/*
 * Merges and differences. Rows of matching stacks are added up, but uncertain and unreachable
 * objects stay in rows of their own. A row shows only what all of its stacks have in common.
 *
 * In a difference the unreachable objects join the others at the end, since a stack that only
 * changed its verdict has neither grown nor shrunk.
 */
#include "combine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "census/root_match.h"
#include "combine_run.h"
#include "model/totals.h"
#include "stack_match.h"
#include "util/arena.h"
#include "util/base.h"
#include "util/hashmap.h"
#include "util/str.h"

/* Only a single run has these traits. */
#define UNSHARED_TRAITS (ORIGIN_OBJECTS | ORIGIN_RSS | KMEMLEAK_TRAITS)
/* A difference takes these traits from its later side alone. */
#define VERDICT_TRAITS (ORIGIN_VERDICTS | ORIGIN_SCANS | ORIGIN_TIMES)

#define UNREACHABLE_SLOT UNCERTAINTIES
#define RUNTIME_SLOT (UNCERTAINTIES + 1)
#define CHURN_SLOT (UNCERTAINTIES + 2)

/* All the stacks that match each other. */
struct stack_class {
	const struct stack *shown;
	/*
	 * The later side has it. `shown` then ignores the earlier side, whose lines may have moved.
	 */
	bool in_after;
	size_t rows[CHURN_SLOT + 1]; /* by uncertainty or slot: the index of the row + 1, or 0 */
};

struct combiner {
	struct profile *result;
	struct stack_table *stacks;
	struct stack_match *match;
	struct root_match roots;
	struct hashmap classes; /* by key */
	bool scanned; /* every profile tells unreachable objects from others */
	bool by_cache; /* stacks of different slab caches stay apart */
};

static bool same_place(const struct frame *a, const struct frame *b)
{
	return a->offset == b->offset && a->displacement == b->displacement &&
	       str_equal(frame_function(a), frame_function(b)) &&
	       (!a->line_count || !b->line_count || a->lines[0].number == b->lines[0].number);
}

/* Returns a frame for the same function as a whole, with no place in it. */
static struct frame *frame_without_line(struct stack_table *stacks, struct frame *frame)
{
	struct frame_text text = { .line_count = 1 };
	struct line line;

	if (!frame_function(frame))
		return frame;
	line = frame->lines[frame->line_count - 1];
	line.number = 0;
	text.lines = &line;
	if (frame->module) {
		text.module = frame->module->path;
		text.soname = frame->module->soname;
		text.loaded_as = frame->module->loaded_as;
	}
	return stack_table_import(stacks, &text);
}

/* Returns `shown` in its class's space, without the places where `other` differs from it. */
static const struct stack *common_stack(struct combiner *combiner, const struct stack *shown,
					const struct stack *other)
{
	struct frame **frames = calloc(shown->depth + 1, sizeof(*frames));
	const struct stack *result = NULL;
	struct stack model = *shown;
	uint32_t done = 0;

	for (; frames && done < shown->depth; done++) {
		frames[done] = shown->frames[done];
		if (other->depth != shown->depth || !same_place(frames[done], other->frames[done]))
			frames[done] = frame_without_line(combiner->stacks, frames[done]);
		if (!frames[done])
			break;
	}
	if (!str_equal(shown->cache, other->cache))
		model.cache = NULL;
	model.reclaimable &= other->reclaimable;
	model.frames = frames;
	model.space = stack_match_space(combiner->match, shown->space);
	if (frames && done == shown->depth)
		result = stack_table_intern(combiner->stacks, &model);
	free(frames);
	return result;
}

static struct stack_class *class_of(struct combiner *combiner, const struct stack *stack,
				    bool earlier)
{
	const struct stack *key = stack_match_key(combiner->match, stack);
	uint64_t hash = hash_mix((uintptr_t)key, combiner->by_cache ? (uintptr_t)stack->cache : 0);
	struct stack_class *class =
		key ? hashmap_obtain(&combiner->classes, hash, sizeof(*class)) : NULL;

	if (!class)
		return NULL;
	if (!class->shown)
		*class = (struct stack_class){ stack, !earlier };
	if (class->shown->space != key->space ||
	    (class->shown != stack && !(earlier && class->in_after)))
		class->shown = common_stack(combiner, class->shown, stack);
	return class->shown ? class : NULL;
}

/* Returns the row in a slot of a class, and adds it if the slot is empty. */
static struct row *row_in(struct profile *result, struct stack_class *class, size_t slot)
{
	if (!class->rows[slot]) {
		if (!profile_add_row(result, class->shown))
			return NULL;
		class->rows[slot] = result->row_count;
	}
	return &result->rows[class->rows[slot] - 1];
}

static struct row *row_for(struct combiner *combiner, const struct profile *profile,
			   const struct row *part, bool earlier)
{
	const struct stack *stack =
		profile_is_census(profile) ?
			root_match_path(&combiner->roots, profile, part->stack) :
			part->stack;
	struct stack_class *class = stack ? class_of(combiner, stack, earlier) : NULL;
	bool lost = combiner->scanned && !part->uncertainty && part->verdicts & VERDICT_UNREACHABLE;
	size_t slot = lost ? UNREACHABLE_SLOT : part->uncertainty;
	struct row *row;

	if (!class)
		return NULL;
	if (part->runtime)
		slot = RUNTIME_SLOT;
	if (class->rows[slot])
		return row_in(combiner->result, class, slot);
	row = row_in(combiner->result, class, slot);
	if (row) {
		row->uncertainty = part->uncertainty;
		row->runtime = part->runtime;
	}
	return row;
}

static int add_comm_totals(struct arena *arena, struct row *row, const struct row *part)
{
	struct comm_total *comm_totals = arena_alloc(
		arena, row->comm_total_count + part->comm_total_count, sizeof(*comm_totals));
	size_t count = row->comm_total_count;

	if (!comm_totals)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		comm_totals[i] = row->comm_totals[i];
	for (size_t i = 0; i < part->comm_total_count; i++) {
		const char *comm = part->comm_totals[i].comm ? part->comm_totals[i].comm : "<...>";
		size_t j = 0;

		while (j < count && strcmp(comm_totals[j].comm, comm) != 0)
			j++;
		if (j == count)
			comm_totals[count++].comm = arena_string(arena, comm);
		if (!comm_totals[j].comm)
			return -ENOMEM;
		tally_add(&comm_totals[j].live, part->comm_totals[i].live);
	}
	qsort(comm_totals, count, sizeof(*comm_totals), comm_total_compare);
	row->comm_totals = comm_totals;
	row->comm_total_count = count;
	return 0;
}

static void add_evidence(struct row *row, const struct row *part)
{
	const struct evidence *more = &part->evidence;
	struct evidence *sum = &row->evidence;

	row->verdicts |= part->verdicts;
	if (row->verdicts & ~(uint32_t)VERDICT_RETAINED)
		row->verdicts &= ~(uint32_t)VERDICT_RETAINED;
	if (part->verdicts & VERDICT_GROWING) {
		tally_add(&sum->per_hour, more->per_hour);
		sum->span = MAX(sum->span, more->span);
	}
	sum->too_short = (sum->too_short || more->too_short) && row->verdicts == VERDICT_RETAINED;
	sum->open = row->verdicts == VERDICT_RETAINED ? MAX(sum->open, more->open) : OPEN_NONE;
	sum->excuse = MAX(sum->excuse, more->excuse);
	sum->replacing = MAX(sum->replacing, more->replacing);
	tally_add(&sum->indirect, more->indirect);
	sum->usual_lifetime = MAX(sum->usual_lifetime, more->usual_lifetime);
	sum->oldest_age = MAX(sum->oldest_age, more->oldest_age);
	sum->site_allocations += more->site_allocations;
	sum->site_unseen += more->site_unseen;
}

/* Keeps the part of a tally that every input has. */
static struct tally comparable(const struct profile *result, struct tally tally)
{
	if (!(result->origin.traits & ORIGIN_SIZES))
		tally.bytes = 0;
	else if (!(result->origin.traits & ORIGIN_COUNTS))
		tally.objects = 0;
	return tally;
}

/* This only appends, and fold_processes() adds up. The earlier side counts against the row. */
static int add_processes(struct profile *result, struct row *row, const struct row *part,
			 bool earlier)
{
	struct process_total *totals = arena_alloc(
		result->arena, row->process_count + part->process_count, sizeof(*totals));

	if (!totals)
		return -ENOMEM;
	for (size_t i = 0; i < row->process_count; i++)
		totals[i] = row->processes[i];
	row->processes = totals;
	for (size_t i = 0; i < part->process_count; i++) {
		const struct process_total *from = &part->processes[i];
		struct process_total *total = &totals[row->process_count++];

		*total = (struct process_total){ earlier ? 0 : from->pid, NULL, from->ended };
		(earlier ? tally_subtract : tally_add)(&total->live, from->live);
		total->arguments = arena_string(result->arena, from->arguments ?: "");
		if (!total->arguments)
			return -ENOMEM;
	}
	return 0;
}

static int compare_programs(const void *left, const void *right)
{
	const struct process_total *a = left, *b = right;

	return strcmp(a->arguments, b->arguments) ?: COMPARE(b->pid, a->pid);
}

/* Pids change from run to run, so a difference knows a process by its arguments alone. */
static void fold_processes(const struct profile *result, struct row *row)
{
	struct process_total *totals = (struct process_total *)row->processes;
	size_t count = 0;

	qsort(totals, row->process_count, sizeof(*totals), compare_programs);
	for (size_t i = 0, next; i < row->process_count; i = next) {
		struct process_total sum = totals[i];

		for (next = i + 1;
		     next < row->process_count && !strcmp(totals[next].arguments, sum.arguments) &&
		     (result->difference || totals[next].pid == sum.pid);
		     next++)
			tally_add(&sum.live, totals[next].live);
		sum.arguments = *sum.arguments ? sum.arguments : NULL;
		if (!tally_empty(sum.live))
			totals[count++] = sum;
	}
	row->process_count = count;
	qsort(totals, count, sizeof(*totals), process_total_compare);
}

/* Of several roots, the one that holds most is shown. */
static int add_holder(struct profile *result, struct row *row, const struct holder *part)
{
	struct holder holder = *part;

	if (holder.root && str_equal(row->holder.root, holder.root)) {
		tally_add(&row->holder.held, holder.held);
		return 0;
	}
	if ((row->holder.root || row->holder.step_count) &&
	    profile_weight(result, row->holder.held) >= profile_weight(result, holder.held))
		return 0;
	if (part->root)
		holder.root = arena_string(result->arena, part->root);
	return holder.root || !part->root ? profile_set_holder(result, row, &holder) : -ENOMEM;
}

static int keep_first_text(struct profile *result, const char **kept, const char *text)
{
	if (*kept || !text)
		return 0;
	*kept = arena_string(result->arena, text);
	return *kept ? 0 : -ENOMEM;
}

static int add_churn(struct combiner *combiner, const struct row *part, bool earlier)
{
	struct stack_class *class = class_of(combiner, part->stack, earlier);
	struct row *row = class ? row_in(combiner->result, class, CHURN_SLOT) : NULL;
	struct churn churn = part->churn;

	if (!row)
		return -ENOMEM;
	churn.allocated = comparable(combiner->result, churn.allocated);
	if (!(combiner->result->origin.measures & measure_bit(MEASURE_TEMPORARY)))
		churn.temporary = (struct tally){ 0 };
	churn_add(earlier ? &row->churn_before : &row->churn, &churn);
	return 0;
}

static int add_profile(struct combiner *combiner, const struct profile *profile, bool earlier)
{
	struct profile *result = combiner->result;

	/* What was not scanned on the earlier side cannot hide a leak on the later one. */
	result->missing |= profile->missing & ~(earlier ? missing_bit(MISSING_DEFAULT_SCAN) : 0);
	if (!earlier && profile_is_blind(profile))
		profile_add_missing(result, MISSING_INPUT, NULL);
	result->min_age = MAX(result->min_age, profile->min_age);
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *part = &profile->rows[i];
		struct row *row;

		if (result->origin.measures && !tally_empty(part->churn.allocated)) {
			if (add_churn(combiner, part, earlier))
				return -ENOMEM;
			if (tally_empty(part->live))
				continue;
		}
		row = row_for(combiner, profile, part, earlier);
		if (!row || (part->process_count && result->origin.traits & ORIGIN_PROCESSES &&
			     add_processes(result, row, part, earlier)))
			return -ENOMEM;
		if (earlier) {
			tally_add(&row->before, comparable(result, part->live));
			continue;
		}
		tally_add(&row->live, comparable(result, part->live));
		add_evidence(row, part);
		if ((part->holder.root || part->holder.step_count) &&
		    add_holder(result, row, &part->holder))
			return -ENOMEM;
		if (keep_first_text(result, &row->text_sample, part->text_sample) ||
		    keep_first_text(result, &row->contents, part->contents))
			return -ENOMEM;
		if (result->difference)
			continue;
		tally_add(&row->ended, comparable(result, part->ended));
		row->ended_processes += part->ended_processes;
		if (!result->origin.measures)
			tally_add(&row->churn.allocated, comparable(result, part->churn.allocated));
		if (part->comm_total_count && add_comm_totals(result->arena, row, part))
			return -ENOMEM;
	}
	return 0;
}

/* Uncertain objects of the earlier side may be today's certain ones, so they are no growth. */
static void discount_uncertain_before(struct profile *result, const struct stack_class *class)
{
	struct row *certain;

	if (!class->rows[UNCERTAINTY_NONE])
		return;
	certain = &result->rows[class->rows[UNCERTAINTY_NONE] - 1];
	for (enum uncertainty uncertainty = UNCERTAINTY_NONE + 1; uncertainty < UNCERTAINTIES;
	     uncertainty++) {
		struct tally moved = certain->live;
		struct row *uncertain;

		if (!class->rows[uncertainty])
			continue;
		uncertain = &result->rows[class->rows[uncertainty] - 1];
		tally_subtract(&moved, certain->before);
		moved.bytes = MAX(0, MIN(moved.bytes, uncertain->before.bytes));
		moved.objects = MAX(0, MIN(moved.objects, uncertain->before.objects));
		tally_add(&certain->before, moved);
		tally_subtract(&uncertain->before, moved);
	}
}

/* Moves the unreachable objects into the certain row, and leaves their own row without a stack. */
static int join_unreachable(struct profile *result, struct stack_class *class)
{
	size_t *lost_slot = &class->rows[UNREACHABLE_SLOT], *slot = &class->rows[UNCERTAINTY_NONE];
	struct tally growth, lost_growth;
	struct row *row, *lost;

	if (!*lost_slot || !*slot) {
		*slot += *lost_slot;
		*lost_slot = 0;
		return 0;
	}
	row = &result->rows[*slot - 1];
	lost = &result->rows[*lost_slot - 1];
	growth = row->live;
	tally_subtract(&growth, row->before);
	lost_growth = lost->live;
	tally_subtract(&lost_growth, lost->before);
	if (lost_growth.bytes > 0 || lost_growth.objects > 0 || tally_empty(row->live)) {
		add_evidence(row, lost);
		row->evidence.reachable =
			(struct tally){ MAX(growth.bytes, 0), MAX(growth.objects, 0) };
	}
	tally_add(&row->live, lost->live);
	tally_add(&row->before, lost->before);
	lost->stack = NULL;
	*lost_slot = 0;
	return lost->process_count ? add_processes(result, row, lost, false) : 0;
}

static int finish_classes(struct combiner *combiner)
{
	struct profile *result = combiner->result;
	struct stack_class *class;
	size_t count = 0;

	HASHMAP_FOREACH(class, &combiner->classes) {
		if (result->difference) {
			if (join_unreachable(result, class))
				return -ENOMEM;
			discount_uncertain_before(result, class);
		}
		for (size_t i = 0; i < ARRAY_SIZE(class->rows); i++) {
			if (class->rows[i]) {
				struct row *row = &result->rows[class->rows[i] - 1];

				row->stack = class->shown;
				tally_subtract(&row->live, row->before);
				tally_subtract(&row->churn.allocated, row->churn_before.allocated);
				tally_subtract(&row->churn.temporary, row->churn_before.temporary);
			}
		}
	}
	for (size_t i = 0; i < result->row_count; i++) {
		if (result->rows[i].stack && result->rows[i].process_count)
			fold_processes(result, &result->rows[i]);
		if (result->rows[i].stack)
			result->rows[count++] = result->rows[i];
	}
	result->row_count = count;
	return 0;
}

static struct origin shared_origin(const struct profile *const *profiles, size_t count,
				   const struct stack_match *match)
{
	struct origin origin = profiles[0]->origin;

	origin.traits &= ~(uint32_t)UNSHARED_TRAITS;
	origin.print_payload = NULL;
	origin.started = profiles[0]->time; /* several runs have no one length */
	origin.spaces = 0;
	for (size_t i = 0; i < count; i++) {
		const struct origin *other = &profiles[i]->origin;

		origin.traits &= other->traits | ORIGIN_RUNTIME_BLOCKS;
		origin.traits |= other->traits & ORIGIN_RUNTIME_BLOCKS;
		origin.measures &= other->measures;
		origin.sample_interval = MAX(origin.sample_interval, other->sample_interval);
		if (!str_equal(origin.host, other->host))
			origin.host = NULL;
		if (!str_equal(origin.target, other->target))
			origin.target = NULL;
		for (enum space_kind kind = 0; kind < SPACE_KINDS; kind++) {
			if (other->spaces & 1U << kind)
				origin.spaces |= 1U << stack_match_space(match, kind);
		}
	}
	return origin;
}

/* In a difference, the second of two profiles is the earlier one. */
static struct profile *combine(const struct profile *const *profiles, size_t count, bool difference,
			       struct stack_table *stacks)
{
	struct combiner combiner = { .stacks = stacks, .match = stack_match_new(profiles, count) };
	struct origin origin;
	int err;

	if (!combiner.match)
		return NULL;
	origin = shared_origin(profiles, count, combiner.match);
	combiner.scanned = !difference || origin.traits & ORIGIN_SCANS;
	/* One run may have found a cache that the other did not, and that is no change. */
	combiner.by_cache = !difference;
	combiner.result = profile_new(&origin);
	err = combiner.result ? 0 : -ENOMEM;
	if (!err) {
		combiner.result->difference = difference;
		combiner.result->time = profiles[0]->time;
	}
	combiner.roots.stacks = stacks;
	if (!err && difference && profile_is_census(combiner.result)) {
		memcpy(combiner.roots.sides, profiles, sizeof(combiner.roots.sides));
		err = root_match_prepare(&combiner.roots);
	}
	for (size_t i = 0; !err && i < count; i++)
		err = add_profile(&combiner, profiles[i], difference && i);
	if (!err)
		err = finish_classes(&combiner);
	hashmap_clear(&combiner.classes, free);
	root_match_release(&combiner.roots);
	stack_match_free(combiner.match);
	if (!err)
		return combiner.result;
	profile_free(combiner.result);
	return NULL;
}

struct profile *profile_merge(struct profile *const *profiles, size_t count,
			      struct stack_table *stacks)
{
	struct profile *result =
		combine((const struct profile *const *)profiles, count, false, stacks);

	if (result && !combine_run_sum(result, profiles, count))
		return result;
	profile_free(result);
	return NULL;
}

struct profile *profile_difference(const struct profile *before, const struct profile *after,
				   struct stack_table *stacks)
{
	const struct profile *sides[] = { after, before };
	struct profile *result = combine(sides, ARRAY_SIZE(sides), true, stacks);

	if (!result || combine_run_difference(result, before, after)) {
		profile_free(result);
		return NULL;
	}
	result->origin.traits &= ~(uint32_t)(VERDICT_TRAITS | ORIGIN_COMMS);
	result->origin.traits |= after->origin.traits & VERDICT_TRAITS;
	return result;
}
