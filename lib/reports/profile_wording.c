// SPDX-License-Identifier: GPL-2.0
/* Puts a profile as a whole into words: its moment, its title, and the limits of its evidence. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "frame.h"
#include "measure_wording.h"
#include "model/calls.h"
#include "util/base.h"
#include "util/units.h"
#include "wording.h"

#define MAX_NAMES_LENGTH 32

struct wording wording_moment(const struct profile *profile)
{
	const struct origin *origin = &profile->origin;
	struct wording wording = { "" };

	if (profile->moment == MOMENT_END || profile->difference)
		return wording;
	if (profile->moment == MOMENT_PEAK)
		wording_add(&wording, "at the peak of live memory");
	else if (profile->moment == MOMENT_PEAK_RSS)
		wording_add(&wording, "at the peak resident size of %s",
			    units_size((int64_t)profile->rss).text);
	if (origin->traits & (ORIGIN_TIMES | ORIGIN_CPU_TIMES) && profile->time >= origin->started)
		wording_add(&wording, "%s%s %safter the start", wording.text[0] ? ", " : "",
			    units_time(profile->time - origin->started).text,
			    origin->traits & ORIGIN_CPU_TIMES ? "of CPU time " : "");
	return wording;
}

const char *wording_nothing_live(const struct profile *profile)
{
	bool is_heap = profile->origin.spaces & 1U << SPACE_HEAP;

	if (profile->difference)
		return "Nothing changed.";
	if (profile->measure)
		return measure_words_of(profile)->nothing;
	if (is_heap && profile->moment != MOMENT_END)
		return "No traced block was live then.";
	if (profile->memory[MEMORY_BEFORE])
		return profile->origin.sample_interval ?
			       "No block that was sampled since we attached is still live." :
			       "No block that was allocated since we attached is still live.";
	if (profile->origin.sample_interval)
		return is_heap ? "No sampled block is still live." :
				 "No sampled object is still live.";
	return "Nothing is left allocated.";
}

#define SIGNAL(name) [name] = #name

static struct wording signal_name(uint32_t number)
{
	static const char *const names[] = {
		SIGNAL(SIGHUP),	 SIGNAL(SIGINT),    SIGNAL(SIGQUIT), SIGNAL(SIGILL),
		SIGNAL(SIGTRAP), SIGNAL(SIGABRT),   SIGNAL(SIGBUS),  SIGNAL(SIGFPE),
		SIGNAL(SIGKILL), SIGNAL(SIGUSR1),   SIGNAL(SIGSEGV), SIGNAL(SIGUSR2),
		SIGNAL(SIGPIPE), SIGNAL(SIGALRM),   SIGNAL(SIGTERM), SIGNAL(SIGXCPU),
		SIGNAL(SIGXFSZ), SIGNAL(SIGVTALRM), SIGNAL(SIGPROF), SIGNAL(SIGIO),
		SIGNAL(SIGPWR),	 SIGNAL(SIGSYS),
	};

	if (number < ARRAY_SIZE(names) && names[number])
		return wording_make("%s", names[number]);
	return wording_make("signal %" PRIu32, number);
}

struct wording wording_ending(const struct ending *ending)
{
	struct wording wording =
		wording_make("%.60s (pid %" PRIu32 ") ", ending->name ? ending->name : "the target",
			     ending->pid);

	switch (ending->kind) {
	case ENDING_EXIT:
		wording_add(&wording, "exited with status %" PRIu32, ending->code);
		break;
	case ENDING_SIGNAL:
		wording_add(&wording, "was killed by %s", signal_name(ending->code).text);
		break;
	case ENDING_OOM_KILL:
		wording_add(&wording, "was killed by the OOM killer (SIGKILL)");
		break;
	case ENDING_OOM_IN_CGROUP:
		wording_add(&wording,
			    "was killed by SIGKILL, as the OOM killer struck in its cgroup");
		break;
	default:
		wording_add(&wording, "has ended, and the kernel did not tell us how");
	}
	return wording;
}

struct wording wording_title(const struct profile *profile)
{
	struct wording moment = wording_moment(profile);

	if (profile->measure)
		return wording_measure_title(profile);
	if (profile->origin.traits & ORIGIN_EVENTS)
		return wording_make("Events by stack");
	if (profile_is_census(profile))
		return wording_make(profile->difference ? "Change in memory, by holder" :
							  "What is in memory, by holder");
	if (profile->difference)
		return wording_make("Change in live memory");
	if (moment.text[0])
		return wording_make("What was live %s", moment.text);
	return wording_make("Memory that was not freed");
}

static struct wording list_patterns(const struct profile *profile, bool unmatched)
{
	struct wording wording = { "" };

	for (size_t i = 0; i < profile->only_count; i++) {
		if (!unmatched || !profile->only[i].matched)
			wording_add(&wording, "%s--only %.100s", wording.text[0] ? " or " : "",
				    profile->only[i].pattern);
	}
	return wording;
}

/* Returns what ended processes left of the heap, unless that is all of the heap. */
static struct tally left_beside_the_running(const struct profile *profile)
{
	struct tally ended = { 0 }, running = { 0 };

