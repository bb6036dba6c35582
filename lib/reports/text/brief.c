// SPDX-License-Identifier: GPL-2.0
/*
 * The brief style: the findings, for a person, on one screen. The conclusion comes first, and each
 * finding opens with the line of code to change. Scripts should not read it, since its shape may
 * change.
 */
#include <signal.h>
#include <string.h>

#include "analysis/findings/findings.h"
#include "analysis/findings/user_calls.h"
#include "analysis/short_name.h"
#include "analysis/stack_pattern.h"
#include "brief_finding.h"
#include "unexplained.h"
#include "util/base.h"
#include "util/str.h"
#include "util/units.h"

#define DEFAULT_TOP 8
#define DEFAULT_TOP_LIVE 5
#define MAX_WARNINGS 3
#define MAX_ENDINGS 3
#define MAX_TARGET 60 /* columns */

struct brief {
	const struct profile *profile; /* whose rows are shown */
	/* The run itself, which differs if `profile` is a baseline's difference. */
	const struct profile *run;
	const struct view *view;
	struct totals totals;
	struct findings findings;
	struct unexplained unexplained;
	size_t shown;
	struct screen screen;
};

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static bool lacks_evidence(const struct profile *profile)
{
	return profile_judge(profile, (struct gate_rule){ 0 }).obstacle != OBSTACLE_NONE;
}

/* What --only has left out is of no interest. */
static bool has_untraced_growth(const struct brief *brief)
{
	return brief->unexplained.account.growth.text[0] && !brief->run->only_count;
}

static void print_untraced_growth(struct brief *brief)
{
	const struct account *account = &brief->unexplained.account;
	struct screen *screen = &brief->screen;

	screen_end_line(screen);
	screen_style(screen, SCREEN_RED);
	screen_printf(screen, "%s", verdict_name(VERDICT_GROWING));
	screen_style(screen, SCREEN_PLAIN);
	screen_line(screen, "  %s  [no stack]", account->growth.text);
	screen_line(&brief->screen, BRIEF_INDENT "mostly %s", account->growing_part.text.text);
	screen_line(&brief->screen, BRIEF_INDENT "%s", account->growing_part.hint);
}

static void print_heading(struct brief *brief)
{
	const struct findings *findings = &brief->findings;
	const struct origin *origin = &brief->run->origin;
	struct wording moment = wording_moment(brief->run);
	size_t count = (findings->kind == FINDINGS_LIVE ? 0 : findings->count) +
		       has_untraced_growth(brief);
	struct screen *screen = &brief->screen;

	if (count)
		screen_printf(screen, "%zu finding%s", count, plural(count));
	else if (findings->kind == FINDINGS_LIVE && brief->shown)
		screen_printf(screen, "%s",
			      moment.text[0] ? "What was live" : "What is still live");
	else
		screen_printf(screen, "No findings");
	if (origin->target) {
		screen_printf(screen, " in ");
		screen_put(screen,
			   screen_width(origin->target) > MAX_TARGET ? path_base(origin->target) :
								       origin->target,
			   MAX_TARGET);
	}
	if (brief->profile != brief->run)
		screen_printf(screen, " since the baseline");
	if (moment.text[0])
		screen_printf(screen, " %s", moment.text);
	else if (profile_watched(brief->run))
		screen_printf(screen, ", watched for %s",
			      units_time(profile_watched(brief->run)).text);
	screen_printf(screen, "%s", wording_gate_remark(brief->view->gate));
	if (brief->unexplained.account.unexplained && brief->unexplained.account.change > 0)
		screen_printf(screen, "; resident size grew by %s",
			      units_size(brief->unexplained.account.change).text);
	else if (brief->unexplained.caches.count)
		screen_printf(screen, "; slab caches grew");
	else if (!brief->view->gate && lacks_evidence(brief->run))
		screen_printf(screen, "; evidence is missing");
	screen_end_line(screen);
	if (brief->run->difference) {
		screen_line(&brief->screen, "before: %s", wording_side(brief->run, false).text);
		screen_line(&brief->screen, "after:  %s", wording_side(brief->run, true).text);
	}
}

