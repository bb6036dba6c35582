// SPDX-License-Identifier: GPL-2.0
/* The first line has the verdict, the size and the line to change. Notes and callers follow. */
#include "brief_finding.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/findings/finding_churn.h"
#include "analysis/short_name.h"
#include "call_lines.h"
#include "reports/measure_wording.h"
#include "util/array.h"
#include "util/base.h"

#define GAP "  "
/* With a heading and the sums, this many lines of findings make a screen of 40. */
#define ROOM 35
/* A finding gets at least this many lines of calls, if it has them, or else only its first line. */
#define FAIR_CALL_LINES 5
#define MOST_CALL_LINES 20

struct shown_finding {
	const struct finding *finding;
	struct call_tree tree;
	struct notes notes;
	size_t call_lines;
};

/* The function's name is cut to leave room for the source line. */
static void print_owner(struct screen *screen, const struct call *owner)
{
	struct wording place = owner->frame ? call_place(owner) : (struct wording){ "" };
	size_t reserved = screen->column + MIN(screen_width(place.text), MAX_PLACE) + 2;
	struct label made_up, shortened;

	screen_style(screen, SCREEN_BOLD);
	screen_put(screen,
		   owner->frame ? short_name(call_name(owner, &made_up), true, &shortened) :
				  "[unknown]",
		   SCREEN_COLUMNS - MIN(reserved, SCREEN_COLUMNS));
	if (place.text[0]) {
		screen_printf(screen, GAP);
		screen_put(screen, place.text, MAX_PLACE);
	}
	screen_style(screen, SCREEN_PLAIN);
}

static void print_first_line(struct screen *screen, const struct profile *profile,
			     const struct finding *finding, bool with_space)
{
	bool suspect = finding->verdict != VERDICT_RETAINED;
	const char *plain = profile->difference ? "grew" : "live";

	if (!profile->measure) {
		screen_style(screen, suspect ? SCREEN_RED : "");
		screen_printf(screen, "%s", suspect ? verdict_name(finding->verdict) : plain);
		screen_style(screen, suspect ? SCREEN_PLAIN : "");
		screen_printf(screen, GAP);
	}
	if (finding->verdict == VERDICT_GROWING)
		screen_printf(screen, "%s, %s", wording_each(profile, finding->live, 0).text,
			      wording_rate(profile, finding->per_hour, finding->row->evidence.span,
					   FOR_PEOPLE)
				      .text);
	else
		screen_printf(screen, "%s", wording_rounded(profile, finding->live).text);
	if (with_space)
		screen_printf(screen, " (%s)", space_traits[finding->row->stack->space].name);
	screen_printf(screen, GAP);
	print_owner(screen, &finding->owner);
}

/* A finding that has no room for its notes still tells how long its objects live. */
static void print_lifetime(struct screen *screen, const struct finding *finding)
{
	struct churn churn = finding_churn(finding, false);
	struct wording median = wording_median(&churn.lifetime);

	if (churn.lifetime.unfreed > churn.lifetime.freed)
		screen_printf(screen, GAP "%snot freed", churn.lifetime.freed ? "mostly " : "");
	else if (median.text[0])
		screen_printf(screen, GAP "lived %s", median.text);
}

static struct wording *add_note(struct notes *notes, const char *label)
{
	if (notes->count == ARRAY_SIZE(notes->items))
		notes->count--;
	notes->items[notes->count] = (struct note){ label };
	return &notes->items[notes->count++].text;
}

/* The first line has the user's call of a library, so this names the function inside that. */
static void add_library_note(struct notes *notes, const struct finding *finding,
			     const struct owner_rules *rules)
{
	struct call owner = stack_owner(finding->row->stack, rules);
	struct label made_up, shortened;

	if (!owner.frame || !frame_function(owner.frame) || call_equal(&owner, &finding->owner))
		return;
	wording_add(add_note(notes, "allocated in"), "%.80s of %.60s%s",
		    short_name(call_name(&owner, &made_up), false, &shortened),
		    frame_library(owner.frame), finding->stacks > 1 ? ", among others" : "");
}

struct process_totals {
	struct process_total *items;
	size_t count, capacity;
};

static int compare_processes(const void *left, const void *right)
{
	const struct process_total *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: name_compare(a->arguments, b->arguments);
}

/* Adds up what each process has in all of a finding's rows, and puts the largest first. */
static int sum_processes(struct process_totals *sums, const struct finding *finding)
{
	size_t kept = 0;

	for (const struct finding_row *part = finding->rows; part; part = part->next) {
		for (size_t i = 0; i < part->row->process_count; i++) {
			if (ARRAY_PUSH(sums->items, sums->count, sums->capacity,
				       part->row->processes[i]))
				return -ENOMEM;
		}
	}
	if (!sums->count)
		return 0;
	qsort(sums->items, sums->count, sizeof(*sums->items), compare_processes);
	for (size_t i = 0; i < sums->count; i++) {
		if (kept && !compare_processes(&sums->items[kept - 1], &sums->items[i]))
			tally_add(&sums->items[kept - 1].live, sums->items[i].live);
		else
			sums->items[kept++] = sums->items[i];
	}
	sums->count = kept;
	qsort(sums->items, sums->count, sizeof(*sums->items), process_total_compare);
	return 0;
}

