// SPDX-License-Identifier: GPL-2.0
/*
 * Shares what each size class has really gained among the stacks that seem to grow in it.
 *
 * 1. A stack keeps its verdict if few older blocks of its sizes are being freed.
 * 2. Of the others, those that never free an old block of their own come first. Each keeps its
 *    verdict if its sizes gain steadily, and by enough to account for it. A gain that none of them
 *    accounts for then goes to one that may have been sampled too often by chance.
 * 3. The rest share the gain that is left, if that is steady and is more than chance.
 * 4. Samples may be too few for all that. heap_gain.c then looks at the heap as a whole.
 *
 * All amounts are in bytes, at the largest size of each class.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "changes.h"
#include "net_verdict.h"
#include "turnover_check.h"

/* Older blocks are being freed if, after the first quarter, they make up this part of the gain. */
#define MIN_TURNOVER 0.15
/* Sampling may explain a difference of this many standard errors. */
#define SAMPLING_ERRORS 2.5
/* It goes beyond that in one run of a hundred, but hardly ever beyond this. */
#define RARE_SAMPLING_ERRORS 4
/* With fewer counted blocks than this, even a pure leak may not look steady. */
#define ENOUGH_COUNTED 40
#define FEW_SAMPLES 6
/* Freed blocks whose size is still unknown may account for this part of a stack's gain. */
#define MAX_UNSIZED_PART 0.25
/* What one stack has explained may be off by this part, apart from the error of sampling. */
#define EXPLAINED_ERROR 0.1
/* Older blocks that go this many times faster than new ones come are not just being replaced. */
#define MAX_REPLACED 2
/* glibc may serve a request with a block of the next class, up to this part of the time. */
#define OVERSIZED_PART 0.25
/* Of two stacks this close in size, either may be the one that grows, so both are reported. */
#define ALIKE_PART 0.8
/* Resident size is flat if it has grown by less than this part of the stack's gain. */
#define FLAT_PART 0.25

static double gain_in(const struct stack_classes *classes, unsigned int size_class)
{
	unsigned int index = classes ? size_class - classes->first : 0;

	if (!classes || index >= classes->count)
		return 0;
	return (double)MAX(classes->blocks[index], 0) * (double)size_class_limit(size_class);
}

static double blocks_of(const struct stack_classes *classes)
{
	double blocks = 0;

	for (size_t i = 0; i < classes->count; i++)
		blocks += (double)MAX(classes->blocks[i], 0);
	return blocks;
}

static void describe_class(struct heap_check *check, unsigned int size_class)
{
	const struct turnover *turnover = check->turnover;
	struct class_state *state = &check->classes[size_class];

	state->size = (double)size_class_limit(size_class);
	state->traced = (double)MAX(turnover->now.traced[size_class], 0) * state->size;
	for (size_t i = 0; i < turnover->point_count; i++)
		state->net_changes[i] = change_of(counts_at(turnover, i)->net,
						  counts_at(turnover, i + 1)->net, size_class);
	changes_trim(state->net_changes, turnover->point_count);
	for (size_t i = 0; i < turnover->point_count; i++)
		state->unexplained += state->net_changes[i];
	state->replaced = state->traced - state->unexplained;
}

static void count_late_deaths(struct heap_check *check, const struct growth *growth)
{
	for (uint32_t stack = 0; stack < check->turnover->capacity; stack++) {
		const struct stack_classes *classes = check->turnover->stacks[stack];
		double blocks = classes ? blocks_of(classes) : 0;
		double each = blocks > 0 ? growth_life(growth, stack).late_deaths / blocks : 0;

		for (unsigned int i = 0; classes && each > 0 && i < classes->count; i++)
			check->classes[classes->first + i].late_deaths +=
				MIN(each, 1) * gain_in(classes, classes->first + i);
	}
}

/* Returns how much of what happens in a class is put down to the suspect, from 0 to 1. */
static double weight_in(const struct heap_check *check, const struct suspect *suspect,
			unsigned int size_class)
{
	const struct class_state *state = &check->classes[size_class];
	double gain = gain_in(suspect->classes, size_class);

	if (state->unexplained < 0)
		gain += OVERSIZED_PART * gain_in(suspect->classes, size_class - 1);
	return gain > 0 ? gain / MAX(gain, MAX(state->traced, state->replaced)) : 0;
}