/* Of many targets, those that ended badly are named. */
static void print_endings(struct brief *brief)
{
	const struct profile *run = brief->run;
	size_t named = 0;

	for (size_t i = 0; i < run->ending_count && named < MAX_ENDINGS; i++) {
		if (run->ending_count > MAX_ENDINGS && ending_is_success(&run->endings[i]))
			continue;
		screen_line(&brief->screen, "%s.", wording_ending(&run->endings[i]).text);
		named++;
	}
	if (named < run->ending_count)
		screen_line(&brief->screen, "%zu %starget%s %s.", run->ending_count - named,
			    named ? "more " : "", plural(run->ending_count - named),
			    named < MAX_ENDINGS ? "exited with status 0" : "ended");
}

/* What a space holds besides the findings that were shown. */
struct remainder {
	struct tally tally;
	size_t stacks;
};

static void add_to(struct remainder *remainder, struct tally tally, size_t stacks)
{
	tally_add(&remainder->tally, tally);
	remainder->stacks += stacks;
}

/* Starts a line with "slab: 4.0 MB" if there is anything to tell. */
static bool begin_remainder(struct brief *brief, const struct space_total *space,
			    struct remainder remainder)
{
	if (!remainder.stacks)
		return false;
	if (brief->totals.count > 1)
		screen_printf(&brief->screen, "%s: ", space_traits[space->kind].name);
	screen_printf(&brief->screen, "%s", wording_each(brief->profile, remainder.tally, 0).text);
	return true;
}

static void print_hidden_findings(struct brief *brief, const struct space_total *space)
{
	struct remainder hidden = { 0 };

	for (size_t i = brief->shown; i < brief->findings.count; i++) {
		if (brief->findings.items[i].row->stack->space == space->kind)
			add_to(&hidden, brief->findings.items[i].live, 1);
	}
	if (!begin_remainder(brief, space, hidden))
		return;
	screen_line(&brief->screen, " is in %zu more finding%s; --top %zu shows all.",
		    hidden.stacks, plural(hidden.stacks), brief->findings.count);
}

/* Sums up the certain rows that are no findings, or are merely live and were not shown. */
static void print_other_rows(struct brief *brief, const struct space_total *space)
{
	const struct findings *findings = &brief->findings;
	const struct profile *profile = brief->profile;
	bool calm = profile_has_verdicts(profile) && !brief->unexplained.account.unexplained &&
		    !brief->unexplained.caches.count && !lacks_evidence(brief->run);
	struct remainder rest = { 0 };

	for (const struct row *row = space->rows; row < space->rows + space->certain_rows; row++) {
		if (tally_empty(row->live) ||
		    findings_include(findings->kind, profile, brief->view->gate, row))
			continue;
		add_to(&rest, row->live, 1);
		calm &= row->verdicts == VERDICT_RETAINED && !evidence_is_open(&row->evidence);
	}
	for (size_t i = brief->shown; findings->kind == FINDINGS_LIVE && i < findings->count; i++) {
		const struct finding *finding = &findings->items[i];

		if (finding->row->stack->space != space->kind)
			continue;
		add_to(&rest, finding->live, finding->stacks);
		calm &= finding->row->verdicts && !evidence_is_open(&finding->row->evidence);
	}
	if (!begin_remainder(brief, space, rest))
		return;
	if (profile->difference)
		screen_printf(&brief->screen, " is the change in %zu other stack%s", rest.stacks,
			      plural(rest.stacks));
	else
		screen_printf(&brief->screen, " %sis live in %zu stack%s%s",
			      brief->shown ? "more " : "", rest.stacks, plural(rest.stacks),
			      calm ? ", with no sign of a leak" : "");
	if (!brief->shown && findings->kind == FINDINGS_LIVE && !brief->view->gate)
		screen_line(&brief->screen, "; --top %d shows the largest.", DEFAULT_TOP_LIVE);
	else
		screen_line(&brief->screen, "; --style leak lists %s",
			    rest.stacks == 1 ? "it." : "them.");
}

