// SPDX-License-Identifier: GPL-2.0
/*
 * Prometheus's text format. The number of series is bounded, and no label holds an address or a
 * line number, so a series goes on across restarts and rebuilds.
 */
#include "metrics.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "account.h"
#include "analysis/caches.h"
#include "analysis/group.h"
#include "escape.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hash.h"
#include "wording.h"

#define MAX_OWNERS 20 /* in each space */
#define MAX_LABEL 120

enum measure {
	MEASURE_BYTES,
	MEASURE_OBJECTS,
	MEASURE_GROWTH,
};

struct metrics_page {
	const struct profile *profile;
	struct totals totals;
	struct groups owners[SPACE_KINDS];
	const char *metric; /* the one being written */
	FILE *out;
};

static void begin_metric(struct metrics_page *page, const char *name, const char *type,
			 const char *help)
{
	page->metric = name;
	fprintf(page->out, "# HELP perf_prof_%s %s\n# TYPE perf_prof_%s %s\n", name, help, name,
		type);
}

static void add_label(const struct metrics_page *page, const char *name, const char *value)
{
	fprintf(page->out, ",%s=\"", name);
	escape_print_clipped(page->out, SYNTAX_METRICS, value ? value : "", MAX_LABEL);
	fputc('"', page->out);
}

/* These labels keep the files of two tracers on one host from clashing. */
static void begin_series(const struct metrics_page *page, const struct space_total *space)
{
	const struct origin *origin = &page->profile->origin;

	fprintf(page->out, "perf_prof_%s{tool=\"", page->metric);
	escape_print_clipped(page->out, SYNTAX_METRICS, origin->tool ? origin->tool : "",
			     MAX_LABEL);
	fputc('"', page->out);
	add_label(page, "target", origin->target);
	if (space)
		add_label(page, "space", space_traits[space->kind].name);
}

static void end_series(const struct metrics_page *page, enum measure measure, struct tally tally)
{
	if (measure == MEASURE_GROWTH)
		fprintf(page->out, "} %.6g\n", (double)tally.bytes * SECOND / HOUR);
	else
		fprintf(page->out, "} %" PRId64 "\n",
			measure == MEASURE_BYTES ? tally.bytes : tally.objects);
}

static void write_verdicts(const struct metrics_page *page, enum measure measure)
{
	for (size_t i = 0; i < page->totals.count; i++) {
		const struct space_total *space = &page->totals.spaces[i];

		for (enum verdict verdict = VERDICT_RETAINED; verdict <= VERDICT_UNREACHABLE;
		     verdict <<= 1) {
			struct tally sum = { 0 };

			for (size_t j = 0; j < space->certain_rows; j++) {
				if (row_verdict(&space->rows[j]) == verdict)
					tally_add(&sum, space->rows[j].live);
			}
			begin_series(page, space);
			add_label(page, "verdict", verdict_name(verdict));
			end_series(page, measure, sum);
		}
	}
}

static void write_uncertain(const struct metrics_page *page, enum measure measure)
{
	for (size_t i = 0; i < page->totals.count; i++) {
		begin_series(page, &page->totals.spaces[i]);
		end_series(page, measure, page->totals.spaces[i].uncertain);
	}
}

static void write_ended(const struct metrics_page *page, enum measure measure)
{
	for (size_t i = 0; i < page->totals.count; i++) {
		const struct space_total *space = &page->totals.spaces[i];
		struct tally sum = { 0 };

		for (size_t j = 0; j < space->certain_rows; j++)
			tally_add(&sum, space->rows[j].ended);
		begin_series(page, space);
		end_series(page, measure, sum);
	}
}

/* Two names that were cut to the same label must not be the same series. */
static void add_owner(const struct metrics_page *page, const struct group *owner)
{
	const char *library = owner->library ? owner->library : "";
	uint64_t hash = hash_bytes(library, strlen(library), 0);

	add_label(page, "library", library);
	add_label(page, "owner", owner->name);
	fprintf(page->out, ",id=\"%016" PRIx64 "\"",
		hash_bytes(owner->name, strlen(owner->name), hash));
}

static void write_owners(const struct metrics_page *page, enum measure measure)
{
	for (size_t i = 0; i < page->totals.count; i++) {
		const struct groups *owners = &page->owners[i];
		struct tally rest = { 0 };

		for (size_t j = 0; j < owners->count; j++) {
			const struct group *owner = &owners->items[j];
			struct tally tally =
				measure == MEASURE_GROWTH ? owner->per_hour : owner->live;

			if (j >= MAX_OWNERS) {
				tally_add(&rest, tally);
				continue;
			}
			begin_series(page, &page->totals.spaces[i]);
			add_owner(page, owner);
			end_series(page, measure, tally);
		}
		begin_series(page, &page->totals.spaces[i]);
		add_label(page, "owner", "[others]");
		end_series(page, measure, rest);
	}
}