/* The suspect's classes over its life, without the periods in which nothing happened to them. */
struct weighted_changes {
	double net[TURNOVER_POINTS], replaced[TURNOVER_POINTS];
	size_t count;
};

static void weigh_changes(const struct heap_check *check, const struct suspect *suspect,
			  struct weighted_changes *changes)
{
	const struct turnover *turnover = check->turnover;
	uint64_t last = suspect->life.until >> turnover->shift;
	double weights[SIZE_CLASSES];

	for (unsigned int i = 1; i < SIZE_CLASSES; i++)
		weights[i] = weight_in(check, suspect, i);
	changes->count = 0;
	for (uint64_t point = suspect->life.from >> turnover->shift;
	     point <= last && point < turnover->point_count; point++) {
		const struct class_counts *before = counts_at(turnover, point);
		const struct class_counts *after = counts_at(turnover, point + 1);
		double net = 0, replaced = 0;

		for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
			if (weights[i] <= 0)
				continue;
			net += weights[i] * check->classes[i].net_changes[point];
			if (gain_in(suspect->classes, i) > 0)
				replaced +=
					weights[i] * (change_of(before->traced, after->traced, i) -
						      change_of(before->net, after->net, i));
		}
		changes->net[changes->count] = net;
		changes->replaced[changes->count] = replaced;
		changes->count += fabs(net) + fabs(replaced) > 0;
	}
}

/* The first quarter is left out: it has the frees of what was only passing through at the start. */
static double replaced_steadily(struct weighted_changes *changes, double sample_interval)
{
	size_t first = changes->count / 4;
	double sum = 0;

	/* Samples come one at a time, and the largest is no burst. */
	if (sample_interval <= 0 || changes->count >= TURNOVER_POINTS / 4)
		changes_trim(changes->replaced + first, changes->count - first);
	for (size_t i = first; i < changes->count; i++)
		sum += changes->replaced[i];
	return sum;
}

/*
 * Returns how far the count of the suspect's classes would stray by chance, if none of their blocks
 * replaced another.
 */
static double counting_error(const struct heap_check *check, const struct suspect *suspect)
{
	double others = (double)check->turnover->count_interval - 1, variance = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++)
		variance += pow(weight_in(check, suspect, i), 2) * check->classes[i].traced *
			    others * check->classes[i].size;
	return sqrt(variance);
}

/* Returns how far the samples in those classes stray from what the classes have really gained. */
static double sampling_error(const struct heap_check *check, const struct suspect *suspect)
{
	double variance = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		const struct class_state *state = &check->classes[i];

		variance += pow(weight_in(check, suspect, i), 2) *
			    MAX(state->traced - state->replaced, 0) * check->sample_interval;
	}
	return sqrt(variance);
}

static void decide(struct suspect *suspect, double net_part, enum open_question open)
{
	suspect->is_decided = true;
	suspect->net_part = net_part;
	suspect->open = open;
}

/* Where the counts cannot tell, a resident size that stays flat speaks against growth. */
static void decide_by_resident_size(const struct heap_check *check, struct suspect *suspect)
{
	if (!check->profile->memory[MEMORY_BEFORE] ||
	    resident_gain(check->profile) >= FLAT_PART * suspect->gain)
		decide(suspect, 1, OPEN_NONE);
	else
		decide(suspect, 0, suspect->replaces_own ? OPEN_NONE : OPEN_TURNOVER);
}

static double weighted_replaced(const struct heap_check *check, const struct suspect *suspect)
{
	double replaced = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		if (gain_in(suspect->classes, i) > 0)
			replaced += weight_in(check, suspect, i) * check->classes[i].replaced;
	}
	return replaced;
}

/* Turns the suspect's part of an amount in its classes back into the whole. */
static double unweighted(const struct heap_check *check, const struct suspect *suspect, double part)
{
	double weighted = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++)
		weighted += weight_in(check, suspect, i) * gain_in(suspect->classes, i);
	return part * suspect->gain / weighted;
}