/* One line is enough for all spaces, once a gate has passed and there is nothing to show. */
static bool print_passed_spaces(struct brief *brief)
{
	const struct judgement *gate = brief->view->gate;
	const char *before = "Still live: ";

	if (!gate || gate->outcome != GATE_PASSED || brief->shown || brief->profile->difference ||
	    !(brief->profile->origin.spaces & 1U << SPACE_SLAB) || brief->totals.count < 2)
		return false;
	for (size_t i = 0; i < brief->totals.count; i++) {
		const struct space_total *space = &brief->totals.spaces[i];
		struct tally live = { 0 };

		for (size_t row = 0; row < space->certain_rows; row++)
			tally_add(&live, space->rows[row].live);
		if (tally_empty(live))
			continue;
		screen_printf(&brief->screen, "%s%s %s", before, space_traits[space->kind].name,
			      wording_each(brief->profile, live, 0).text);
		before = ", ";
	}
	if (*before == ',')
		screen_line(&brief->screen, "; --style leak lists it.");
	return true;
}

static void print_uncertain_rows(struct brief *brief, const struct space_total *space)
{
	struct remainder uncertain = { 0 };
	const struct row *first = NULL;

	for (size_t i = space->certain_rows; i < space->row_count; i++) {
		if (tally_empty(space->rows[i].live))
			continue;
		first = first ? first : &space->rows[i];
		add_to(&uncertain, space->rows[i].live, 1);
	}
	if (!first || !begin_remainder(brief, space, uncertain))
		return;
	screen_line(&brief->screen, " in %zu stack%s may have been freed%s: %s.", uncertain.stacks,
		    plural(uncertain.stacks), uncertain.stacks > 1 ? "; of the first" : "",
		    wording_uncertainty(first->uncertainty, NULL).text);
}

static void print_remainders(struct brief *brief)
{
	bool summed_up = print_passed_spaces(brief);

	for (size_t i = 0; i < brief->totals.count; i++) {
		if (brief->findings.kind != FINDINGS_LIVE)
			print_hidden_findings(brief, &brief->totals.spaces[i]);
		if (!summed_up)
			print_other_rows(brief, &brief->totals.spaces[i]);
		print_uncertain_rows(brief, &brief->totals.spaces[i]);
	}
}

/*
 * A scan has looked at all that is live, and found none of it lost. That says little of a target
 * that was killed, perhaps for its size.
 */
static bool is_cleared_by_scan(const struct brief *brief)
{
	const struct profile *profile = brief->profile;

	for (size_t i = 0; i < profile->ending_count; i++) {
		if (profile->endings[i].code == SIGKILL && profile->endings[i].kind != ENDING_EXIT)
			return false;
	}
	return brief->findings.kind == FINDINGS_LIVE && profile->origin.traits & ORIGIN_SCANS &&
	       profile->moment == MOMENT_END && profile_has_verdicts(profile) &&
	       !profile_lacks(profile, MISSING_DEFAULT_SCAN) && !lacks_evidence(profile);
}

static struct tally suppressed_by_user(const struct profile *run)
{
	struct tally sum = { 0 };

	for (size_t i = 0; i < run->suppressed_count; i++) {
		if (!run->suppressed[i].built_in)
			tally_add(&sum, run->suppressed[i].matched);
	}
	return sum;
}

