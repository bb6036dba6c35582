/* The first line has the verdict, the size and the line to change. Notes and callers follow. */
#include "brief_finding.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/short_name.h"
#include "call_chain.h"
#include "util/base.h"

#define GAP "  "
#define MAX_PLACE 48 /* columns */

/* Returns a place such as "planted.c:50", or else the library. */
static struct wording place_of(const struct call *owner)
{
	struct wording place = { "" };

	if (owner->line && owner->line->file) {
		wording_add(&place, "%s", path_base(owner->line->file));
		if (owner->line->number)
			wording_add(&place, ":%" PRIu32, owner->line->number);
	} else if (frame_function(owner->frame) && frame_library(owner->frame)) {
		wording_add(&place, "%s", frame_library(owner->frame));
	}
	return place;
}

/* The function's name is cut to leave room for the source line. */
static void print_owner(struct screen *screen, const struct call *owner)
{
	struct wording place = owner->frame ? place_of(owner) : (struct wording){ "" };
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

	screen_style(screen, suspect ? SCREEN_RED : "");
	screen_printf(screen, "%s", suspect ? verdict_name(finding->verdict) : plain);
	screen_style(screen, suspect ? SCREEN_PLAIN : "");
	if (finding->verdict == VERDICT_GROWING)
		screen_printf(screen, GAP "%s, %s", wording_each(profile, finding->live, 0).text,
			      wording_rate(profile, finding->per_hour, finding->row->evidence.span,
					   FOR_PEOPLE)
				      .text);
	else
		screen_printf(screen, GAP "%s", wording_rounded(profile, finding->live).text);
	if (with_space)
		screen_printf(screen, " (%s)", space_traits[finding->row->stack->space].name);
	screen_printf(screen, GAP);
	print_owner(screen, &finding->owner);
	screen_end_line(screen);
}

/*
 * Prints the notes of the finding's first row. What ended processes left is that of all its rows.
 */
static void print_notes(struct screen *screen, const struct note_context *context,
			const struct finding *finding)
{
	struct row row = *finding->row;
	struct notes notes;

	row.ended = finding->ended;
	row.ended_processes = finding->ended_processes;
	notes = notes_of(context, &row);
	for (size_t i = 0; i < notes.count; i++) {
		const char *label = notes.items[i].label;

		screen_printf(screen, BRIEF_INDENT "%s%s", label, strchr(label, ' ') ? " " : ": ");
		screen_line(screen, "%s", notes.items[i].text.text);
	}
}

void brief_finding_print(struct screen *screen, const struct note_context *context,
			 const struct finding *finding, bool with_space)
{
	const struct view *view = context->view;
	const struct row *row = finding->row;

	screen_end_line(screen);
	print_first_line(screen, context->profile, finding, with_space);
	if (finding->verdict == VERDICT_UNREACHABLE) {
		screen_printf(screen, BRIEF_INDENT "no pointer leads to %s",
			      finding->live.objects == 1 ? "it" : "them");
		if (finding->indirect.objects == finding->live.objects && finding->live.objects)
			screen_printf(screen, ", but from other lost objects");
		screen_end_line(screen);
	}
	print_notes(screen, context, finding);
	if (view->copies)
		screen_line(screen, BRIEF_INDENT "%s per copy",
			    wording_each(context->profile, finding->live, view->copies).text);
	if (!row->stack->depth)
		return;
	screen_printf(screen, BRIEF_INDENT);
	if (finding->stacks > 1)
		screen_printf(screen, "%zu stacks, such as ", finding->stacks);
	call_chain_print(screen, row->stack, &view->owners);
	screen_end_line(screen);
}