/* Samples may miss that a cache gains what another traced stack loses, but the counts do not. */
static bool is_flat_cache(const struct heap_check *check, const struct suspect *suspect)
{
	double most = fabs(suspect->net.total) + SAMPLING_ERRORS * suspect->net.error;

	return check->sample_interval > 0 &&
	       suspect->blocks >= ENOUGH_COUNTED * (double)check->turnover->count_interval &&
	       unweighted(check, suspect, most) < FLAT_PART * suspect->gain;
}

static void look_for_turnover(const struct heap_check *check, struct suspect *suspect)
{
	struct weighted_changes changes;
	double replaced, error;

	if (!suspect->classes) {
		if (check->sample_interval > 0)
			decide_by_resident_size(check, suspect);
		else
			decide(suspect, 1, OPEN_NONE);
		return;
	}
	weigh_changes(check, suspect, &changes);
	suspect->net = changes_drift(changes.net, changes.count);
	if (is_flat_cache(check, suspect))
		return;
	replaced = weighted_replaced(check, suspect);
	error = counting_error(check, suspect);
	/* A small difference may also come from a lucky run of samples. */
	if (replaced < suspect->gain / 2)
		error = hypot(error, sampling_error(check, suspect));
	if (replaced_steadily(&changes, check->sample_interval) < MIN_TURNOVER * suspect->gain ||
	    (replaced < SAMPLING_ERRORS * error && replaced < suspect->gain / 2))
		decide(suspect, 1, OPEN_NONE);
	else if (replaced < SAMPLING_ERRORS * error)
		decide_by_resident_size(check, suspect);
}

static void explain(struct heap_check *check, const struct suspect *suspect)
{
	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		struct class_state *state = &check->classes[i];
		double gain = MIN(gain_in(suspect->classes, i), MAX(state->unexplained, 0));

		state->unexplained -= gain;
		state->explained += gain;
	}
}

/*
 * Returns how much of the suspect's gain can be net. With `shares`, the undecided suspects divide
 * what is left among them.
 */
static double available_to(const struct heap_check *check, const struct suspect *suspect,
			   bool shares)
{
	double sum = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		const struct class_state *state = &check->classes[i];
		double gain = gain_in(suspect->classes, i), offered = state->unexplained;

		if (offered < 0)
			sum += weight_in(check, suspect, i) * offered;
		else if (gain > 0)
			sum += MIN(gain, shares ? offered * gain / state->open_gain : offered);
	}
	return sum;
}

static bool is_steady(const struct suspect *suspect)
{
	return suspect->net.total > STEADY_ERRORS * suspect->net.error;
}

/* Returns how many late deaths we would have seen if its blocks were like others of their sizes. */
static double expected_deaths(const struct heap_check *check, const struct suspect *suspect)
{
	double deaths = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		const struct class_state *state = &check->classes[i];

		if (state->traced > 0)
			deaths += gain_in(suspect->classes, i) * state->late_deaths /
				  state->traced / MAX(state->size, check->sample_interval);
	}
	return deaths;
}

/* Tells whether this real gain may show as the suspect's, within so many standard errors. */
static bool may_account_for(const struct heap_check *check, const struct suspect *suspect,
			    double gain, double errors)
{
	return gain >= FITTING_PART * suspect->gain ||
	       gain + errors * sqrt(MAX(gain, 0) * check->sample_interval) >= suspect->gain;
}

static bool fits(const struct heap_check *check, const struct suspect *suspect, double errors)
{
	double available = available_to(check, suspect, false);

	if (is_steady(suspect) && available >= suspect->gain / 2 &&
	    may_account_for(check, suspect, available, errors))
		return true;
	/* A small leak may be lost in the ups and downs of a cache, but it has no late deaths. */
	return expected_deaths(check, suspect) >= EXPECTED_DEATHS &&
	       may_account_for(check, suspect,
			       available + SAMPLING_ERRORS *
						   unweighted(check, suspect, suspect->net.error),
			       SAMPLING_ERRORS);
}