	for (size_t i = 0; !profile->difference && i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (row->stack->space != SPACE_HEAP || row->uncertainty)
			continue;
		tally_add(&ended, row->ended);
		tally_add(&running, row->live);
		tally_subtract(&running, row->ended);
	}
	return tally_empty(running) && !profile->memory[MEMORY_BEFORE] ? running : ended;
}

void wording_add_missing(struct wording *wording, const struct profile *profile)
{
	static const char *const causes[MISSING_REASONS] = {
		[MISSING_SCAN] = "a scan failed or left objects out",
		[MISSING_PROCESS] = "a process was not traced",
		[MISSING_CHILDREN] = "the target's earlier children were not traced",
		[MISSING_SURVIVORS] = "a process outlived the target",
		[MISSING_ALLOCATOR] = "some allocations bypass the tracing",
		[MISSING_FREES] = "some frees bypass the tracing",
		[MISSING_DETACHED] = "the tracing of a process ended early",
		[MISSING_PROBE_HITS] = "a probe missed some calls",
		[MISSING_GETS] = "untraced tasks dropped references",
		[MISSING_FREE_EVENT] = "a live address was allocated again",
		[MISSING_PEAK] = "events that were lost may hide a higher peak",
		[MISSING_FORGOTTEN] = "objects were forgotten after a loss",
		[MISSING_UNRECORDED] = "the disk was too slow for the recording",
		[MISSING_DAMAGED] = "a file is cut short or damaged",
		[MISSING_CAPTURE] = "the capturing tool left something out",
		[MISSING_STACKS] = "--only cannot judge stacks that are not whole",
		[MISSING_INPUT] = "one of the inputs saw no allocation",
		[MISSING_RECORDS] = "the allocator's records could not be confirmed",
		[MISSING_STOP] = "the process ran while it was read",
		[MISSING_DUMP] = "the core file lacks some memory",
		[MISSING_ROOM] = "the blocks did not fit in --max-memory",
		[MISSING_RAM] = "the kernel's objects could not be judged",
	};
	const char *separator = ": ";

	for (enum missing_reason reason = 0; reason < MISSING_REASONS; reason++) {
		if (!causes[reason] || !profile_lacks(profile, reason))
			continue;
		wording_add(wording, "%s%s", separator, causes[reason]);
		separator = "; ";
	}
}

struct wording wording_only(const struct profile *profile)
{
	struct wording unmatched = list_patterns(profile, true);
	bool is_census = profile_is_census(profile);

	if (unmatched.text[0])
		return wording_make("no %s matched %s", is_census ? "type or root" : "allocation",
				    unmatched.text);
	if (!profile->only_count)
		return unmatched;
	return wording_make("%s are left out unless they match %s", is_census ? "paths" : "stacks",
			    list_patterns(profile, false).text);
}

static const char *sought(const struct profile *profile)
{
	return profile->measure ? "allocations" : "leaks";
}

struct wording wording_incomplete(const struct profile *profile)
{
	struct wording wording = { "" };

	if (!profile_is_incomplete(profile))
		return wording;
	wording_add(&wording, "the evidence is incomplete, so %s may be missing", sought(profile));
	wording_add_missing(&wording, profile);
	return wording;
}

/* Returns the names of the programs that are left out for one reason, as far as they fit a line. */
static struct wording list_left_out(const struct profile *profile, enum left_out_reason reason)
{
	struct wording names = { "" };
	size_t more = 0;

	for (size_t i = 0; i < profile->left_out_count; i++) {
		if (profile->left_out[i].reason != reason)
			continue;
		if (strlen(names.text) > MAX_NAMES_LENGTH)
			more++;
		else
			wording_add(&names, "%s%.60s", names.text[0] ? ", " : "",
				    path_base(profile->left_out[i].path));
	}
	if (more)
		wording_add(&names, " and %zu more", more);
	return names;
}

