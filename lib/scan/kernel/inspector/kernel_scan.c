// SPDX-License-Identifier: GPL-2.0
/*
 * Decides when the passes of a search are made, and turns its result into events. A scan judges the
 * objects that were live when it began, traced or not, and waits until the youngest is old enough.
 *
 * An object is unreachable if it is still live after at least MIN_PASSES passes have found it
 * allocated, unreached and unchanged. The last QUIET_PASSES must also have cleared no other
 * suspect: that one may be its holder, and one look at a holder may come just as its pointer is
 * elsewhere. The passes end at MAX_PASSES, since on a busy machine each finds some stray word that
 * points into a large leak.
 */
#include "kernel_scan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "analysis/suppress.h"
#include "kernel_holders.h"
#include "lost_skbs.h"
#include "scan/kernel/sites/hidden_sites.h"
#include "scan/kernel/sites/module_holdings.h"
#include "untraced_objects.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/units.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
/*
 * Most deferred frees have come by the first of these ages. Until they have, an object may hide its
 * children.
 */
#define FIRST_PASS_AGE (2 * SECOND)
#define VERDICT_AGE (5 * SECOND)
#define BETWEEN_PASSES (500 * MILLISECOND)
#define INTERRUPT_PERIOD (100 * MILLISECOND)
#define MIN_PASSES 3
#define QUIET_PASSES 2
#define MAX_PASSES 8
/* The search for holders may take the time of the passes, with their waits, divided by this. */
#define HOLDERS_SHARE 6

struct kernel_target {
	struct inspector base;
	struct kernel_layout layout;
	struct kernel_globals globals;
	struct module_list first_modules; /* These were loaded when the run began. */
	struct untraced_objects untraced;
	bool reports_untraced;
	struct error skipped;
	uint64_t last_warning;
};

struct kernel_scan {
	struct kernel_target *target;
	struct inspector *inspector;
	struct kernel_search search;
	struct kernel_holders holders;
	struct candidate_list *filling;
	uint64_t youngest, pass_ended;
	struct error why;
};

static const enum space_kind space_kinds[CANDIDATE_SPACES] = {
	[IN_SLAB] = SPACE_SLAB,
	[IN_VMALLOC] = SPACE_VMALLOC,
	[IN_PERCPU] = SPACE_PERCPU,
	[IN_PAGES] = SPACE_PAGES,
};

static int add_candidate(void *context, const struct object *object)
{
	struct kernel_scan *scan = context;
	struct candidate_list *list = scan->filling;
	int err = SEARCH_RESERVE(&scan->search, list->items, list->capacity, list->count + 1);

	if (!err)
		list->items[list->count++] =
			(struct candidate){ object->address, object->time, object->size,
					    object->stack, object->size };
	scan->youngest = MAX(scan->youngest, object->time);
	return err;
}

static uint64_t memory_left(const struct kernel_target *target)
{
	const struct inspector *inspector = &target->base;
	struct live_stats stats = inspector->live->stats(inspector->live);
	uint64_t used = stats.object_memory + stats.early_free_memory +
			stack_table_memory(inspector->stacks) +
			ram_inventory_memory(&target->untraced.inventory);

	return inspector->max_memory - MIN(used, inspector->max_memory);
}

static int take_candidates(struct kernel_scan *scan)
{
	const struct live_view *live = scan->inspector->live;
	struct untraced_objects *untraced = &scan->target->untraced;
	int err = 0;

	scan->search.budget = memory_left(scan->target);
	scan->search.untraced_areas =
		!(scan->inspector->pump->source->origin.spaces & 1U << SPACE_VMALLOC);
	for (size_t i = 0; i < CANDIDATE_SPACES && !err; i++) {
		scan->filling = &scan->search.spaces[i];
		err = live->visit_space(live, space_id(space_kinds[i], 0), add_candidate, scan);
	}
	scan->youngest = MAX(scan->youngest, untraced->listing_ended);
	return err ? err : untraced_objects_add(untraced, &scan->search);
}