/* The suspects are in order of size. Those that are alike are judged before any is explained. */
static void decide_those_that_fit(struct heap_check *check, double errors)
{
	struct suspect *end = check->suspects + check->count, *next;

	for (struct suspect *first = check->suspects; first < end; first = next) {
		next = first + 1;
		if (first->is_decided || first->replaces_own || !fits(check, first, errors))
			continue;
		while (next < end && next->gain >= ALIKE_PART * first->gain)
			next++;
		for (struct suspect *suspect = first; suspect < next; suspect++)
			suspect->fits = !suspect->is_decided && !suspect->replaces_own &&
					fits(check, suspect, errors);
		for (struct suspect *suspect = first; suspect < next; suspect++) {
			if (!suspect->fits)
				continue;
			decide(suspect, 1, OPEN_NONE);
			explain(check, suspect);
		}
	}
}

/*
 * Tells whether the gain that is left in the suspect's classes is steady, and is more than the
 * error of the earlier steps.
 */
static bool has_steady_rest(const struct heap_check *check, const struct suspect *suspect)
{
	double rest = suspect->net.total;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		const struct class_state *state = &check->classes[i];
		double explained = state->explained;
		/* The stacks that explain a gain may have made the rest of it too. */
		double doubtful = explained > 0 ? MAX(state->unexplained, 0) : 0;

		/* Stacks with too few samples for a verdict, or with none, may have gained too. */
		if (check->sample_interval > 0)
			explained += check->sample_interval +
				     MIN(MAX(state->traced - state->open_gain - explained, 0),
					 FEW_SAMPLES * check->sample_interval);
		rest -= weight_in(check, suspect, i) *
			((1 + EXPLAINED_ERROR) * explained +
			 SAMPLING_ERRORS * sqrt((explained + doubtful) * check->sample_interval));
	}
	return rest > STEADY_ERRORS * suspect->net.error;
}

/* A stack in shrinking classes may be a cache that shrinks, or a leak that other frees conceal. */
static bool is_in_shrinking_classes(const struct heap_check *check, const struct suspect *suspect)
{
	double gain = 0;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++) {
		const struct class_state *state = &check->classes[i];

		if (state->replaced > MAX_REPLACED * state->traced)
			gain += gain_in(suspect->classes, i);
	}
	return gain >= suspect->gain / 2 &&
	       suspect->net.total < -STEADY_ERRORS * suspect->net.error;
}

static void decide_by_share(const struct heap_check *check, struct suspect *suspect)
{
	double counted = suspect->blocks / (double)check->turnover->count_interval;
	double available = available_to(check, suspect, false);
	double unsized =
		MIN((double)check->turnover->unsized_count / suspect->blocks, MAX_UNSIZED_PART);

	if (has_steady_rest(check, suspect) &&
	    available >= (MIN_NET_PART + unsized) * suspect->gain)
		decide(suspect,
		       MAX(available_to(check, suspect, true) / suspect->gain, MIN_NET_PART),
		       OPEN_NONE);
	else if (check->turnover->count_interval > 1 && counted < ENOUGH_COUNTED &&
		 !suspect->replaces_own && available >= suspect->gain / 2)
		decide_by_resident_size(check, suspect);
	else if (!suspect->replaces_own &&
		 (is_in_shrinking_classes(check, suspect) ||
		  (is_steady(suspect) &&
		   may_account_for(check, suspect, available, SAMPLING_ERRORS))))
		decide(suspect, 0, OPEN_TURNOVER);
	else
		decide(suspect, 0, OPEN_NONE);
}

static int largest_first(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;

	/* Ties are never broken by id, since a replay may give ids out in another order. */
	if (a->gain < b->gain || a->gain > b->gain)
		return COMPARE(b->gain, a->gain);
	return COMPARE(a->life.until, b->life.until);
}

