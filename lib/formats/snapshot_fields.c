// SPDX-License-Identifier: GPL-2.0
/* Version 1 of the snapshot. A name here may never change or go, and a new one is not required. */
#include "snapshot_fields.h"

#include "profile.h"
#include "util/base.h"

#define REQUIRED true

/* In the order of their bits or numbers. */
static const char *const traits[] = { "sizes",
				      "counts",
				      "objects",
				      "times",
				      "comms",
				      "rss",
				      "scans",
				      "verdicts",
				      "stats",
				      "runtime_blocks",
				      "cpu_times",
				      "events",
				      "refs",
				      "own_events",
				      "processes",
				      "foreign_frees",
				      "classic_layout",
				      "kernel_events",
				      "holder_paths",
				      "unsampled_events",
				      NULL };
static const char *const spaces[] = { "custom",	 "slab", "pages", "percpu",
				      "vmalloc", "heap", "mmap",  NULL };
static const char *const measures[] = { "live", "allocations", "allocated", "temporary", NULL };
static const char *const moments[] = { "end", "peak", "peak-rss", "time", NULL };
/* Version 1 allows no new word for "detail", so "detail_reason" follows it and is more exact. */
static const char *const details[] = { "full",	   "site-only", "adaptive",
				       "overflow", "site-only", NULL };
static const char *const detail_reasons[] = { "full",	  "site-only", "adaptive",
					      "overflow", "untraced",  NULL };
static const char *const uncertainties[] = { "none",	 "loss",     "untraceable",
					     "unseen",	 "evicted",  "running",
					     "bypassed", "deferred", NULL };
/* Version 1 allows no new word for "doubt", so "reason" follows it and is more exact. */
static const char *const doubts[] = { "none",	"loss",	  "untraceable", "unseen", "evicted",
				      "unseen", "unseen", "unseen",	 NULL };
static const char *const verdicts[] = { "retained", "growing", "unreachable", NULL };
static const char *const open_questions[] = { "none", "idle", "turnover", NULL };
static const char *const excuses[] = { "none",	   "runtime",  "leak-kind",  "realloc",
				       "possible", "stripped", "in-transit", "kernel",
				       "shared",   "moved",    NULL };
static const char *const memory_parts[] = { "before", "traced", "allocator", "anonymous",
					    "stacks", "shared", NULL };
static const char *const left_out_reasons[] = { "unknown", "tool", "skipped", NULL };
static const char *const ending_kinds[] = { "unknown",	"exit",		 "signal",
					    "oom-kill", "oom-in-cgroup", NULL };
static const char *const missing_reasons[] = {
	"unknown",   "default-scan", "scan",   "process",   "children",
	"survivors", "allocator",    "frees",  "detached",  "probe-hits",
	"gets",	     "free-event",   "peak",   "forgotten", "unrecorded",
	"damaged",   "capture",	     "stacks", "input",	    "records",
	"stop",	     "room",	     "ram",    "dump",	    NULL
};

_Static_assert(ARRAY_SIZE(missing_reasons) == MISSING_REASONS + 1,
	       "each needs a name in snapshots");
_Static_assert(ARRAY_SIZE(open_questions) == OPEN_QUESTIONS + 1, "each needs a name in snapshots");
_Static_assert(ARRAY_SIZE(left_out_reasons) == LEFT_OUT_REASONS + 1,
	       "each needs a name in snapshots");
_Static_assert(ARRAY_SIZE(ending_kinds) == ENDING_KINDS + 1, "each needs a name in snapshots");
_Static_assert(ARRAY_SIZE(excuses) == EXCUSES + 1, "each needs a name in snapshots");
_Static_assert(ARRAY_SIZE(spaces) == SPACE_KINDS + 1, "every space needs a name in snapshots");
_Static_assert(ARRAY_SIZE(uncertainties) == UNCERTAINTIES + 1 &&
		       ARRAY_SIZE(doubts) == UNCERTAINTIES + 1,
	       "every uncertainty needs a name in snapshots");
_Static_assert(sizeof(enum uncertainty) == sizeof(uint32_t),
	       "FIELD_CHOICE takes enums for 32 bits");

#define AT(type, member) offsetof(struct type, member)

