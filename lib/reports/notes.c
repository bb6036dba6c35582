// SPDX-License-Identifier: GPL-2.0
/* One function for each note. A list that is too long for its note ends with "...". */
#include "notes.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/caches.h"
#include "analysis/census/holdings.h"
#include "analysis/short_name.h"
#include "measure_wording.h"
#include "util/base.h"
#include "util/units.h"

#define MAX_ITEM 80
#define NEARLY_ALL 0.9

static struct wording *add_note(struct notes *notes, const char *label)
{
	notes->items[notes->count].label = label;
	return &notes->items[notes->count++].text;
}

/* Starts the next item of a list, if there is room for one and a remark. */
static bool add_separator(struct wording *text, const char *separator)
{
	bool fits = strlen(text->text) + MAX_ITEM + MAX_ITEM / 2 < sizeof(text->text);

	if (text->text[0])
		wording_add(text, "%s%s", separator, fits ? "" : "...");
	return fits;
}

static void add_step(struct wording *text, const struct holder_step *step, const struct view *view)
{
	struct label made_up, shortened;
	const char *name = step->label;

	if (step->stack) {
		struct call owner = stack_owner(step->stack, &view->owners);

		name = owner.frame ? short_name(call_name(&owner, &made_up), false, &shortened) :
				     "[unknown]";
	}
	wording_add(text, "%.*s", MAX_ITEM, name ?: "older memory");
	/* Older memory is cut at each pointer into it, so its pieces are no blocks to count. */
	if (name && step->blocks > 1)
		wording_add(text, " x%" PRIu64, step->blocks);
}

static void add_holder(struct wording *text, const struct note_context *context,
		       const struct row *row)
{
	const struct holder *holder = &row->holder;
	double held = (double)profile_weight(context->profile, holder->held);
	double live = (double)profile_weight(context->profile, row->live) +
		      (double)profile_weight(context->profile, row->before);

	wording_add(text, "%.*s", 2 * MAX_ITEM, holder->root);
	for (size_t i = 0; i < holder->step_count && add_separator(text, " > "); i++)
		add_step(text, &holder->steps[i], context->view);
	if (held > 0 && held < NEARLY_ALL * live)
		wording_add(text, " (%.0f%% of these)", 100 * held / live);
}

static void add_cache(struct wording *text, const struct note_context *context,
		      const struct row *row)
{
	const struct stack *stack = row->stack;
	const struct cache_change *change = profile_find_cache(context->profile, stack->cache);

	wording_add(text, "%.*s, %sreclaimable", MAX_ITEM, stack->cache,
		    stack->reclaimable ? "" : "un");
	if (row->with_inode && !stack->reclaimable)
		wording_add(text, ", but freed when an inode or dentry is reclaimed");
	if (change && context->audience == FOR_PEOPLE)
		wording_add(text, "; %s in /proc/slabinfo",
			    wording_change(cache_growth(change)).text);
}

static void add_ended(struct wording *text, const struct note_context *context,
		      const struct row *row)
{
	const struct profile *profile = context->profile;
	int64_t weight = profile_weight(profile, row->ended);

	if (context->audience == FOR_SCRIPTS && profile->origin.traits & ORIGIN_SIZES)
		wording_add(text, "%" PRId64 " bytes", weight);
	else
		wording_add(text, "%s", wording_weight(profile, weight).text);
	if (row->ended_processes == 1)
		wording_add(text, " of these were left by 1 process that has ended");
	else
		wording_add(text, " of these were left by %" PRIu64 " processes that have ended",
			    row->ended_processes);
}

static void add_threads(struct wording *text, const struct profile *profile, const struct row *row)
{
	for (size_t i = 0; i < row->comm_total_count && add_separator(text, ", "); i++)
		wording_add(text, "%.*s (%s)", MAX_ITEM, row->comm_totals[i].comm ?: "<...>",
			    wording_each(profile, row->comm_totals[i].live, 0).text);
}

static void add_processes(struct wording *text, const struct profile *profile,
			  const struct row *row)
{
	for (size_t i = 0; i < row->process_count && add_separator(text, ", "); i++) {
		const struct process_total *process = &row->processes[i];

		wording_add(text, "%" PRIu32 " %.*s (%s)", process->pid, MAX_ITEM,
			    process->arguments ?: "", wording_each(profile, process->live, 0).text);
	}
}

/* We do not mention that a launched command has ended, if each of its programs ran only once. */
static bool shows_ended(const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (row->ended_processes > 1 || row->ended.objects != row->live.objects)
			return true;
	}
	return profile->memory[MEMORY_BEFORE] != 0;
}