static void decide_all(struct heap_check *check)
{
	struct suspect *end = check->suspects + check->count, *suspect;

	qsort(check->suspects, check->count, sizeof(*check->suspects), largest_first);
	for (suspect = check->suspects; suspect < end; suspect++)
		look_for_turnover(check, suspect);
	for (suspect = check->suspects; suspect < end; suspect++) {
		if (suspect->is_decided && suspect->net_part > 0)
			explain(check, suspect);
	}
	decide_those_that_fit(check, SAMPLING_ERRORS);
	decide_those_that_fit(check, RARE_SAMPLING_ERRORS);
	for (suspect = check->suspects; suspect < end; suspect++) {
		for (unsigned int i = 1; !suspect->is_decided && i < SIZE_CLASSES; i++)
			check->classes[i].open_gain += gain_in(suspect->classes, i);
	}
	for (suspect = check->suspects; suspect < end; suspect++) {
		if (!suspect->is_decided)
			decide_by_share(check, suspect);
	}
}

static struct suspect suspect_of(const struct heap_check *check, const struct growth *growth,
				 const struct row *row)
{
	const struct turnover *turnover = check->turnover;
	struct suspect suspect = { row->stack->id, .life = growth_life(growth, row->stack->id) };
	const struct stack_classes *classes = turnover && suspect.stack < turnover->capacity ?
						      turnover->stacks[suspect.stack] :
						      NULL;

	for (unsigned int i = 1; i < SIZE_CLASSES; i++)
		suspect.gain += gain_in(classes, i);
	if (classes && suspect.gain > 0) {
		suspect.classes = classes;
		suspect.blocks = blocks_of(classes);
	} else {
		suspect.gain = (double)row->live.bytes;
		suspect.blocks = (double)row->live.objects;
	}
	suspect.replaces_own = suspect.life.late_deaths > LATE_DEATH_PART * suspect.blocks;
	return suspect;
}

static bool is_suspect(const struct row *row)
{
	return row->stack->space == SPACE_HEAP && row_may_be_replacing(row);
}

static int by_stack(const void *left, const void *right)
{
	const struct suspect *a = left, *b = right;

	return COMPARE(a->stack, b->stack);
}

/* A stack may have several rows. */
static void list_suspects(struct heap_check *check, const struct growth *growth)
{
	const struct profile *profile = check->profile;
	size_t count = 0;

	for (size_t i = 0; i < profile->row_count; i++) {
		if (is_suspect(&profile->rows[i]))
			check->suspects[count++] = suspect_of(check, growth, &profile->rows[i]);
	}
	qsort(check->suspects, count, sizeof(*check->suspects), by_stack);
	for (size_t i = 0; i < count; i++) {
		if (!i || by_stack(&check->suspects[i - 1], &check->suspects[i]))
			check->suspects[check->count++] = check->suspects[i];
	}
}

static void correct_rows(struct heap_check *check, struct profile *profile)
{
	qsort(check->suspects, check->count, sizeof(*check->suspects), by_stack);
	for (struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
		struct suspect key = { row->stack->id };
		const struct suspect *suspect =
			bsearch(&key, check->suspects, check->count, sizeof(key), by_stack);

		if (suspect && is_suspect(row))
			row_keep_net_part(row, suspect->net_part, suspect->open);
	}
}

int turnover_judge(const struct turnover *turnover, const struct growth *growth,
		   struct profile *profile)
{
	bool is_counted = turnover && profile->origin.sample_interval;
	struct heap_check *check;
	size_t rows = 0;

	for (size_t i = 0; i < profile->row_count; i++)
		rows += is_suspect(&profile->rows[i]);
	if (!is_counted && (!rows || (!turnover && !profile->origin.sample_interval)))
		return 0;
	check = calloc(1, sizeof(*check) + rows * sizeof(*check->suspects));
	if (!check)
		return -ENOMEM;
	check->turnover = turnover;
	check->profile = profile;
	check->sample_interval = (double)profile->origin.sample_interval;
	for (unsigned int i = 1; turnover && i < SIZE_CLASSES; i++)
		describe_class(check, i);
	if (turnover)
		count_late_deaths(check, growth);
	list_suspects(check, growth);
	decide_all(check);
	if (is_counted)
		heap_gain_judge(check, profile);
	correct_rows(check, profile);
	free(check);
	return 0;
}