static const struct snapshot_field tally_fields[] = {
	{ "bytes", FIELD_SIGNED, AT(tally, bytes), REQUIRED },
	{ "objects", FIELD_SIGNED, AT(tally, objects), REQUIRED },
	{ 0 },
};

static const struct snapshot_field origin_fields[] = {
	{ "tool", FIELD_TEXT, AT(origin, tool), REQUIRED },
	{ "host", FIELD_TEXT, AT(origin, host) },
	{ "target", FIELD_TEXT, AT(origin, target) },
	{ "traits", FIELD_FLAGS, AT(origin, traits), REQUIRED, traits },
	{ "spaces", FIELD_FLAGS, AT(origin, spaces), REQUIRED, spaces },
	{ "sample_interval", FIELD_UNSIGNED, AT(origin, sample_interval) },
	{ "measures", FIELD_FLAGS, AT(origin, measures), .names = measures },
	{ "started_ns", FIELD_CLOCK, AT(origin, started) },
	{ "wall_offset_ns", FIELD_CLOCK, AT(origin, wall_offset) },
	{ 0 },
};

static const struct snapshot_field counts_fields[] = {
	{ "allocations", FIELD_UNSIGNED, AT(counts, allocations), REQUIRED },
	{ "freed", FIELD_UNSIGNED, AT(counts, freed), REQUIRED },
	{ "replaced", FIELD_UNSIGNED, AT(counts, replaced), REQUIRED },
	{ "evicted", FIELD_UNSIGNED, AT(counts, evicted), REQUIRED },
	{ "ended", FIELD_UNSIGNED, AT(counts, ended), REQUIRED },
	{ "live", FIELD_UNSIGNED, AT(counts, live), REQUIRED },
	{ "frees", FIELD_UNSIGNED, AT(counts, frees), REQUIRED },
	{ "unmatched_frees", FIELD_UNSIGNED, AT(counts, unmatched_frees), REQUIRED },
	{ "lost_allocations", FIELD_UNSIGNED, AT(counts, lost_allocations), REQUIRED },
	{ "lost_frees", FIELD_UNSIGNED, AT(counts, lost_frees), REQUIRED },
	{ 0 },
};

#define LIST(name, type, items, count, item_fields)                                          \
	{                                                                                    \
		name, FIELD_LIST, AT(type, items), .fields = (item_fields), AT(type, count), \
						   sizeof(*((struct type *)NULL)->items)     \
	}

#define PART(part) ((part) * sizeof(int64_t))

static const struct snapshot_field memory_fields[] = {
	{ "before", FIELD_SIGNED, PART(MEMORY_BEFORE) },
	{ "traced", FIELD_SIGNED, PART(MEMORY_TRACED) },
	{ "allocator", FIELD_SIGNED, PART(MEMORY_ALLOCATOR) },
	{ "anonymous", FIELD_SIGNED, PART(MEMORY_ANONYMOUS) },
	{ "stacks", FIELD_SIGNED, PART(MEMORY_STACKS) },
	{ "shared", FIELD_SIGNED, PART(MEMORY_SHARED) },
	{ "files", FIELD_SIGNED, PART(MEMORY_FILES) },
	{ "stack_mappings", FIELD_SIGNED, PART(MEMORY_STACK_MAPPINGS) },
	{ 0 },
};

static const struct snapshot_field census_part_fields[] = {
	{ "in_use", FIELD_SIGNED, PART(CENSUS_IN_USE), REQUIRED },
	{ "free", FIELD_SIGNED, PART(CENSUS_FREE), REQUIRED },
	{ "overhead", FIELD_SIGNED, PART(CENSUS_OVERHEAD), REQUIRED },
	{ "stacks", FIELD_SIGNED, PART(CENSUS_STACKS), REQUIRED },
	{ "other", FIELD_SIGNED, PART(CENSUS_OTHER), REQUIRED },
	{ "shared", FIELD_SIGNED, PART(CENSUS_SHARED), REQUIRED },
	{ "files", FIELD_SIGNED, PART(CENSUS_FILES), REQUIRED },
	{ 0 },
};