static int match_candidate(void *context, const struct object *object)
{
	struct candidate *candidate = candidate_at(context, object->address);

	if (candidate && candidate->time == object->time) {
		candidate->live = true;
		/* The end of a block of pages may have been freed. */
		candidate->size = MIN(candidate->size, object->size);
		candidate->traced_size = object->size;
		candidate->uncertain = object->uncertainty != UNCERTAINTY_NONE;
	}
	return 0;
}

/* Catches up with the frees that have had an event. Returns how many suspects are left. */
static size_t drop_freed(struct kernel_scan *scan)
{
	const struct live_view *live = scan->inspector->live;

	pump_drain(scan->inspector->pump, DRAIN_ALL);
	for (size_t space = 0; space < CANDIDATE_SPACES; space++) {
		struct candidate_list *list = &scan->search.spaces[space];

		for (size_t i = 0; i < list->count; i++)
			list->items[i].live = list->items[i].is_untraced;
		if (list->count)
			live->visit_space(live, space_id(space_kinds[space], 0), match_candidate,
					  list);
		for (size_t i = 0; i < list->count; i++) {
			if (!list->items[i].live)
				list->items[i].state = CANDIDATE_FREED;
		}
	}
	untraced_objects_excuse(&scan->target->untraced, &scan->search);
	return kernel_search_suspects(&scan->search);
}

static int wait_until(struct inspector *inspector, uint64_t deadline)
{
	for (uint64_t now = 0; now < deadline && !inspector->pump->failure; now = clock_now()) {
		if (inspector->is_interrupted())
			return -EINTR;
		pump_wait(inspector->pump, MIN(deadline, now + INTERRUPT_PERIOD), -1);
	}
	return inspector->pump->failure;
}

/*
 * Clears the suspects that are known to hide, or are suppressed. What they point to is no leak
 * either, as the next pass will find.
 */
static int excuse_suspects(void *data)
{
	struct kernel_scan *scan = data;
	const struct suppressions *suppressions = scan->inspector->suppressions;
	struct hashmap judged = { 0 };
	int err = 0;

	SUSPECT_FOREACH_IN_SEARCH(suspect, &scan->search) {
		const struct candidate *peer = hashmap_get(&judged, suspect->stack->id);

		if (peer)
			suspect->state = peer->state;
		else if (stack_hides_pointer(suspect->stack))
			suspect->state = CANDIDATE_REACHED;
		else if (suppressions && suppressions_match(suppressions, suspect->stack))
			suspect->state = CANDIDATE_SUPPRESSED;
		if (!peer && !err)
			err = hashmap_put(&judged, suspect->stack->id, suspect);
	}
	hashmap_clear(&judged, NULL);
	return err;
}

static bool is_stable(const struct kernel_search *search)
{
	return search->passes >= MIN_PASSES && search->quiet_passes >= QUIET_PASSES;
}

struct pass_job {
	struct kernel_search *search;
	uint64_t time, bytes;
};

/* The watch must run on the thread of the pass, since the pass has excluded that thread's stack. */
static int run_pass(void *data)
{
	struct pass_job *job = data;
	struct kernel_search *search = job->search;
	uint64_t began = clock_now(), read = search->kernel.kcore.bytes_read;
	int err = kernel_search_pass(search);

	job->time = clock_now() - began;
	job->bytes = search->kernel.kcore.bytes_read - read;
	if (err || search->passes == 1 || is_stable(search) || !kernel_search_suspects(search))
		return err;
	return kernel_search_watch(search);
}

static int make_pass(struct kernel_scan *scan)
{
	struct inspector *inspector = scan->inspector;
	struct kernel_search *search = &scan->search;
	uint64_t age = search->passes + 1 < MIN_PASSES ? FIRST_PASS_AGE : VERDICT_AGE;
	struct pass_job job = { search };
	int err =
		wait_until(inspector, MAX(scan->youngest + age, scan->pass_ended + BETWEEN_PASSES));

	if (err)
		return err;
	err = pump_run_job(inspector->pump, run_pass, &job);
	scan->pass_ended = clock_now();
	if (!err && search->passes == 1 && kernel_search_suspects(search))
		err = pump_run_naming_job(inspector->pump, excuse_suspects, scan);
	if (!err && inspector->verbose)
		log_printf(inspector->notes,
			   "pass %u read %s of the kernel in %s: no pointer leads to %zu objects",
			   search->passes, units_size((int64_t)job.bytes).text,
			   units_time(job.time).text, kernel_search_suspects(search));
	return err;
}

