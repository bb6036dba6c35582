// SPDX-License-Identifier: GPL-2.0
/* Takes the census of the kernel's RAM: one survey, and then passes over each batch of objects. */
#include "ram_census.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proc/memory_room.h"
#include "proc/proc.h"
#include "ram_rows.h"
#include "util/base.h"
#include "util/clock.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
/* So many passes in a row must clear no suspect, unless there have been the most that we make. */
#define QUIET_PASSES 2
#define MAX_PASSES 8
/* Among many suspects, each pass clears up to one in so many by chance. That does not count. */
#define CHANCE_SHARE 2000
/* An object may be on its way to being freed, or with a device, for this long. */
#define MIN_AGE (5 * SECOND)
/* The search sizes its caches by its budget, and we have little use for them. */
#define SEARCH_BUDGET (8 * MIB)
/* Up to one slab in so many may change too fast to be read. */
#define BUSY_SLABS_SHARE 100
/* Each batch costs a pass over all of RAM, so smaller ones are of no use. */
#define MIN_BATCH 4096

struct ram_census {
	const struct ram_census_options *options;
	struct kernel_layout layout;
	struct kernel_globals globals, module_globals;
	struct symbol_starts symbols;
	struct kernel_search search;
	struct ram_map map;
	struct ram_rows rows;
	/* This is what we may take, and whether the machine allows less than the user does. */
	uint64_t memory;
	bool is_machine_short;
	size_t batches, slabs, unknown_slabs;
};

int ram_census_check(struct error *error)
{
	struct kcore kcore;
	int err = kcore_open(&kcore, error);

	kcore_close(&kcore);
	return err;
}

/* Without one of these parts, pages that the kernel uses would be taken for a driver's. */
static int read_layout(struct ram_census *census, struct error *skipped, struct error *error)
{
	static const enum layout_part needed[] = { PART_FREE_PAGES, PART_VMALLOC, PART_PERCPU,
						   PART_SHEAVES };
	struct kernel_layout *layout = &census->layout;
	int err = kernel_layout_read_types(layout, BTF_PATH, error);

	if (!err)
		err = kernel_layout_read_symbols(layout, &census->globals, error);
	if (!err)
		err = kernel_layout_check(layout, skipped, error);
	for (size_t i = 0; i < ARRAY_SIZE(needed) && !err; i++) {
		if (!layout_has(layout, needed[i]) &&
		    (needed[i] != PART_SHEAVES || layout->cache.cpu_sheaves.size))
			err = error_set(error, -ENOTSUP,
					"we do not know this kernel's layout: it has no %s",
					layout->missing[needed[i]]);
	}
	return err;
}

/*
 * We take at most half of what is left, since the machine may be short of memory already. What we
 * have by now, which is mostly symbols, comes out of the budget.
 */
static int open_kernel(struct ram_census *census, struct error *error)
{
	struct kernel_search *search = &census->search;
	uint64_t left = memory_left_beside(getpid()) / 2;
	int err;

	census->is_machine_short = left < census->options->max_memory;
	census->memory = MIN(census->options->max_memory, left);
	if (census->memory < SEARCH_BUDGET)
		return -ENOSPC;
	search->budget = SEARCH_BUDGET;
	err = kernel_search_open(search, &census->layout, error);
	search->budget += census->memory - SEARCH_BUDGET;
	if (!err)
		err = symbol_starts_read(&census->symbols, &census->layout);
	if (!err)
		err = kernel_globals_add_modules(&census->module_globals, &search->kernel);
	if (!err)
		err = search_spend(search, process_resident_bytes(getpid()));
	return err;
}

static void wait_until(uint64_t time)
{
	for (uint64_t now = clock_now(); now < time; now = clock_now())
		clock_sleep(time - now);
}

static int make_pass(struct ram_census *census, struct ram_graph *graph)
{
	const struct kcore *kcore = &census->search.kernel.kcore;
	uint64_t began = clock_now(), bytes = kcore->bytes_read;
	int err = ram_graph_pass(graph);

	if (!err)
		log_printf(census->options->details,
			   "pass %u read %s of the kernel in %s, and left %lld suspects",
			   graph->passes, units_size((int64_t)(kcore->bytes_read - bytes)).text,
			   units_time(clock_now() - began).text,
			   (long long)graph->suspects.objects);
	return err;
}

/* Suspects that are too few to be accused need no further pass. */
static int make_passes(struct ram_census *census, struct ram_graph *graph)
{
	uint64_t began = clock_now();
	unsigned int quiet = 0;
	int err = make_pass(census, graph);

	while (!err && quiet < QUIET_PASSES && graph->passes < MAX_PASSES &&
	       (loss_is_large(graph->suspects) || graph->suspects_point_to_module)) {
		int64_t before = graph->suspects.objects;

		wait_until(began + MIN_AGE * MIN(graph->passes, QUIET_PASSES) / QUIET_PASSES);
		err = make_pass(census, graph);
		quiet = before - graph->suspects.objects <= before / CHANCE_SHARE ? quiet + 1 : 0;
	}
	if (!err)
		ram_graph_finish(graph);
	return err;
}