static const struct snapshot_field census_fields[] = {
	{ "allocator", FIELD_TEXT, AT(census_account, allocator) },
	{ "resident", FIELD_OBJECT, AT(census_account, parts), REQUIRED,
	  .fields = census_part_fields },
	{ "blocks", FIELD_SIGNED, AT(census_account, blocks), REQUIRED },
	{ "bytes", FIELD_SIGNED, AT(census_account, bytes), REQUIRED },
	{ "allocated", FIELD_SIGNED, AT(census_account, allocated), REQUIRED },
	{ "estimated", FIELD_BOOL, AT(census_account, is_estimate), REQUIRED },
	{ "other_allocator", FIELD_BOOL, AT(census_account, has_other_allocator) },
	{ "interpreter", FIELD_BOOL, AT(census_account, is_interpreter) },
	{ "core", FIELD_BOOL, AT(census_account, is_of_core) },
	{ "pid", FIELD_SMALL, AT(census_account, pid) },
	{ "pause_ns", FIELD_UNSIGNED, AT(census_account, pause) },
	{ 0 },
};

static const struct snapshot_field kernel_part_fields[] = {
	{ "free_on_cpus", FIELD_SIGNED, PART(KERNEL_FREE_ON_CPUS) },
	{ "drivers", FIELD_SIGNED, PART(KERNEL_DRIVERS) },
	{ "ownerless", FIELD_SIGNED, PART(KERNEL_OWNERLESS) },
	{ "zram", FIELD_SIGNED, PART(KERNEL_ZRAM) },
	{ "slab_unreclaimable", FIELD_SIGNED, PART(KERNEL_SLAB_UNRECLAIMABLE) },
	{ "slab_reclaimable", FIELD_SIGNED, PART(KERNEL_SLAB_RECLAIMABLE) },
	{ "vmalloc", FIELD_SIGNED, PART(KERNEL_VMALLOC) },
	{ "stacks", FIELD_SIGNED, PART(KERNEL_STACKS) },
	{ "percpu", FIELD_SIGNED, PART(KERNEL_PERCPU) },
	{ "page_tables", FIELD_SIGNED, PART(KERNEL_PAGE_TABLES) },
	{ "other_reclaimable", FIELD_SIGNED, PART(KERNEL_OTHER_RECLAIMABLE) },
	{ "gpu", FIELD_SIGNED, PART(KERNEL_GPU) },
	{ "zswap", FIELD_SIGNED, PART(KERNEL_ZSWAP) },
	{ "balloon", FIELD_SIGNED, PART(KERNEL_BALLOON) },
	{ "corrupted", FIELD_SIGNED, PART(KERNEL_CORRUPTED) },
	{ "processes", FIELD_SIGNED, PART(KERNEL_PROCESSES) },
	{ "shared", FIELD_SIGNED, PART(KERNEL_SHARED) },
	{ "files", FIELD_SIGNED, PART(KERNEL_FILES) },
	{ "hugetlb", FIELD_SIGNED, PART(KERNEL_HUGETLB) },
	{ "free", FIELD_SIGNED, PART(KERNEL_FREE) },
	{ "drift", FIELD_SIGNED, PART(KERNEL_DRIFT) },
	{ 0 },
};

_Static_assert(ARRAY_SIZE(kernel_part_fields) == KERNEL_PARTS + 1,
	       "each needs a name in snapshots");

static const struct snapshot_field kernel_user_fields[] = {
	{ "name", FIELD_TEXT, AT(kernel_user, name), REQUIRED },
	{ "aliases", FIELD_TEXT, AT(kernel_user, aliases) },
	{ "bytes", FIELD_SIGNED, AT(kernel_user, bytes), REQUIRED },
	{ "objects", FIELD_SIGNED, AT(kernel_user, objects), REQUIRED },
	{ "reclaimable", FIELD_BOOL, AT(kernel_user, reclaimable) },
	{ 0 },
};