static const struct {
	const char *name, *help;
	void (*write)(const struct metrics_page *page, enum measure measure);
	enum measure measure;
} gauges[] = {
	{ "live_bytes", "Bytes allocated and not freed since tracing began.", write_verdicts,
	  MEASURE_BYTES },
	{ "live_objects", "Objects allocated and not freed since tracing began.", write_verdicts,
	  MEASURE_OBJECTS },
	{ "uncertain_bytes", "Bytes that may have been freed unseen.", write_uncertain,
	  MEASURE_BYTES },
	{ "uncertain_objects", "Objects that may have been freed unseen.", write_uncertain,
	  MEASURE_OBJECTS },
	{ "ended_bytes", "The part of the live bytes that processes left as they ended.",
	  write_ended, MEASURE_BYTES },
	{ "owner_live_bytes", "Live bytes by the function that asked for them.", write_owners,
	  MEASURE_BYTES },
	{ "owner_live_objects", "Live objects by the function that asked for them.", write_owners,
	  MEASURE_OBJECTS },
	{ "owner_growth_bytes_per_second", "The rate of a function's growing stacks.", write_owners,
	  MEASURE_GROWTH },
};

static void write_numbers(struct metrics_page *page)
{
	const struct profile *profile = page->profile;
	const struct {
		const char *name, *type, *help;
		uint64_t value;
	} numbers[] = {
		{ "allocations_total", "counter", "Allocations seen.",
		  profile->counts.allocations },
		{ "frees_total", "counter", "Frees seen.", profile->counts.frees },
		{ "lost_allocations_total", "counter", "Allocation events that were lost.",
		  profile->counts.lost_allocations },
		{ "lost_frees_total", "counter", "Free events that were lost.",
		  profile->counts.lost_frees },
		{ "incomplete", "gauge",
		  "1 while there is a blind spot that the counters do not show.",
		  profile_has_blind_spot(profile) },
		{ "sample_interval_bytes", "gauge", "Mean bytes between samples, or 0 if exact.",
		  profile->origin.sample_interval },
		{ "last_update_timestamp_seconds", "gauge", "When these figures were taken.",
		  profile_wall_time(profile) / SECOND },
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		begin_metric(page, numbers[i].name, numbers[i].type, numbers[i].help);
		begin_series(page, NULL);
		fprintf(page->out, "} %" PRIu64 "\n", numbers[i].value);
	}
}

static int write_caches(struct metrics_page *page)
{
	struct cache_totals caches = { 0 };
	int err = page->profile->cache_count ? cache_totals_make(&caches, page->profile) : 0;

	for (int slabinfo = 0; !err && caches.count && slabinfo < 2; slabinfo++) {
		begin_metric(
			page, slabinfo ? "cache_slabinfo_change_bytes" : "cache_live_bytes",
			"gauge",
			slabinfo ? "A slab cache's change in /proc/slabinfo since tracing began." :
				   "Live bytes by slab cache.");
		for (size_t i = 0; i < MIN(caches.count, MAX_OWNERS); i++) {
			const struct cache_total *cache = &caches.items[i];

			begin_series(page, NULL);
			add_label(page, "cache", cache->name ?: "[unknown]");
			add_label(page, "reclaimable", cache->reclaimable ? "yes" : "no");
			fprintf(page->out, "} %" PRId64 "\n",
				slabinfo ? cache_growth(cache->change) : cache->live.bytes);
		}
	}
	free(caches.items);
	return err;
}

static void write_account(struct metrics_page *page)
{
	static const char *const parts[] = {
		[MEMORY_TRACED] = "traced",	  [MEMORY_ALLOCATOR] = "allocator",
		[MEMORY_ANONYMOUS] = "anonymous", [MEMORY_STACKS] = "stacks",
		[MEMORY_SHARED] = "shared",	  [MEMORY_FILES] = "files",
	};

	if (!account_make(page->profile).exists)
		return;
	begin_metric(page, "resident_change_bytes", "gauge",
		     "The change in resident size since tracing began.");
	for (enum memory_part part = MEMORY_TRACED; part < ARRAY_SIZE(parts); part++) {
		begin_series(page, NULL);
		add_label(page, "part", parts[part]);
		fprintf(page->out, "} %" PRId64 "\n", page->profile->memory[part]);
	}
	begin_metric(page, "untraced_growth_bytes", "gauge",
		     "Resident memory that keeps growing, and that no stack explains.");
	for (enum memory_part part = MEMORY_ALLOCATOR; part < MEMORY_FILES; part++) {
		const struct untraced_growth *untraced = &page->profile->untraced;

		begin_series(page, NULL);
		add_label(page, "part", parts[part]);
		fprintf(page->out, "} %" PRId64 "\n", part == untraced->part ? untraced->bytes : 0);
	}
}

