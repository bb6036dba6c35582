// SPDX-License-Identifier: GPL-2.0
/* The one screen of a census: its account, its holders, its limits and the next step. */
#include <inttypes.h>
#include <string.h>

#include "census_wording.h"
#include "holding_lines.h"
#include "kernel_screen.h"
#include "kernel_wording.h"
#include "util/str.h"
#include "util/units.h"

#define MAX_TARGET 60 /* columns */
/* Less memory than this is not worth any advice. */
#define NOTABLE_BYTES ((int64_t)MIB)

struct census_screen {
	/* This is the census itself, and `profile` is its change if there is a baseline. */
	const struct profile *run, *profile;
	const struct view *view;
	struct memory_split split;
	struct holding_facts facts;
	struct screen screen;
};

static void print_target(struct census_screen *page)
{
	const char *target = page->run->origin.target;

	if (origin_is_kernel_census(&page->run->origin)) {
		screen_put(&page->screen, target ? target : "several kernels", MAX_TARGET);
		return;
	}
	if (!target)
		target = page->run->difference ? "two programs" : "several programs";
	if (page->run->census.is_of_core && !page->run->difference)
		screen_printf(&page->screen, "the core of ");
	screen_put(&page->screen, screen_width(target) > MAX_TARGET ? path_base(target) : target,
		   MAX_TARGET);
	screen_printf(&page->screen, " (%s)", census_allocator_name(&page->run->census));
}

static void print_split(struct census_screen *page)
{
	for (size_t i = 0; i < page->split.count; i++) {
		const struct split_line *line = &page->split.lines[i];

		screen_line(&page->screen, "%*s  %s", SIZE_COLUMNS,
			    wording_bytes(page->profile, line->bytes).text, line->text.text);
	}
}

static void print_account(struct census_screen *page)
{
	screen_style(&page->screen, SCREEN_BOLD);
	screen_printf(&page->screen, "%s %s in ", units_size(page->split.total).text,
		      page->split.measure);
	print_target(page);
	screen_style(&page->screen, SCREEN_PLAIN);
	screen_line(&page->screen, "%s", wording_gate_remark(page->view->gate));
	print_split(page);
}

static void print_change_heading(struct census_screen *page)
{
	uint64_t span = profile_compared_span(page->profile);

	screen_printf(&page->screen, "What changed in ");
	print_target(page);
	if (page->profile != page->run)
		screen_printf(&page->screen, " since the baseline");
	if (span)
		screen_printf(&page->screen, ", over %s", units_time(span).text);
	screen_line(&page->screen, "%s", wording_gate_remark(page->view->gate));
}

static void print_change_of_account(struct census_screen *page)
{
	screen_end_line(&page->screen);
	screen_line(&page->screen, "%s %s in all",
		    wording_bytes(page->profile, page->split.total).text, page->split.measure);
	print_split(page);
}

static struct tally suppressed_by_user(const struct profile *profile)
{
	struct tally sum = { 0 };

	for (size_t i = 0; i < profile->suppressed_count; i++)
		tally_add(&sum, profile->suppressed[i].matched);
	return sum;
}

static void print_all_clear(struct census_screen *page)
{
	const struct profile *profile = page->profile;
	bool is_narrowed = page->run->only_count || !tally_empty(suppressed_by_user(page->run));
	const char *subject = is_narrowed ? "Nothing that is shown" : "Nothing";

	if (page->facts.has_lost_blocks || !census_is_conclusive(profile))
		return;
	if (!profile->difference)
		screen_line(&page->screen, "%s is unreachable.", subject);
	else if (page->facts.has_growth)
		screen_line(&page->screen, "%s has become unreachable.", subject);
	else
		screen_line(&page->screen, "%s has grown, or has become unreachable.", subject);
}

static void print_limits(struct census_screen *page)
{
	const struct profile *profile = page->profile;
	struct tally suppressed = suppressed_by_user(page->run);
	struct wording only = wording_only(profile), missing = wording_incomplete(profile);
	struct screen *screen = &page->screen;

	if (only.text[0])
		screen_line(screen, "NOTE: %s", only.text);
	if (!tally_empty(suppressed))
		screen_line(screen, "NOTE: --suppress has left out %s in %s",
			    wording_bytes(page->run, suppressed.bytes).text,
			    wording_blocks(page->run, suppressed.objects, "blocks").text);
	/* A census gives a warning with each reason, but a damaged snapshot may have lost it. */
	if (missing.text[0] && (!profile->warning_count || profile_lacks(profile, MISSING_DAMAGED)))
		screen_line(screen, "NOTE: %s", missing.text);
	screen_put_warnings(screen, profile->warnings, profile->warning_count);
}