/* That no row is live does not mean that every block was freed. */
static const char *nothing_live(const struct brief *brief)
{
	const struct profile *profile = brief->profile;

	if (profile->difference || profile->measure)
		return wording_nothing_live(profile);
	if (!tally_empty(suppressed_by_user(profile)))
		return "All that is still live is suppressed.";
	if (wording_has_unjudged_exec(profile))
		return "No traced block is still live, but an exec has taken some away.";
	return wording_nothing_live(profile);
}

/* Says what the evidence shows, or which option would tell, if there are no findings to do so. */
static const char *conclusion(const struct brief *brief)
{
	const struct profile *profile = brief->profile;

	if (has_untraced_growth(brief))
		return NULL;
	if (!rows_have_live(profile->rows, profile->row_count))
		return nothing_live(brief);
	if (is_cleared_by_scan(brief) && !brief->view->gate)
		return profile->memory[MEMORY_BEFORE] ?
			       "The scan found nothing unreachable among the traced blocks." :
			       "The scan found nothing unreachable.";
	if (brief->findings.kind != FINDINGS_LIVE || !brief->shown)
		return NULL;
	if (!profile_has_verdicts(profile))
		return "This evidence cannot tell a leak from memory that is still in use.";
	if (profile->origin.sample_interval && !(profile->origin.traits & ORIGIN_SCANS))
		return "Live memory need not be a leak: a census tells what no pointer leads to.";
	if (!(profile->origin.traits & ORIGIN_SCANS))
		return "Live memory need not be a leak: --scan tells whether any pointer leads to it.";
	if (profile_lacks(brief->run, MISSING_DEFAULT_SCAN))
		return "The scan left some of it out, so it cannot tell whether that has leaked.";
	return NULL;
}

/* With nothing to show beneath it, the conclusion shares its line with the sum of what is live. */
static void print_conclusion(struct brief *brief)
{
	const char *text = conclusion(brief);
	const struct totals *totals = &brief->totals;

	if (!text)
		return;
	screen_printf(&brief->screen, "%s", text);
	if (!brief->shown && brief->findings.count && totals->count == 1)
		screen_printf(&brief->screen, " ");
	else
		screen_end_line(&brief->screen);
}

static void print_suppressed(struct brief *brief)
{
	const struct profile *run = brief->run;
	struct tally sum = suppressed_by_user(run);

	if (tally_empty(sum))
		return;
	screen_line(&brief->screen, "NOTE: --suppress has left out %s",
		    wording_rounded(run, sum).text);
}

/* A suite may run an installed program of which its user knows nothing, as meson runs perl. */
static bool is_guest_of_suite(const struct brief *brief, const struct frame *frame)
{
	return brief->run->left_out_count && frame->module &&
	       (str_starts_with(frame->module->path, "/usr/bin/") ||
		str_starts_with(frame->module->path, "/bin/"));
}

/* Says how to get source lines, if the first finding has none. */
static void print_hint_on_lines(struct brief *brief)
{
	const struct call *owner = brief->shown ? &brief->findings.items[0].owner : NULL;
	const char *library = owner && owner->frame ? frame_library(owner->frame) : NULL;

	if (!library || (owner->line && owner->line->file) ||
	    !profile_has_verdicts(brief->profile) || !strcmp(library, JIT_MODULE_PATH))
		return;
	if (is_guest_of_suite(brief, owner->frame)) {
		screen_line(&brief->screen,
			    "NOTE: if %s is not under test, --skip %s leaves it out", library,
			    library);
		return;
	}
	if (call_is_rust_entry(owner))
		screen_line(&brief->screen,
			    "NOTE: the test's own frames were inlined; --comm names its thread");
	screen_line(&brief->screen, "NOTE: for source lines in %s, %s", library,
		    frame_is_in_kernel_module(owner->frame) ?
			    "give --debug-dir the folder of its .ko" :
			    "build it with -g, or install its debug package");
}