/* The notes are those of the leading row, but those on processes are of all its rows. */
static int make_notes(struct notes *notes, const struct note_context *context,
		      const struct finding *finding)
{
	const struct view *view = context->view;
	struct row row = *finding->row;
	struct process_totals processes = { 0 };
	int err = sum_processes(&processes, finding);

	row.processes = processes.items;
	row.process_count = processes.count;
	row.ended = finding->ended;
	row.ended_processes = finding->ended_processes;
	row.churn = finding_churn(finding, false);
	row.churn_before = finding_churn(finding, true);
	*notes = notes_of(context, &row);
	free(processes.items);
	add_library_note(notes, finding, &view->owners);
	if (view->copies)
		wording_add(add_note(notes, "each"), "%s per copy",
			    wording_each(context->profile, finding->live, view->copies).text);
	return err;
}

static void print_proof(struct screen *screen, const struct finding *finding)
{
	struct tally heads = finding->live;

	tally_subtract(&heads, finding->indirect);
	screen_printf(screen, BRIEF_INDENT "no pointer leads to ");
	if (heads.objects > 0 && finding->indirect.objects > 0)
		screen_line(screen, "%s of them, which hold%s the other %s",
			    wording_number(heads.objects).text, heads.objects == 1 ? "s" : "",
			    wording_number(finding->indirect.objects).text);
	else
		screen_line(screen, "%s%s", finding->live.objects == 1 ? "it" : "them",
			    finding_is_indirect(finding) ? " except from other lost objects" : "");
}

static void print_details(struct screen *screen, const struct profile *profile,
			  const struct shown_finding *shown)
{
	const struct finding *finding = shown->finding;

	if (finding->verdict == VERDICT_UNREACHABLE)
		print_proof(screen, finding);
	for (size_t i = 0; i < shown->notes.count; i++) {
		const char *label = shown->notes.items[i].label;

		screen_printf(screen, BRIEF_INDENT "%s%s", label, strchr(label, ' ') ? " " : ": ");
		screen_line(screen, "%s", shown->notes.items[i].text.text);
	}
	call_lines_print(screen, BRIEF_INDENT, profile, &shown->tree, shown->call_lines);
}

/* Counts the lines that details add to a finding, with the empty line after them. */
static size_t height_of_details(const struct shown_finding *shown)
{
	return 1 + (shown->finding->verdict == VERDICT_UNREACHABLE) + shown->notes.count +
	       call_lines_count(&shown->tree, shown->call_lines);
}

/* Returns how many findings get their details. They take turns at what is left over. */
static size_t share_room(struct shown_finding *shown, size_t count)
{
	size_t used = 1 + count, detailed = 0;

	for (; detailed < count; detailed++) {
		size_t height;

		shown[detailed].call_lines = FAIR_CALL_LINES;
		height = height_of_details(&shown[detailed]);
		if (detailed && used + height > ROOM)
			break;
		used += height;
	}
	for (size_t limit = FAIR_CALL_LINES + 1; limit <= MOST_CALL_LINES; limit++) {
		for (struct shown_finding *one = shown; one < shown + detailed; one++) {
			size_t more = call_lines_count(&one->tree, limit) -
				      call_lines_count(&one->tree, one->call_lines);

			if (used + more > ROOM)
				continue;
			one->call_lines = limit;
			used += more;
		}
	}
	return detailed;
}

int brief_findings_print(struct screen *screen, const struct note_context *context,
			 const struct findings *findings, size_t count, bool with_space)
{
	const struct profile *profile = context->profile;
	struct shown_finding *shown = calloc(count + 1, sizeof(*shown));
	size_t detailed = count;
	int err = shown ? 0 : -ENOMEM;

	for (size_t i = 0; !err && i < count; i++) {
		shown[i].finding = &findings->items[i];
		shown[i].call_lines = MAX_CALL_LINES;
		err = make_notes(&shown[i].notes, context, shown[i].finding);
		if (!err)
			err = call_tree_make(&shown[i].tree, profile, shown[i].finding,
					     &context->view->owners);
	}
	if (!err && !context->view->top)
		detailed = share_room(shown, count);
	for (size_t i = 0; !err && i < count; i++) {
		if (i <= detailed)
			screen_end_line(screen);
		print_first_line(screen, profile, shown[i].finding, with_space);
		if (i >= detailed && profile->measure)
			print_lifetime(screen, shown[i].finding);
		screen_end_line(screen);
		if (i < detailed)
			print_details(screen, profile, &shown[i]);
	}
	for (size_t i = 0; shown && i < count; i++)
		call_tree_release(&shown[i].tree);
	free(shown);
	return err;
}