/* Returns the part of the account that is largest, or that has grown most; or NULL. */
static const struct split_line *leading_part(const struct memory_split *split)
{
	const struct split_line *leader = NULL;

	for (const struct split_line *line = split->lines; line < split->lines + split->count;
	     line++) {
		if (line->part != CENSUS_FILES && (!leader || line->bytes > leader->bytes))
			leader = line;
	}
	return leader && leader->bytes >= NOTABLE_BYTES ? leader : NULL;
}

static const char *how_to_trim(const char *allocator)
{
	if (str_starts_with(allocator, "glibc"))
		return " malloc_trim(0) would give its whole pages back.";
	if (str_starts_with(allocator, "jemalloc"))
		return " A purge, by mallctl(\"arena.4096.purge\"), would give its whole pages back.";
	return "";
}

static void print_advice_on_part(struct census_screen *page, const struct split_line *leader)
{
	const struct census_account *account = &page->profile->census;
	const char *share = leader->bytes > page->split.total / 2 ? "Most" : "Much";
	const char *whole = page->profile->difference ? "the growth" : "this memory";

	if (leader->part == CENSUS_FREE)
		screen_line(&page->screen, "%s of %s is free.%s", share, whole,
			    how_to_trim(account->allocator));
	else if (leader->part == CENSUS_STACKS)
		screen_line(&page->screen,
			    "%s of %s is stacks. Look for threads that are never joined.", share,
			    whole);
	else if (leader->part == CENSUS_OTHER && census_knows_allocator(account))
		screen_line(
			&page->screen,
			"%s of %s is outside malloc. Its pieces are guesses, and are never called lost.",
			share, whole);
}

static void print_next_steps(struct census_screen *page)
{
	const struct census_account *account = &page->run->census;
	const struct split_line *leader = leading_part(&page->split);
	bool is_outside = leader && leader->part == CENSUS_OTHER && census_knows_allocator(account);
	struct wording pid = wording_make("PID");

	if (leader)
		print_advice_on_part(page, leader);
	if (page->profile->difference && !page->facts.has_growth)
		return;
	if (account->pid && !account->is_of_core)
		pid = wording_make("%" PRIu32, account->pid);
	screen_line(&page->screen, "For the stacks of what is still %s: perf-prof heap -p %s %s",
		    page->facts.has_lost_blocks ? "growing or being lost" : "growing", pid.text,
		    is_outside && !page->facts.has_lost_blocks ? "--mmap" : "--sample 512K");
	if (!page->profile->difference && !page->facts.has_lost_blocks)
		screen_line(
			&page->screen,
			"For a slow leak: take a census with --json now and another later, and give both to perf-prof diff");
}

/* Tells whether no pointer leads to some objects that are too few to be accused. */
static bool has_small_losses(const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (row->live.objects > 0 && !strcmp(holder_path_root(row->stack), UNKNOWN_HOLDER))
			return true;
	}
	return false;
}

static void print_kernel_all_clear(struct census_screen *page)
{
	if (!has_small_losses(page->profile))
		print_all_clear(page);
	else if (!page->facts.has_lost_blocks && census_is_conclusive(page->profile))
		screen_line(
			&page->screen,
			"Nothing is called unreachable: what has no known holder is as little as a kernel loses at boot.");
}

static int print_kernel(struct census_screen *page)
{
	const struct profile *shown = page->profile;
	struct screen *screen = &page->screen;
	int err = 0;

	if (shown->difference) {
		print_change_heading(page);
	} else {
		screen_style(screen, SCREEN_BOLD);
		screen_printf(screen, "%s of RAM in ",
			      units_size(ram_split_make(shown, 1).total).text);
		print_target(page);
		screen_style(screen, SCREEN_PLAIN);
		screen_line(screen, "%s", wording_gate_remark(page->view->gate));
	}
	kernel_screen_print_account(screen, shown, page->view);
	if (!census_lacks_holders(shown))
		err = holding_lines_print(screen, shown, page->view, false, &page->facts);
	if (err)
		return err;
	screen_end_line(screen);
	print_kernel_all_clear(page);
	print_limits(page);
	return kernel_screen_print_next_steps(screen, shown);
}

int report_census(const struct profile *profile, const struct view *view, FILE *out)
{
	const struct profile *shown = view->gate ? view->gate->profile : profile;
	struct census_screen page = { profile, shown, view, memory_split_make(shown),
				      .screen = { out, view->colour } };
	int err;

	if (origin_is_kernel_census(&shown->origin))
		return print_kernel(&page);
	if (shown->difference)
		print_change_heading(&page);
	else
		print_account(&page);
	err = holding_lines_print(&page.screen, shown, view, shown->census.is_interpreter,
				  &page.facts);
	if (err)
		return err;
	if (shown->difference)
		print_change_of_account(&page);
	screen_end_line(&page.screen);
	print_all_clear(&page);
	print_limits(&page);
	print_next_steps(&page);
	return 0;
}