/* The allocator may have been too busy to answer for a suspect in one of the passes. */
static bool needs_more_sightings(const struct kernel_search *search)
{
	SUSPECT_FOREACH_IN_SEARCH(suspect, search) {
		if (suspect->sightings && suspect->sightings < MIN_PASSES)
			return true;
	}
	return false;
}

/* khugepaged would copy our tables into a page that looks like the kernel's until it is mapped. */
static int make_passes(struct kernel_scan *scan)
{
	struct kernel_search *search = &scan->search;
	bool had_huge_pages = !prctl(PR_GET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL) &&
			      !prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
	int err = 0;

	while (!err && drop_freed(scan) && search->passes < MAX_PASSES &&
	       (!is_stable(search) || needs_more_sightings(search)))
		err = make_pass(scan);
	if (had_huge_pages)
		prctl(PR_SET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL);
	return err ?: scan->inspector->pump->failure;
}

static int find_holders(void *data)
{
	return kernel_holders_find(data);
}

/* A scan that has no memory left for holders is complete all the same. */
static void name_holders(struct kernel_scan *scan, uint64_t began)
{
	struct inspector *inspector = scan->inspector;
	uint64_t now = clock_now();

	scan->holders = (struct kernel_holders){ &scan->search, &scan->target->globals,
						 now + (now - began) / HOLDERS_SHARE };
	if (pump_run_job(inspector->pump, find_holders, &scan->holders) &&
	    !inspector->pump->failure)
		log_printf(inspector->notes, "too little memory is left to name holders");
	else if (inspector->verbose)
		log_printf(inspector->notes, "named the holders of %zu stacks in %s",
			   scan->holders.count, units_time(clock_now() - now).text);
}

/* An untraced object is born into the run only once it has been found lost. */
static void deliver_untraced(struct inspector *inspector, const struct candidate *candidate,
			     struct event event)
{
	struct event birth = { .time = candidate->time, .kind = EVENT_ALLOC, .space = event.space };

	birth.address = candidate->address;
	birth.size = candidate->traced_size;
	birth.stack = candidate->stack;
	pump_deliver(inspector->pump, &birth);
	event.kind = EVENT_CONFIRMED;
	pump_deliver(inspector->pump, &event);
}

/* Returns whether the candidate is left without a verdict that it should have had. */
static bool deliver_candidate(struct inspector *inspector, const struct candidate *candidate,
			      struct event event)
{
	if (!candidate->live || (candidate->is_untraced && candidate->state == CANDIDATE_FREED))
		return false;
	event.address = candidate->address;
	event.size = space_traits[candidate->stack->space].ranges ? candidate->traced_size : 0;
	event.kind = candidate->state == CANDIDATE_FREED ? EVENT_FREE : EVENT_CONFIRMED;
	if (event.kind == EVENT_FREE || (candidate->uncertain && candidate->sightings))
		pump_deliver(inspector->pump, &event);
	if (candidate->state != CANDIDATE_SUSPECT && candidate->state != CANDIDATE_SUPPRESSED)
		return false;
	if (candidate->state == CANDIDATE_SUSPECT && candidate->sightings < MIN_PASSES)
		return !candidate->is_untraced;
	if (candidate->is_untraced)
		deliver_untraced(inspector, candidate, event);
	event.kind = EVENT_UNREACHABLE;
	event.flags = candidate->indirect ? EVENT_INDIRECT : 0;
	pump_deliver(inspector->pump, &event);
	return false;
}