static const struct snapshot_field kernel_fields[] = {
	{ "ram", FIELD_OBJECT, AT(kernel_account, parts), REQUIRED, .fields = kernel_part_fields },
	{ "counted", FIELD_BOOL, AT(kernel_account, is_counted), REQUIRED },
	LIST("caches", kernel_account, caches, cache_count, kernel_user_fields),
	LIST("vmalloc", kernel_account, vmalloc_callers, vmalloc_caller_count, kernel_user_fields),
	{ "dying_cgroups", FIELD_SIGNED, AT(kernel_account, dying_cgroups) },
	{ "dying_cgroups_known", FIELD_BOOL, AT(kernel_account, knows_dying_cgroups) },
	{ 0 },
};

static const struct snapshot_field untraced_fields[] = {
	{ "bytes", FIELD_SIGNED, AT(untraced_growth, bytes) },
	{ "per_hour", FIELD_SIGNED, AT(untraced_growth, per_hour) },
	{ "span_ns", FIELD_UNSIGNED, AT(untraced_growth, span) },
	{ "part", FIELD_CHOICE, AT(untraced_growth, part), .names = memory_parts },
	{ 0 },
};

static const struct snapshot_field side_fields[] = {
	{ "name", FIELD_TEXT, AT(side, name) },
	{ "host", FIELD_TEXT, AT(side, host) },
	{ "target", FIELD_TEXT, AT(side, target) },
	{ "wall_time_ns", FIELD_CLOCK, AT(side, wall_time) },
	{ "pid", FIELD_SMALL, AT(side, pid) },
	{ 0 },
};

const struct snapshot_field profile_fields[] = {
	{ "origin", FIELD_OBJECT, AT(profile, origin), REQUIRED, .fields = origin_fields },
	{ "moment", FIELD_CHOICE, AT(profile, moment), REQUIRED, moments },
	{ "time_ns", FIELD_CLOCK, AT(profile, time) },
	{ "peak_rss", FIELD_UNSIGNED, AT(profile, rss) },
	{ "min_age_ns", FIELD_UNSIGNED, AT(profile, min_age) },
	{ "counts", FIELD_OBJECT, AT(profile, counts), REQUIRED, .fields = counts_fields },
	{ "difference", FIELD_BOOL, AT(profile, difference) },
	{ 0 },
};

const struct snapshot_field profile_details[] = {
	{ "series_step_ns", FIELD_UNSIGNED, AT(profile, series_step) },
	{ "memory", FIELD_OBJECT, AT(profile, memory), .fields = memory_fields },
	{ "program", FIELD_TEXT, AT(profile, program) },
	{ "untraced_growth", FIELD_OBJECT, AT(profile, untraced), .fields = untraced_fields },
	{ "census", FIELD_OBJECT, AT(profile, census), .fields = census_fields },
	{ "before", FIELD_OBJECT, AT(profile, before), .fields = side_fields },
	{ "after", FIELD_OBJECT, AT(profile, after), .fields = side_fields },
	{ 0 },
};

const struct snapshot_field missing_fields[] = {
	{ "incomplete", FIELD_BOOL, AT(snapshot_missing, incomplete) },
	{ "unscanned", FIELD_BOOL, AT(snapshot_missing, unscanned) },
	{ "missing", FIELD_FLAGS, AT(snapshot_missing, reasons), .names = missing_reasons },
	{ 0 },
};

const struct snapshot_field module_fields[] = {
	{ "path", FIELD_TEXT, AT(module, path), REQUIRED },
	{ "build_id", FIELD_TEXT, AT(module, build_id) },
	{ "soname", FIELD_TEXT, AT(module, soname) },
	{ "loaded_as", FIELD_TEXT, AT(module, loaded_as) },
	{ 0 },
};

const struct snapshot_field frame_fields[] = {
	{ "offset", FIELD_ADDRESS, AT(frame, offset) },
	{ "address", FIELD_ADDRESS, AT(frame, address) },
	{ "displacement", FIELD_ADDRESS, AT(frame, displacement) },
	{ 0 },
};

const struct snapshot_field line_fields[] = {
	{ "function", FIELD_TEXT, AT(line, function) },
	{ "file", FIELD_TEXT, AT(line, file) },
	{ "line", FIELD_SMALL, AT(line, number) },
	{ "wrapper", FIELD_BOOL, AT(line, wrapper) },
	{ "symbol", FIELD_TEXT, AT(line, symbol) },
	{ "aliases", FIELD_TEXT, AT(line, aliases) },
	{ 0 },
};