static void add_left_out(struct caveats *caveats, const struct profile *profile)
{
	struct wording tools = list_left_out(profile, LEFT_OUT_TOOL);
	struct wording skipped = list_left_out(profile, LEFT_OUT_SKIPPED);

	if (tools.text[0])
		wording_add(&caveats->items[caveats->count++],
			    "the system's tools are left out, unless --only names one: %s",
			    tools.text);
	if (skipped.text[0])
		wording_add(&caveats->items[caveats->count++], "--skip has left out %s",
			    skipped.text);
}

bool wording_has_unjudged_exec(const struct profile *profile)
{
	return profile->counts.ended && profile->origin.spaces & 1U << SPACE_HEAP &&
	       profile->moment == MOMENT_END && !profile->measure;
}

struct caveats wording_limits(const struct profile *profile)
{
	const struct counts *counts = &profile->counts;
	struct tally ended = left_beside_the_running(profile);
	struct wording unmatched = list_patterns(profile, true);
	struct caveats caveats = { 0 };

	if (profile->only_count)
		caveats.items[caveats.count++] = wording_only(profile);
	add_left_out(&caveats, profile);
	if (profile_is_blind(profile) && !unmatched.text[0])
		wording_add(&caveats.items[caveats.count++],
			    "no allocation was seen, so this report proves nothing");
	if (counts->lost_allocations)
		wording_add(&caveats.items[caveats.count++],
			    "%" PRIu64 " allocation events were lost, so %s may be missing",
			    counts->lost_allocations, sought(profile));
	if (counts->lost_frees)
		wording_add(&caveats.items[caveats.count++],
			    "%" PRIu64 " free events were lost, so %s", counts->lost_frees,
			    profile->measure ? "lifetimes and temporaries are inexact" :
					       "what was live then is uncertain");
	if (profile_is_incomplete(profile))
		caveats.items[caveats.count++] = wording_incomplete(profile);
	if (wording_has_unjudged_exec(profile))
		wording_add(&caveats.items[caveats.count++],
			    "a program's blocks were still live at its exec, and were not judged");
	if (profile->origin.sample_interval)
		wording_add(&caveats.items[caveats.count++],
			    "the totals are estimates, from one sample in every %s allocated",
			    units_size((int64_t)profile->origin.sample_interval).text);
	if (profile->census.is_estimate)
		wording_add(&caveats.items[caveats.count++],
			    "the sizes and the holders are estimates");
	if (!tally_empty(ended))
		wording_add(
			&caveats.items[caveats.count++],
			"%s of the heap was left by processes that have ended, and takes no memory now",
			wording_each(profile, ended, 0).text);
	if (profile->min_age && !profile_has_old_layout(profile))
		wording_add(&caveats.items[caveats.count++], "objects younger than %s are left out",
			    units_time(profile->min_age).text);
	return caveats;
}

struct caveats wording_caveats(const struct profile *profile)
{
	struct caveats caveats = wording_limits(profile);
	struct wording *ends = &caveats.items[caveats.count];
	int64_t failures = 0;

	for (size_t i = 0; !profile_has_old_layout(profile) && i < profile->ending_count; i++) {
		if (!ending_is_success(&profile->endings[i]) && !failures++)
			*ends = wording_ending(&profile->endings[i]);
	}
	if (failures > 1)
		wording_add(ends, "; %s did not exit with 0 either",
			    wording_count(failures - 1, "more target").text);
	caveats.count += failures > 0;
	return caveats;
}

struct wording wording_side(const struct profile *difference, bool after)
{
	const struct side *side = after ? &difference->after : &difference->before;
	struct totals totals = profile_totals(difference);
	struct wording wording = { "" };
	const char *const parts[] = { side->name, side->target, side->host };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (parts[i])
			wording_add(&wording, "%.70s, ", parts[i]);
	}
	if (side->wall_time)
		wording_add(&wording, "%.19s, ", units_date(side->wall_time).text);
	for (size_t i = 0; i < totals.count; i++) {
		struct tally live = totals.spaces[i].before;

		if (after)
			tally_add(&live, totals.spaces[i].certain);
		wording_add(&wording, "%s%s", i ? ", " : "",
			    wording_weight(difference, profile_weight(difference, live)).text);
		if (totals.count > 1)
			wording_add(&wording, " of %s", space_traits[totals.spaces[i].kind].name);
	}
	wording_add(&wording, "%s",
		    difference->measure ? measure_words_of(difference)->after_weight : " live");
	return wording;
}