/* A stack that idle time leaves open is no finding, but it is the first place to look. */
static void print_open_question(struct brief *brief)
{
	const struct profile *profile = brief->profile;
	const struct row *largest = NULL;
	struct label made_up, shortened;
	struct call owner;

	for (const struct row *row = profile->rows; row < profile->rows + profile->row_count;
	     row++) {
		if (row->evidence.open && (!largest || row->live.bytes > largest->live.bytes))
			largest = row;
	}
	if (!largest)
		return;
	owner = stack_owner(largest->stack, &brief->view->owners);
	screen_line(&brief->screen, "NOTE: %s from %.80s %s",
		    wording_each(profile, largest->live, 0).text,
		    owner.frame ? short_name(call_name(&owner, &made_up), true, &shortened) :
				  "[unknown]",
		    largest->evidence.open == OPEN_IDLE ?
			    "grew until the target went idle" :
			    "may be growing, or replace older blocks");
}

static void print_limits(struct brief *brief)
{
	const struct judgement *gate = brief->view->gate;
	const struct profile *run = brief->run;
	struct caveats caveats = wording_limits(run);
	const struct account *account = &brief->unexplained.account;
	struct unexplained rest = brief->unexplained;

	/* The growth has been shown as a finding, with its hint. */
	rest.account.growth.text[0] = '\0';
	unexplained_print(&rest, brief->screen.out);
	if (!account->unexplained && account->before.text[0])
		screen_line(&brief->screen, "NOTE: %s", account->before.text);
	print_open_question(brief);
	print_hint_on_lines(brief);
	print_suppressed(brief);
	for (size_t i = 0; i < caveats.count; i++)
		screen_line(&brief->screen, "NOTE: %s", caveats.items[i].text);
	/* The first lines of the run's warnings say what is missing. */
	for (size_t i = 0; profile_is_incomplete(run) && i < MIN(run->warning_count, MAX_WARNINGS);
	     i++)
		screen_line(&brief->screen, BRIEF_INDENT "%.*s",
			    (int)strcspn(run->warnings[i], "\n"), run->warnings[i]);
	if (!gate || gate->outcome == GATE_PASSED || brief->view->gate_is_told_beside)
		return;
	caveats = wording_gate(gate, false);
	for (size_t i = 0; i < caveats.count; i++)
		screen_line(&brief->screen, "GATE: %s", caveats.items[i].text);
}

static size_t count_shown(const struct brief *brief)
{
	const struct view *view = brief->view;

	if (view->top)
		return MIN(view->top, brief->findings.count);
	if (brief->findings.kind != FINDINGS_LIVE)
		return MIN(DEFAULT_TOP, brief->findings.count);
	/* Whoever sets a gate has said that the rest is of no interest, and so has a clean scan. */
	return view->gate || has_untraced_growth(brief) || is_cleared_by_scan(brief) ?
		       0 :
		       MIN(DEFAULT_TOP_LIVE, brief->findings.count);
}

int report_brief(const struct profile *profile, const struct view *view, FILE *out)
{
	const struct profile *judged = view->gate ? view->gate->profile : profile;
	struct brief brief = { judged, profile, view, profile_totals(judged),
			       .screen = { out, view->colour } };
	struct note_context notes = note_context_make(judged, view, FOR_PEOPLE);
	int err = findings_make(&brief.findings, judged, view->gate, &view->owners);

	if (!err)
		err = unexplained_make(&brief.unexplained, profile);
	if (!err) {
		brief.shown = count_shown(&brief);
		print_heading(&brief);
		print_endings(&brief);
		print_conclusion(&brief);
		err = brief_findings_print(&brief.screen, &notes, &brief.findings, brief.shown,
					   brief.totals.count > 1);
	}
	if (!err) {
		if (has_untraced_growth(&brief))
			print_untraced_growth(&brief);
		if (brief.shown || has_untraced_growth(&brief))
			screen_end_line(&brief.screen);
		print_remainders(&brief);
		print_limits(&brief);
	}
	unexplained_release(&brief.unexplained);
	findings_release(&brief.findings);
	return err;
}