const struct snapshot_field stack_fields[] = {
	{ "space", FIELD_CHOICE, AT(stack, space), REQUIRED, spaces },
	{ "detail", FIELD_CHOICE, AT(stack, detail), .names = details },
	{ "detail_reason", FIELD_CHOICE, AT(stack, detail), .names = detail_reasons },
	{ "cache", FIELD_TEXT, AT(stack, cache) },
	{ "reclaimable", FIELD_BOOL, AT(stack, reclaimable) },
	{ 0 },
};

static const struct snapshot_field evidence_fields[] = {
	{ "per_hour", FIELD_OBJECT, AT(evidence, per_hour), .fields = tally_fields },
	{ "span_ns", FIELD_UNSIGNED, AT(evidence, span) },
	{ "usual_lifetime_ns", FIELD_UNSIGNED, AT(evidence, usual_lifetime) },
	{ "oldest_age_ns", FIELD_UNSIGNED, AT(evidence, oldest_age) },
	{ "indirect", FIELD_OBJECT, AT(evidence, indirect), .fields = tally_fields },
	{ "reachable", FIELD_OBJECT, AT(evidence, reachable), .fields = tally_fields },
	{ "offset", FIELD_OBJECT, AT(evidence, offset), .fields = tally_fields },
	{ "too_short", FIELD_BOOL, AT(evidence, too_short) },
	{ "open", FIELD_CHOICE, AT(evidence, open), .names = open_questions },
	{ "replacing_percent", FIELD_UNSIGNED, AT(evidence, replacing) },
	{ "excuse", FIELD_CHOICE, AT(evidence, excuse), .names = excuses },
	{ "site_allocations", FIELD_UNSIGNED, AT(evidence, site_allocations) },
	{ "site_unseen", FIELD_UNSIGNED, AT(evidence, site_unseen) },
	{ 0 },
};

static const struct snapshot_field lifetime_fields[] = {
	{ "freed", FIELD_UNSIGNED, AT(lifetime, freed), REQUIRED },
	{ "unfreed", FIELD_UNSIGNED, AT(lifetime, unfreed), REQUIRED },
	{ "median_ns", FIELD_UNSIGNED, AT(lifetime, median), REQUIRED },
	{ 0 },
};

static const struct snapshot_field churn_fields[] = {
	{ "allocated", FIELD_OBJECT, AT(churn, allocated), .fields = tally_fields },
	{ "temporary", FIELD_OBJECT, AT(churn, temporary), .fields = tally_fields },
	{ "lifetime", FIELD_OBJECT, AT(churn, lifetime), .fields = lifetime_fields },
	{ 0 },
};

const struct snapshot_field row_fields[] = {
	{ "bytes", FIELD_SIGNED, AT(row, live.bytes), REQUIRED },
	{ "objects", FIELD_SIGNED, AT(row, live.objects), REQUIRED },
	{ "verdicts", FIELD_FLAGS, AT(row, verdicts), REQUIRED, verdicts },
	{ "doubt", FIELD_CHOICE, AT(row, uncertainty), .names = doubts },
	{ "reason", FIELD_CHOICE, AT(row, uncertainty), .names = uncertainties },
	{ "ended", FIELD_OBJECT, AT(row, ended), .fields = tally_fields },
	{ "ended_processes", FIELD_UNSIGNED, AT(row, ended_processes) },
	{ "text_sample", FIELD_TEXT, AT(row, text_sample) },
	{ "contents", FIELD_TEXT, AT(row, contents) },
	{ "held_by", FIELD_TEXT, AT(row, holder.root) },
	{ "held", FIELD_OBJECT, AT(row, holder.held), .fields = tally_fields },
	{ "before", FIELD_OBJECT, AT(row, before), .fields = tally_fields },
	{ "allocated", FIELD_OBJECT, AT(row, churn.allocated), .fields = tally_fields },
	{ "temporary", FIELD_OBJECT, AT(row, churn.temporary), .fields = tally_fields },
	{ "lifetime", FIELD_OBJECT, AT(row, churn.lifetime), .fields = lifetime_fields },
	{ "churn_before", FIELD_OBJECT, AT(row, churn_before), .fields = churn_fields },
	{ "evidence", FIELD_OBJECT, AT(row, evidence), .fields = evidence_fields },
	{ 0 },
};