static int judge_batch(struct ram_census *census, struct address_range positions)
{
	struct ram_graph graph = { &census->map, &census->symbols };
	uint64_t began;
	int err = ram_graph_open(&graph, positions);

	if (!err)
		err = make_passes(census, &graph);
	began = clock_now();
	if (!err)
		err = ram_rows_add_lost(&census->rows, &graph);
	if (!err)
		err = ram_rows_add_held(&census->rows, &graph);
	if (!err) {
		log_printf(census->options->details,
			   "named the holders in %zu slots with %zu pointers in %s", graph.count,
			   graph.edge_count, units_time(clock_now() - began).text);
		census->batches++;
		census->slabs += graph.slabs;
		census->unknown_slabs += graph.unknown_slabs;
	}
	ram_graph_close(&graph);
	return err;
}

/* A batch ends between two families, unless its first is too large for it. */
static uint64_t end_of_batch(const struct ram_map *map, uint64_t start, uint64_t room)
{
	uint64_t end = start;

	for (size_t i = 0; i < map->family_count; i++) {
		uint64_t bound = map->families[i].position + map->families[i].objects;

		if (bound <= start + room)
			end = MAX(end, bound);
	}
	return end > start ? end : start + room;
}

static int judge_batches(struct ram_census *census)
{
	const struct ram_map *map = &census->map;
	uint64_t start = 0, limit = UINT64_MAX;

	while (start < map->object_count) {
		uint64_t room = MIN(ram_graph_room(map), limit), end;
		int err;

		if (room < MIN_BATCH)
			return -ENOSPC;
		end = end_of_batch(map, start, room);
		err = judge_batch(census, (struct address_range){ start, end });
		if (err && err != -E2BIG)
			return err;
		limit = err ? (end - start) / 2 : UINT64_MAX;
		start = err ? start : end;
	}
	return 0;
}

static const char *way_to_more_memory(const struct ram_census *census)
{
	return census->is_machine_short ?
		       "that is half of what the machine has left, so free some memory" :
		       "raise --max-memory";
}

static int note_gaps(const struct ram_census *census, const struct error *skipped,
		     struct profile *profile)
{
	struct error note = { 0 };
	int err = *skipped->text ? profile_add_missing(profile, MISSING_SCAN, skipped->text) : 0;

	if (!err && census->batches > 1) {
		error_write(
			&note, false,
			"the kernel's objects were judged in %zu batches, so lost ones that point "
			"to each other may be missed\n  they do not fit in %s at once: %s",
			census->batches, units_size((int64_t)census->memory).text,
			way_to_more_memory(census));
		err = profile_add_missing(profile, MISSING_ROOM, note.text);
	}
	if (!err && census->unknown_slabs > census->slabs / BUSY_SLABS_SHARE) {
		error_write(
			&note, false,
			"%zu of %zu slabs were not judged, since their freelists kept changing\n"
			"  take the census again when the machine is less busy",
			census->unknown_slabs, census->slabs);
		err = profile_add_missing(profile, MISSING_RECORDS, note.text);
	}
	if (!err && census->map.has_missed_areas)
		err = profile_add_missing(
			profile, MISSING_RECORDS,
			"some vmalloc areas were not judged, since their list kept changing\n"
			"  take the census again when the machine is less busy");
	return err;
}

static int take(struct ram_census *census, struct error *error)
{
	struct error skipped = { 0 };
	uint64_t began = clock_now();
	int err = ram_census_check(error);

	if (!err)
		err = read_layout(census, &skipped, error);
	if (!err)
		err = open_kernel(census, error);
	if (!err)
		err = slab_aliases_read(&census->rows.labels.aliases);
	if (err)
		return err;
	log_printf(census->options->details, "read the kernel's types and symbols in %s",
		   units_time(clock_now() - began).text);
	began = clock_now();
	err = ram_map_survey(&census->map);
	if (err)
		return err;
	log_printf(census->options->details, "sorted the pages of RAM in %s",
		   units_time(clock_now() - began).text);
	err = judge_batches(census);
	return err ? err : note_gaps(census, &skipped, census->rows.profile);
}

static int explain(const struct ram_census *census, int err, struct error *error)
{
	if (err == -ENOSPC)
		return error_set(
			error, err, "%s is too little to judge the kernel's objects in\n  %s",
			units_size((int64_t)census->memory).text, way_to_more_memory(census));
	if (err == census->search.kernel.kcore.failure)
		return error_set(error, err, "/proc/kcore cannot be read: %s", strerror(-err));
	return err;
}

int ram_census_take(const struct ram_census_options *options, struct profile *profile,
		    struct ram_census_totals *totals, struct error *error)
{
	struct ram_census *census = calloc(1, sizeof(*census));
	size_t first_row = profile->row_count;
	int err;

	if (!census)
		return -ENOMEM;
	census->options = options;
	census->map = (struct ram_map){ &census->search };
	census->rows =
		(struct ram_rows){ options, profile, &census->globals, &census->module_globals };
	err = take(census, error);
	if (err) {
		err = explain(census, err, error);
		profile->row_count = first_row;
	}
	memcpy(totals->bytes, census->map.bytes, sizeof(totals->bytes));
	ram_rows_release(&census->rows);
	ram_map_release(&census->map);
	kernel_search_close(&census->search);
	symbol_starts_release(&census->symbols);
	kernel_globals_release(&census->module_globals);
	kernel_globals_release(&census->globals);
	free(census);
	return err;
}