static int deliver(struct kernel_scan *scan)
{
	struct inspector *inspector = scan->inspector;
	struct event event = { .time = clock_now(), .kind = EVENT_SCAN };
	size_t unjudged = 0;

	/* This comes first, since it makes uncertain again what the last scan confirmed. */
	for (size_t space = 0; space < CANDIDATE_SPACES; space++) {
		event.space = space_id(space_kinds[space], 0);
		if (inspector->pump->source->origin.spaces & 1U << space_kinds[space])
			pump_deliver(inspector->pump, &event);
	}
	drop_freed(scan);
	for (size_t space = 0; space < CANDIDATE_SPACES; space++) {
		const struct candidate_list *list = &scan->search.spaces[space];

		event.space = space_id(space_kinds[space], 0);
		for (size_t i = 0; i < list->count; i++)
			unjudged += deliver_candidate(inspector, &list->items[i], event);
	}
	for (size_t i = 0; i < scan->holders.count; i++) {
		event.space = space_id(scan->holders.paths[i].stack->space, 0);
		holders_deliver(inspector->pump, &event, &scan->holders.paths[i], 1);
	}
	if (unjudged)
		return error_set(
			&scan->why, -ENOTSUP,
			"%zu objects get no verdict: their allocator's records make no sense to us",
			unjudged);
	return 0;
}

static int tell_of_modules(void *data)
{
	const struct kernel_scan *scan = data;
	struct module_holdings holdings = { 0 };
	int err = 0;

	for (size_t space = 0; space < CANDIDATE_SPACES; space++) {
		const struct candidate_list *list = &scan->search.spaces[space];

		for (size_t i = 0; i < list->count && !err; i++) {
			const struct candidate *held = &list->items[i];

			if (held->state == CANDIDATE_REACHED || held->state == CANDIDATE_CHANGED)
				err = module_holdings_count(&holdings, held->stack,
							    held->traced_size);
		}
	}
	for (size_t i = 0; i < scan->holders.count; i++)
		module_holdings_set_holder(&holdings, &scan->holders.paths[i]);
	if (!err)
		err = module_holdings_tell(&holdings, &scan->target->first_modules,
					   scan->inspector->notes);
	module_holdings_release(&holdings);
	return err;
}

static const char *explain(const struct kernel_scan *scan, int err)
{
	if (scan->why.text[0])
		return scan->why.text;
	if (err == -ENOSPC)
		return "the scan needs more memory than the cap leaves\n  raise --max-memory";
	return err == -EINTR ? "it was interrupted" : strerror(-err);
}

/* Each snapshot may fail alike. One that is cut short is followed by the last scan. */
static void warn(struct kernel_scan *scan, int err, bool last)
{
	const char *why = explain(scan, err);
	uint64_t hash = hash_bytes(why, strlen(why), 0);

	if (scan->inspector->pump->failure || (err == -EINTR && !last) ||
	    hash == scan->target->last_warning)
		return;
	scan->target->last_warning = hash;
	log_missing(scan->inspector->warnings, MISSING_SCAN,
		    "the scan of the kernel is incomplete: %s", why);
}

static void list_untraced(struct inspector *inspector)
{
	struct kernel_target *target = container_of(inspector, struct kernel_target, base);

	untraced_objects_list(&target->untraced, memory_left(target));
}

static int take_event(struct inspector *inspector, const struct event *event)
{
	untraced_objects_take(&container_of(inspector, struct kernel_target, base)->untraced,
			      event);
	return 0;
}

/* A narrower trace cannot tell what had no event from what it has left out on purpose. */
static void withdraw_untraced(struct kernel_scan *scan, bool last)
{
	const struct origin *origin = &scan->inspector->pump->source->origin;
	bool is_whole = scan->target->reports_untraced && !origin->sample_interval;
	uint32_t reported = is_whole ? origin->spaces : 0;
	size_t left_out = 0;

	SUSPECT_FOREACH_IN_SEARCH(suspect, &scan->search)
		left_out += suspect->is_untraced && suspect->sightings >= MIN_PASSES &&
			    !(reported & 1U << suspect->stack->space);
	if (left_out && last)
		log_printf(
			scan->inspector->notes,
			"%zu object%s lost outside the trace, and left out of the report\n"
			"  a scan of the whole system, with all its caches and presets, counts them",
			left_out, left_out == 1 ? " was" : "s were");
	untraced_objects_withdraw(&scan->search, reported);
}