static const struct snapshot_field comm_total_fields[] = {
	{ "comm", FIELD_TEXT, AT(comm_total, comm), REQUIRED },
	{ "bytes", FIELD_SIGNED, AT(comm_total, live.bytes), REQUIRED },
	{ "objects", FIELD_SIGNED, AT(comm_total, live.objects), REQUIRED },
	{ 0 },
};

static const struct snapshot_field suppressed_fields[] = {
	{ "pattern", FIELD_TEXT, AT(suppressed, pattern), REQUIRED },
	{ "built_in", FIELD_BOOL, AT(suppressed, built_in) },
	{ "bytes", FIELD_SIGNED, AT(suppressed, matched.bytes), REQUIRED },
	{ "objects", FIELD_SIGNED, AT(suppressed, matched.objects), REQUIRED },
	{ "churn", FIELD_OBJECT, AT(suppressed, churn), .fields = churn_fields },
	{ 0 },
};

static const struct snapshot_field process_fields[] = {
	{ "pid", FIELD_SMALL, AT(process_total, pid), REQUIRED },
	{ "arguments", FIELD_TEXT, AT(process_total, arguments) },
	{ "ended", FIELD_BOOL, AT(process_total, ended) },
	{ "bytes", FIELD_SIGNED, AT(process_total, live.bytes), REQUIRED },
	{ "objects", FIELD_SIGNED, AT(process_total, live.objects), REQUIRED },
	{ 0 },
};

const struct snapshot_field step_fields[] = {
	{ "blocks", FIELD_UNSIGNED, AT(holder_step, blocks), REQUIRED },
	{ "label", FIELD_TEXT, AT(holder_step, label) },
	{ 0 },
};

static const struct snapshot_field selection_fields[] = {
	{ "pattern", FIELD_TEXT, AT(selection, pattern), REQUIRED },
	{ "matched", FIELD_BOOL, AT(selection, matched) },
	{ 0 },
};

static const struct snapshot_field cache_fields[] = {
	{ "name", FIELD_TEXT, AT(cache_change, name), REQUIRED },
	{ "reclaimable", FIELD_BOOL, AT(cache_change, reclaimable) },
	{ "before", FIELD_SIGNED, AT(cache_change, before), REQUIRED },
	{ "after", FIELD_SIGNED, AT(cache_change, after), REQUIRED },
	{ 0 },
};

static const struct snapshot_field left_out_fields[] = {
	{ "program", FIELD_TEXT, AT(left_out_program, path), REQUIRED },
	{ "why", FIELD_CHOICE, AT(left_out_program, reason), REQUIRED, left_out_reasons },
	{ 0 },
};

static const struct snapshot_field ending_fields[] = {
	{ "how", FIELD_CHOICE, AT(ending, kind), REQUIRED, ending_kinds },
	{ "code", FIELD_SMALL, AT(ending, code), REQUIRED },
	{ "pid", FIELD_SMALL, AT(ending, pid), REQUIRED },
	{ "name", FIELD_TEXT, AT(ending, name) },
	{ 0 },
};

const struct snapshot_field text_fields[] = {
	{ "text", FIELD_TEXT, 0, REQUIRED },
	{ 0 },
};

const struct snapshot_field profile_lists[] = {
	LIST("suppressed", profile, suppressed, suppressed_count, suppressed_fields),
	LIST("only", profile, only, only_count, selection_fields),
	LIST("programs", profile, programs, program_count, text_fields),
	LIST("left_out", profile, left_out, left_out_count, left_out_fields),
	LIST("endings", profile, endings, ending_count, ending_fields),
	LIST("caches", profile, caches, cache_count, cache_fields),
	{ "kernel", FIELD_OBJECT, AT(profile, kernel), .fields = kernel_fields },
	{ 0 },
};

const struct snapshot_field row_lists[] = {
	LIST("processes", row, processes, process_count, process_fields),
	LIST("comms", row, comm_totals, comm_total_count, comm_total_fields),
	{ 0 },
};
