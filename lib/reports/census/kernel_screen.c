// SPDX-License-Identifier: GPL-2.0
/* No line here starts with a name from outside. In a difference, the lists have what has grown. */
#include "kernel_screen.h"

#include <string.h>

#include "census_wording.h"
#include "holding_lines.h"
#include "kernel_wording.h"
#include "util/base.h"
#include "util/units.h"

#define TOP_UNRECLAIMABLE 5
#define TOP_RECLAIMABLE 2
#define TOP_CALLERS 3
/* A smaller part of the account gets no line. */
#define LEAST_PART ((int64_t)(256 * KIB))
#define PLAIN_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/"

struct user_lister {
	struct screen *screen;
	const struct profile *profile;
	size_t top;
	/* This is printed before the first line, and is NULL from then on. */
	const char *title;
	struct wording (*describe)(const struct profile *profile, const struct kernel_user *user);
};

static void print_sized(struct screen *screen, const struct profile *profile, int indent,
			int64_t bytes, const char *text)
{
	screen_line(screen, "%*s  %s", SIZE_COLUMNS + indent, wording_bytes(profile, bytes).text,
		    text);
}

static void print_users(struct user_lister *lister, const struct kernel_user *users, size_t count,
			bool reclaimable, size_t usual_top)
{
	size_t left = lister->top ? lister->top : usual_top;

	for (const struct kernel_user *user = users; left && user < users + count; user++) {
		if (user->bytes <= 0 || user->reclaimable != reclaimable)
			continue;
		if (lister->title) {
			screen_end_line(lister->screen);
			screen_line(lister->screen, "%s:", lister->title);
			lister->title = NULL;
		}
		print_sized(lister->screen, lister->profile, 0, user->bytes,
			    lister->describe(lister->profile, user).text);
		left--;
	}
}

static void print_lists(struct screen *screen, const struct profile *profile, size_t top)
{
	const struct kernel_account *account = &profile->kernel;
	struct user_lister caches = { screen, profile, top, "The largest slab caches",
				      wording_cache };
	struct user_lister callers = { screen, profile, top, "The largest callers of vmalloc",
				       wording_vmalloc_caller };

	if (profile->difference) {
		caches.title = "The slab caches that grew most";
		callers.title = "The callers of vmalloc that grew most";
	}
	if (account->caches) {
		print_users(&caches, account->caches, account->cache_count, false,
			    TOP_UNRECLAIMABLE);
		print_users(&caches, account->caches, account->cache_count, true, TOP_RECLAIMABLE);
	}
	if (account->vmalloc_callers)
		print_users(&callers, account->vmalloc_callers, account->vmalloc_caller_count,
			    false, TOP_CALLERS);
}

void kernel_screen_print_account(struct screen *screen, const struct profile *profile,
				 const struct view *view)
{
	struct ram_split split = ram_split_make(profile, LEAST_PART);
	struct wording dying = wording_dying_cgroups(profile);

	for (size_t i = 0; i < ARRAY_SIZE(split.sections); i++) {
		const struct ram_section *section = &split.sections[i];

		screen_style(screen, SCREEN_BOLD);
		screen_printf(screen, "%*s  %s", SIZE_COLUMNS,
			      wording_bytes(profile, section->bytes).text, section->title);
		screen_style(screen, SCREEN_PLAIN);
		screen_end_line(screen);
		for (size_t j = 0; j < section->count; j++)
			print_sized(screen, profile, 2, section->lines[j].bytes,
				    section->lines[j].text);
	}
	print_lists(screen, profile, view->top);
	if (dying.text[0]) {
		screen_end_line(screen);
		screen_line(screen, "%s", dying.text);
	}
}

/* This is something whose stacks a trace can give. */
struct trace_subject {
	enum space_kind space;
	struct wording cache;
	int64_t bytes;
};

static void offer(struct trace_subject *best, enum space_kind space, const char *cache,
		  int64_t bytes)
{
	if (bytes > best->bytes)
		*best = (struct trace_subject){ space, wording_make("%s", cache), bytes };
}

static struct trace_subject largest_in_account(const struct kernel_account *account)
{
	struct trace_subject best = { 0 };

	for (size_t i = 0; i < account->cache_count; i++) {
		if (!account->caches[i].reclaimable)
			offer(&best, SPACE_SLAB, account->caches[i].name, account->caches[i].bytes);
	}
	if (!account->cache_count)
		offer(&best, SPACE_SLAB, "", account->parts[KERNEL_SLAB_UNRECLAIMABLE]);
	offer(&best, SPACE_PAGES, "", account->parts[KERNEL_DRIVERS]);
	offer(&best, SPACE_VMALLOC, "", account->parts[KERNEL_VMALLOC]);
	offer(&best, SPACE_PERCPU, "", account->parts[KERNEL_PERCPU]);
	return best;
}

/* A name that a shell would obey is not put into a command. */
static struct wording options_for(const struct trace_subject *subject)
{
	const char *cache = subject->cache.text;

	if (subject->space != SPACE_SLAB)
		return wording_make("--preset %s", space_traits[subject->space].name);
	if (!*cache || cache[strspn(cache, PLAIN_IN_SHELL)])
		return wording_make("--by cache");
	return wording_make("--cache %s", cache);
}

static int find_largest_lost(const struct profile *profile, struct trace_subject *best)
{
	struct holdings holdings;
	int err = holdings_make(&holdings, profile);

	for (size_t i = 0; !err && i < holdings.count; i++) {
		const struct holding *holding = &holdings.items[i];

		if (holding->kind == HOLDING_LOST)
			offer(best, holding_space(holding), wording_kernel_kind(holding->name).text,
			      holding->live.bytes);
	}
	holdings_release(&holdings);
	return err;
}

int kernel_screen_print_next_steps(struct screen *screen, const struct profile *profile)
{
	struct trace_subject subject = { 0 };
	int err = census_lacks_holders(profile) ? 0 : find_largest_lost(profile, &subject);
	bool is_lost = subject.bytes > 0;

	if (!is_lost)
		subject = largest_in_account(&profile->kernel);
	if (!is_lost && !profile->difference)
		screen_line(
			screen,
			"To see what grows: take a census with --json now and another later, and give both to perf-prof diff");
	if (subject.bytes > 0)
		screen_line(
			screen,
			"For the stacks of what is still %s: perf-prof kmemleak %s%s --duration 60s",
			is_lost ? "being lost" : "growing", options_for(&subject).text,
			is_lost ? " --scan" : "");
	return err;
}