static void scan_kernel(struct inspector *inspector, bool last)
{
	struct kernel_target *target = container_of(inspector, struct kernel_target, base);
	struct kernel_scan scan = { target, inspector };
	uint64_t began = clock_now();
	int err;

	if (!last)
		list_untraced(inspector);
	err = pump_drain(inspector->pump, DRAIN_ALL) ?: take_candidates(&scan);
	if (!err && last)
		log_printf(inspector->notes, "scanning the kernel for pointers to %zu objects",
			   kernel_search_suspects(&scan.search));
	if (!err)
		err = kernel_search_open(&scan.search, &target->layout, &scan.why);
	if (!err)
		err = make_passes(&scan);
	if (!err) {
		withdraw_untraced(&scan, last);
		name_holders(&scan, began);
		err = deliver(&scan);
	}
	if (!err)
		err = lost_skbs_deliver(&scan.search, inspector->pump);
	if (!err && last)
		err = pump_run_naming_job(inspector->pump, tell_of_modules, &scan);
	if (!err)
		err = target->untraced.failure;
	if (err)
		warn(&scan, err, last);
	log_set_missing(inspector->warnings, MISSING_SCAN, err || target->skipped.text[0]);
	untraced_objects_end_scan(&target->untraced);
	kernel_holders_release(&scan.holders);
	kernel_search_close(&scan.search);
}

static int start(struct inspector *inspector, pid_t child UNUSED)
{
	struct kernel_target *target = container_of(inspector, struct kernel_target, base);

	if (target->skipped.text[0])
		log_printf(inspector->warnings, "%s", target->skipped.text);
	return module_list_read(&target->first_modules);
}

static void take_inventory(struct inspector *inspector)
{
	struct kernel_target *target = container_of(inspector, struct kernel_target, base);

	target->untraced = (struct untraced_objects){ inspector, &target->layout };
	untraced_objects_start(&target->untraced, memory_left(target));
}

static void close_target(struct inspector *inspector)
{
	struct kernel_target *target = container_of(inspector, struct kernel_target, base);

	untraced_objects_release(&target->untraced);
	kernel_globals_release(&target->globals);
	free(target->first_modules.items);
	free(target);
}

static int read_layout(struct kernel_layout *layout, struct kernel_globals *globals,
		       struct error *skipped, struct error *error)
{
	struct kernel_memory kernel = { 0 };
	int err = kcore_open(&kernel.kcore, error);

	kcore_close(&kernel.kcore);
	if (!err)
		err = kernel_layout_read_types(layout, BTF_PATH, error);
	if (!err)
		err = kernel_layout_read_symbols(layout, globals, error);
	if (!err)
		err = kernel_layout_check(layout, skipped, error);
	if (!err)
		err = kernel_memory_open(&kernel, layout, error);
	kernel_memory_close(&kernel);
	return err;
}

int kernel_scan_check(struct error *skipped, struct error *error)
{
	struct kernel_layout layout = { 0 };

	return read_layout(&layout, NULL, skipped, error);
}

int kernel_scan_open(struct inspector **result, struct error *error)
{
	static const struct inspector_ops ops = {
		.start = start,
		.before_launch = take_inventory,
		.take = take_event,
		.before_end = list_untraced,
		.inspect = scan_kernel,
		.close = close_target,
	};
	struct kernel_target *target = calloc(1, sizeof(*target));
	struct error why = { 0 };
	int err;

	if (!target)
		return -ENOMEM;
	err = read_layout(&target->layout, &target->globals, &target->skipped, &why);
	if (err) {
		close_target(&target->base);
		return error_set(error, err, "--scan cannot read the kernel: %s",
				 *why.text ? why.text : strerror(-err));
	}
	target->base.ops = &ops;
	*result = &target->base;
	return 0;
}

void kernel_scan_report_untraced(struct inspector *inspector)
{
	container_of(inspector, struct kernel_target, base)->reports_untraced = true;
}