static void add_census_notes(struct notes *notes, const struct note_context *context,
			     const struct row *row)
{
	const char *root = holder_path_root(row->stack);
	const char *excuse = wording_excuse(row->evidence.excuse);

	if (context->audience == FOR_PEOPLE && strcmp(root, LOST_HOLDER) != 0 &&
	    strcmp(root, UNKNOWN_HOLDER) != 0)
		wording_add(add_note(notes, "held by"), "%s", root);
	if (excuse)
		wording_add(add_note(notes, row->verdicts & VERDICT_UNREACHABLE ? "perhaps lost" :
										  "doubt"),
			    "%.*s", (int)strcspn(excuse, "\n"), excuse);
	if (row->stack->space == SPACE_PAGES && row->verdicts & VERDICT_UNREACHABLE)
		wording_add(add_note(notes, "caveat"), PAGES_CAVEAT);
	if (row->evidence.offset.bytes)
		wording_add(add_note(notes, "offset"),
			    "decreases under the same root make up for %s of the gain",
			    units_size(row->evidence.offset.bytes).text);
	if (row->text_sample)
		wording_add(add_note(notes, "text"), "\"%s\"", row->text_sample);
}

static struct wording describe_tally(const struct note_context *context, struct tally tally)
{
	const struct profile *profile = context->profile;
	struct wording text = wording_make("%s", profile->origin.sample_interval ? "about " : "");
	bool sizes = profile->origin.traits & ORIGIN_SIZES;

	if (context->audience == FOR_SCRIPTS)
		return wording_live(profile, tally);
	if (sizes && profile->difference)
		wording_add(&text, "%s", wording_change(tally.bytes).text);
	else if (sizes)
		wording_add(&text, "%s", units_size(tally.bytes).text);
	if (profile->origin.traits & ORIGIN_COUNTS)
		wording_add(&text, "%s%s", sizes ? " in " : "",
			    wording_count(tally.objects, "object").text);
	return text;
}

/* Only all objects make 100%, and only none make 0%. */
static struct wording temporary_share(const struct churn *churn)
{
	double share =
		100 * (double)churn->temporary.objects / (double)MAX(churn->allocated.objects, 1);

	if (share > 0 && share < 100)
		return wording_make("%.1f%%", MAX(0.1, MIN(share, 99.9)));
	return wording_make("%.0f%%", share);
}

/* People get on one line what the measure itself does not give. */
static void add_other_counts(struct notes *notes, const struct note_context *context,
			     const struct churn *churn)
{
	const struct profile *profile = context->profile;
	bool has_share =
		!profile->difference && profile->origin.measures & measure_bit(MEASURE_TEMPORARY);
	struct wording *text;

	if (profile->measure == MEASURE_ALLOCATED) {
		if (has_share)
			wording_add(add_note(notes, "temporary"), "%s of the allocations",
				    temporary_share(churn).text);
		return;
	}
	text = add_note(notes, "allocated");
	*text = describe_tally(context, churn->allocated);
	if (has_share)
		wording_add(text, ", %s temporary", temporary_share(churn).text);
}

static void add_churn_notes(struct notes *notes, const struct note_context *context,
			    const struct row *row)
{
	struct wording lifetime = wording_lifetime(context->profile, row, context->audience);

	if (context->audience == FOR_PEOPLE)
		add_other_counts(notes, context, &row->churn);
	else if (context->profile->measure == MEASURE_TEMPORARY)
		*add_note(notes, "allocated") = describe_tally(context, row->churn.allocated);
	else if (!tally_empty(row->churn.temporary))
		*add_note(notes, "temporary") = describe_tally(context, row->churn.temporary);
	if (lifetime.text[0])
		*add_note(notes, "lifetime") = lifetime;
}

struct note_context note_context_make(const struct profile *profile, const struct view *view,
				      enum audience audience)
{
	return (struct note_context){ profile, view, audience,
				      !profile->difference && shows_ended(profile) };
}

struct notes notes_of(const struct note_context *context, const struct row *row)
{
	const struct profile *profile = context->profile;
	struct notes notes = { 0 };

	if (profile_is_census(profile))
		add_census_notes(&notes, context, row);
	else if (row->holder.root)
		add_holder(add_note(&notes, "held by"), context, row);
	if (profile->measure)
		add_churn_notes(&notes, context, row);
	if (row->stack->cache)
		add_cache(add_note(&notes, "cache"), context, row);
	if (row->contents)
		wording_add(add_note(&notes, "contents"), "%s", row->contents);
	if (context->shows_ended && !tally_empty(row->ended))
		add_ended(add_note(&notes, "ended"), context, row);
	if (context->audience == FOR_SCRIPTS)
		return notes;
	if (row->process_count)
		add_processes(add_note(&notes, "processes"), profile, row);
	if (row->comm_total_count)
		add_threads(add_note(&notes, "threads"), profile, row);
	if (wording_detail(row->stack->detail))
		wording_add(add_note(&notes, "note"), "%s", wording_detail(row->stack->detail));
	return notes;
}