static void write_kernel_users(struct metrics_page *page, const char *label,
			       const struct kernel_user *users, size_t count)
{
	for (size_t i = 0; i < MIN(count, MAX_OWNERS); i++) {
		begin_series(page, NULL);
		add_label(page, label, users[i].name);
		fprintf(page->out, "} %" PRId64 "\n", users[i].bytes);
	}
}

static void write_kernel_account(struct metrics_page *page)
{
	static const char *const parts[] = {
		[KERNEL_FREE_ON_CPUS] = "free_on_cpus",
		[KERNEL_DRIVERS] = "drivers",
		[KERNEL_OWNERLESS] = "ownerless",
		[KERNEL_ZRAM] = "zram",
		[KERNEL_SLAB_UNRECLAIMABLE] = "slab_unreclaimable",
		[KERNEL_SLAB_RECLAIMABLE] = "slab_reclaimable",
		[KERNEL_VMALLOC] = "vmalloc",
		[KERNEL_STACKS] = "stacks",
		[KERNEL_PERCPU] = "percpu",
		[KERNEL_PAGE_TABLES] = "page_tables",
		[KERNEL_OTHER_RECLAIMABLE] = "other_reclaimable",
		[KERNEL_GPU] = "gpu",
		[KERNEL_ZSWAP] = "zswap",
		[KERNEL_BALLOON] = "balloon",
		[KERNEL_CORRUPTED] = "corrupted",
		[KERNEL_PROCESSES] = "processes",
		[KERNEL_SHARED] = "shared",
		[KERNEL_FILES] = "files",
		[KERNEL_HUGETLB] = "hugetlb",
		[KERNEL_FREE] = "free",
		[KERNEL_DRIFT] = "drift",
	};
	const struct kernel_account *account = &page->profile->kernel;

	_Static_assert(ARRAY_SIZE(parts) == KERNEL_PARTS, "each part needs a label");
	begin_metric(page, "kernel_memory_bytes", "gauge", "Where the machine's RAM is.");
	for (enum kernel_part part = 0; part < KERNEL_PARTS; part++) {
		begin_series(page, NULL);
		add_label(page, "part", parts[part]);
		fprintf(page->out, "} %" PRId64 "\n", account->parts[part]);
	}
	begin_metric(page, "kernel_cache_bytes", "gauge", "The size of the largest slab caches.");
	write_kernel_users(page, "cache", account->caches, account->cache_count);
	begin_metric(page, "kernel_vmalloc_bytes", "gauge", "The largest callers of vmalloc.");
	write_kernel_users(page, "caller", account->vmalloc_callers, account->vmalloc_caller_count);
}

/* A small leak must not lose its series to large caches. */
static int growers_first(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	int order = tally_compare(b->per_hour, a->per_hour);

	if (!order)
		order = tally_compare(b->live, a->live);
	return order ? order : COMPARE(a->largest, b->largest);
}

int metrics_write(const struct profile *profile, FILE *out)
{
	struct metrics_page page = { profile, profile_totals(profile), .out = out };
	int err = 0;

	/* A census has no allocations to count. */
	if (origin_is_kernel_census(&profile->origin)) {
		write_kernel_account(&page);
		return 0;
	}
	for (size_t i = 0; !err && i < page.totals.count; i++) {
		struct groups *owners = &page.owners[i];

		err = groups_make(owners, profile, &page.totals.spaces[i], BY_OWNER, NULL);
		if (owners->count)
			qsort(owners->items, owners->count, sizeof(*owners->items), growers_first);
	}
	for (size_t i = 0; !err && i < ARRAY_SIZE(gauges); i++) {
		begin_metric(&page, gauges[i].name, "gauge", gauges[i].help);
		gauges[i].write(&page, gauges[i].measure);
	}
	if (!err) {
		write_numbers(&page);
		write_account(&page);
		err = write_caches(&page);
	}
	for (size_t i = 0; i < page.totals.count; i++)
		groups_release(&page.owners[i]);
	return err;
}
