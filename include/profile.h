/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A profile: what was live at one moment, by stack, and how good the evidence is.
 *
 * Whoever makes a profile fills it in, and then it is only read. It borrows its stacks from a
 * stack table, and shares nothing with the matcher, so another thread may report it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "census_account.h"
#include "ending.h"
#include "kernel_account.h"
#include "missing.h"
#include "origin.h"
#include "stack.h"

struct arena;

/* A tally is signed, because a difference is a profile too. */
struct tally {
	int64_t bytes;
	int64_t objects;
};

/* Why objects may have been freed without our seeing it. */
enum uncertainty {
	UNCERTAINTY_NONE,
	UNCERTAINTY_LOSS, /* they were live while frees were lost */
	/* Their call site's objects were freed in batches too long to show. */
	UNCERTAINTY_UNTRACEABLE,
	UNCERTAINTY_UNSEEN, /* their call site's addresses come back with no free in between */
	UNCERTAINTY_EVICTED, /* they were folded into totals at the memory cap, and match no more */
	UNCERTAINTY_RUNNING, /* their process outlived the command, and may yet free them */
	UNCERTAINTY_BYPASSED, /* their process has a way to free them that we do not see */
	UNCERTAINTY_DEFERRED, /* the kernel's deferred frees were still coming as the watch ended */
	UNCERTAINTIES
};

/* Verdicts come in rising order of strength. */
enum verdict {
	VERDICT_RETAINED = 1 << 0,
	VERDICT_GROWING = 1 << 1,
	VERDICT_UNREACHABLE = 1 << 2,
};

/* Why we cannot tell whether a stack that has gained is still growing. */
enum open_question {
	OPEN_NONE,
	OPEN_IDLE, /* it grew until the target went idle */
	OPEN_TURNOVER, /* the counts cannot tell whether its blocks replace older ones */
	OPEN_QUESTIONS
};

/* How well we know which blocks a process's runtime keeps. Recordings hold these numbers. */
enum runtime_state {
	RUNTIME_READ,
	RUNTIME_UNREAD, /* its globals could not be followed in full */
	RUNTIME_STRIPPED, /* it is linked into a program that has no symbols */
	RUNTIME_STATES
};

/*
 * Why a row may be harmless, although we cannot be sure. Such a row can unsettle a gate, and never
 * fail one.
 */
enum excuse {
	EXCUSE_NONE,
	EXCUSE_RUNTIME, /* a runtime has allocated it, and its globals could not be read */
	/* A valgrind entry hides some kinds of leak, and no scan has found the row's kind. */
	EXCUSE_LEAK_KIND,
	EXCUSE_REALLOC, /* such an entry hides it if realloc() was given NULL */
	EXCUSE_POSSIBLE, /* such an entry hides it if the only pointers are into its middle */
	EXCUSE_STRIPPED, /* a program has allocated it whose runtime cannot be told from the rest */
	/* A thread may have been allocating its blocks, and there was no second look. */
	EXCUSE_IN_TRANSIT,
	/* The kernel may hold pointers to its blocks, in a place that we cannot read. */
	EXCUSE_KERNEL,
	/* Shared memory that we cannot read may point to its blocks. */
	EXCUSE_SHARED,
	/* Between two censuses, other roots have lost such blocks, so these may only have moved. */
	EXCUSE_MOVED,
	EXCUSES
};

struct evidence {
	struct tally per_hour; /* growing: the rate */
	uint64_t span; /* growing: for how long it has been going on */
	uint64_t usual_lifetime; /* of the stack's freed objects; 0 if none was freed */
	uint64_t oldest_age; /* the rough age of its oldest live object */
	struct tally indirect; /* unreachable: the part that other lost objects point to */
	/*
	 * For an unreachable row of a difference, this is the part of its growth that is reachable.
	 */
	struct tally reachable;
	/*
	 * In a difference of censuses, this is the part of a row's growth that decreases under the
	 * same root make up for.
	 */
	struct tally offset;
	bool too_short; /* retained: there is under a second of evidence, so it may be growing */
	enum open_question open; /* retained: it may be growing, for this reason */
	enum excuse excuse;
	uint64_t replacing; /* the percentage of its gain that only replaces older objects */
	uint64_t site_allocations; /* UNCERTAINTY_UNSEEN: all that the call site allocated */
	uint64_t site_unseen; /* UNCERTAINTY_UNSEEN: how many of those were reused with no free */
};

/* The part of a row that threads of one name allocated. */
struct comm_total {
	const char *comm;
	struct tally live;
};

/* The part of a row that one process allocated. */
struct process_total {
	uint32_t pid;
	const char *arguments; /* joined by spaces; or NULL */
	bool ended;
	struct tally live;
};

/* A scan leaves out the middle of a longer path. */
#define MAX_HOLDER_STEPS 8
/* This is the root of the blocks that only suppressed lost blocks lead to. */
#define SUPPRESSED_HOLDER "a suppressed block"

/* Blocks of one stack that follow each other on a path. */
struct holder_step {
	const struct stack *stack; /* NULL for memory that was not traced */
	uint64_t blocks;
	/* The name of such memory, such as its slab cache. NULL is shown as "older memory". */
	const char *label;
};

/*
 * What keeps a stack's reachable objects: the commonest root, and the path from it. Lost objects
 * have no root, and their one step is the head of the lost structure that they are part of.
 */
struct holder {
	const char *root; /* "sessions (server)", "the stack of thread 7"; NULL if none is known */
	struct tally held; /* what this root holds of the stack's objects */
	/* The steps start at the root, and the last one has the row's own stack. */
	const struct holder_step *steps;
	size_t step_count;
};

/* Stamps are too coarse to tell shorter lifetimes apart, so this stands for all of them. */
#define SHORTEST_LIFETIME 8192

/* How long a stack's objects have lived. It is all zero if that is unknown. */
struct lifetime {
	uint64_t freed, unfreed; /* numbers of objects */
	uint64_t median; /* of the freed ones */
};

/* All that a stack has ever allocated. */
struct churn {
	struct tally allocated;
	struct tally temporary; /* the part that was freed before its thread's next allocation */
	struct lifetime lifetime;
};

/* A stack has one row for each uncertainty among its objects, and one for the unreachable ones. */
struct row {
	const struct stack *stack;
	struct tally live; /* in a difference: after less before */
	struct tally before; /* only in a difference */
	/*
	 * Only one of a stack's rows has its churn. Where the origin has `measures`, that row has
	 * nothing live, so that hiding a leak does not hide the churn.
	 */
	struct churn churn; /* in a difference: after less before, with the later lifetime */
	struct churn churn_before;
	enum uncertainty uncertainty;
	uint32_t verdicts; /* 0 if the evidence allows none */
	struct evidence evidence;
	struct holder holder;
	/* One of its blocks starts with this text. It is NULL unless the user has asked for it. */
	const char *text_sample;
	/* A scan has read this in its lost objects, such as the device of sk_buffs. It may be NULL.
	 */
	const char *contents;
	struct tally ended; /* the part of `live` that processes left as they ended */
	uint64_t ended_processes; /* how many ended processes have left objects of this stack */
	bool with_inode; /* reclaiming an inode or a dentry frees these; set by profile_finish() */
	bool runtime; /* a runtime keeps these for itself; profile_suppress() takes the row out */
	/* The worst state among the row's processes, which profile_suppress() reads. */
	enum runtime_state runtime_state;
	const struct process_total *processes; /* largest first, if they were asked for */
	size_t process_count;
	const struct comm_total *comm_totals; /* largest first, if they were asked for */
	size_t comm_total_count;
	const int64_t *series; /* the stack's live bytes over time (see the profile); or NULL */
};

struct object {
	const struct stack *stack;
	const struct comm *comm; /* or NULL */
	uint64_t time;
	uint64_t address;
	uint64_t size;
	uint32_t space;
	uint32_t pid, tid;
	enum uncertainty uncertainty;
	const void *payload; /* for the origin's print_payload; or NULL */
	uint32_t payload_size;
	uint8_t size_class; /* of a heap block's usable size, as in size_class.h; or 0 */
	bool ignored; /* the program has said that it is no leak, nor is what it points to */
};

/* allocations = freed + replaced + evicted + ended + live, always. */
struct counts {
	uint64_t allocations; /* a range that is cut in two counts once more */
	uint64_t freed;
	uint64_t replaced; /* their address was given out again with no free */
	uint64_t evicted; /* folded into totals, or forgotten under --on-loss reclaim */
	uint64_t ended; /* gone with their address space */
	uint64_t live;

	uint64_t frees; /* every free that was seen */
	uint64_t unmatched_frees;
	uint64_t lost_allocations;
	uint64_t lost_frees;
};

/* What one line of a suppression file kept out of the rows. */
struct suppressed {
	const char *pattern;
	bool built_in;
	struct tally matched;
	struct churn churn; /* of the stacks that it has matched, where that is counted */
};

/* Why a program is in no row. Recordings hold these numbers. */
enum left_out_reason {
	LEFT_OUT_NONE,
	LEFT_OUT_TOOL, /* it is one of the system's shells, build tools or standard utilities */
	LEFT_OUT_SKIPPED, /* a pattern of --skip has matched it */
	LEFT_OUT_REASONS
};

struct left_out_program {
	const char *path;
	enum left_out_reason reason;
};

/* A pattern of --only. */
struct selection {
	const char *pattern;
	bool matched; /* some allocation has matched, whether live or freed */
};

/* The bytes that the objects of a slab cache take, as /proc/slabinfo has them. */
struct cache_change {
	const char *name;
	bool reclaimable;
	int64_t before, after;
};

/*
 * The memory account: how the targets' resident size has changed, in bytes. The parts from
 * MEMORY_TRACED to MEMORY_FILES add up to that change. Recordings hold these numbers.
 */
enum memory_part {
	/* This is no change, but what was resident when we attached. It is 0 if we launched. */
	MEMORY_BEFORE,
	MEMORY_TRACED, /* traced blocks and mappings */
	MEMORY_ALLOCATOR, /* free memory that the allocator keeps, or blocks that we cannot see */
	MEMORY_ANONYMOUS, /* other anonymous mappings */
	MEMORY_STACKS, /* of threads */
	MEMORY_SHARED,
	MEMORY_FILES, /* mapped files */
	MEMORY_STACK_MAPPINGS, /* a change in their number, and not in bytes */
	MEMORY_PARTS
};

/*
 * Resident memory that keeps growing, and that no traced block explains. It is zero if none does.
 */
struct untraced_growth {
	int64_t bytes;
	int64_t per_hour;
	uint64_t span;
	enum memory_part part; /* the one that has grown most */
};

/* One of the two profiles of a difference. Any part may be missing. */
struct side {
	const char *name, *host, *target;
	uint64_t wall_time; /* nanoseconds since 1970 */
	uint32_t pid; /* of a census */
};

#define MAX_WARNINGS_KEPT 32

enum moment {
	MOMENT_END,
	MOMENT_PEAK,
	MOMENT_PEAK_RSS,
	MOMENT_TIME,
};

struct profile {
	struct origin origin;
	enum moment moment;
	uint64_t time; /* the event time of that moment */
	uint64_t rss; /* the highest resident size up to then; 0 if unknown */
	uint64_t min_age; /* younger objects were left out */
	struct counts counts;
	bool difference;
	/* Under any other than MEASURE_LIVE, a row's `live` and `before` are what that counts. */
	enum measure_kind measure;
	uint32_t missing; /* a missing_bit() for each reason why evidence is missing */
	uint32_t missing_over; /* those of them whose causes have ended; no gate heeds this */

	struct row *rows;
	size_t row_count, row_capacity;
	struct object *objects; /* oldest first, if they were asked for */
	size_t object_count, object_capacity;
	struct suppressed *suppressed;
	size_t suppressed_count;
	/* These warn of suppressions that match in several files of code. No snapshot has them. */
	const char **loose_patterns;
	size_t loose_pattern_count;
	struct left_out_program *left_out; /* each once, in the order in which they first ran */
	size_t left_out_count;
	struct selection *only; /* the rows were narrowed to these */
	size_t only_count;
	/* The arguments of every process, each text once, if they were asked for. */
	const char **programs;
	size_t program_count;
	struct cache_change *caches;
	size_t cache_count;
	int64_t memory[MEMORY_PARTS]; /* all 0 if there is no account */
	struct untraced_growth untraced;
	/* This is all 0 without ORIGIN_HOLDER_PATHS. */
	struct census_account census;
	/* This is all 0 unless the census is of a kernel. */
	struct kernel_account kernel;
	/* The targets that had ended by that moment, in the order in which they did. */
	struct ending *endings;
	size_t ending_count;
	const char *program; /* the first word of the first process's arguments; or NULL */
	const char *warnings[MAX_WARNINGS_KEPT]; /* what the run told of its blind spots */
	size_t warning_count;
	struct side before, after; /* only in a difference */

	/* A row's series has this many points; point i is at started + (i + 1) * series_step. */
	size_t series_length;
	uint64_t series_step;

	struct arena *arena; /* owns every array but rows and objects */
};

/* What a report needs beyond the rows of what is live. */
struct profile_request {
	bool dead_stacks; /* rows for stacks with nothing live, for the sake of `allocated` */
	bool churn; /* a row with the whole churn of each stack, if the matcher has counted that */
	/* Each of these costs a walk over all objects. */
	bool comm_totals;
	bool processes;
	bool objects;
	uint64_t min_age; /* leave out younger objects */
};

struct profile *profile_new(const struct origin *origin);
void profile_free(struct profile *profile);

/* Appends a zeroed row, which is valid until the next is added. Returns NULL if memory runs out. */
struct row *profile_add_row(struct profile *profile, const struct stack *stack);

/* Adds a copy of a warning, unless the profile has it already or has no room for more. */
int profile_add_warning(struct profile *profile, const char *text);
/* Notes that evidence is missing. `text` is the warning that explains it, or NULL. */
int profile_add_missing(struct profile *profile, enum missing_reason reason, const char *text);

static inline bool profile_lacks(const struct profile *profile, enum missing_reason reason)
{
	return profile->missing & missing_bit(reason);
}

static inline bool profile_is_census(const struct profile *profile)
{
	return profile->origin.traits & ORIGIN_HOLDER_PATHS;
}

static inline bool origin_is_kernel_census(const struct origin *origin)
{
	return origin->traits & ORIGIN_HOLDER_PATHS && origin->spaces & 1U << SPACE_SLAB;
}

/* Tells whether evidence is missing for a reason that concerns every question. */
static inline bool profile_is_incomplete(const struct profile *profile)
{
	return profile->missing & ~missing_bit(MISSING_DEFAULT_SCAN);
}

/* Tells whether such a reason has a cause that goes on. */
static inline bool profile_has_blind_spot(const struct profile *profile)
{
	return profile->missing & ~profile->missing_over & ~missing_bit(MISSING_DEFAULT_SCAN);
}

/* Gives a row a copy of the holder. Its root and its stacks are borrowed. */
int profile_set_holder(struct profile *profile, struct row *row, const struct holder *holder);

/*
 * Makes a profile fit to report: names its frames, and puts the rows in their one order, which
 * is by space, then certain before uncertain, then by verdict, weight and the frames' names.
 */
void profile_finish(struct profile *profile);

/*
 * Returns the time between the two sides of a difference. It is 0 if that is unknown, or if they
 * are known to be of different processes, since no rate can be had then.
 */
uint64_t profile_compared_span(const struct profile *difference);
/* Turns a change over a span, which is not 0, into a rate. */
struct tally tally_per_hour(struct tally change, uint64_t span);

/* Compares by bytes, and then by objects. */
int tally_compare(struct tally a, struct tally b);
/* These order a row's totals by thread name, and those by process, for qsort(). */
int comm_total_compare(const void *left, const void *right);
int process_total_compare(const void *left, const void *right);

/* Returns the profile's moment in nanoseconds since 1970. The origin must have a wall_offset. */
static inline uint64_t profile_wall_time(const struct profile *profile)
{
	return profile->time + (uint64_t)profile->origin.wall_offset;
}

/* Returns for how much real time the run had gone on by that moment, or 0 if that is unknown. */
static inline uint64_t profile_watched(const struct profile *profile)
{
	bool known =
		profile->origin.traits & ORIGIN_TIMES && profile->time > profile->origin.started;

	return known ? profile->time - profile->origin.started : 0;
}

/* Sums and differences wrap around, since a file may hold any number. */
static inline void tally_add(struct tally *sum, struct tally part)
{
	sum->bytes = (int64_t)((uint64_t)sum->bytes + (uint64_t)part.bytes);
	sum->objects = (int64_t)((uint64_t)sum->objects + (uint64_t)part.objects);
}

static inline void tally_subtract(struct tally *sum, struct tally part)
{
	sum->bytes = (int64_t)((uint64_t)sum->bytes - (uint64_t)part.bytes);
	sum->objects = (int64_t)((uint64_t)sum->objects - (uint64_t)part.objects);
}

/* Of two lifetimes, a sum keeps the one of more objects. */
void churn_add(struct churn *sum, const struct churn *part);

static inline bool profile_weighs_bytes(const struct profile *profile)
{
	return profile->origin.traits & ORIGIN_SIZES && profile->measure != MEASURE_ALLOCATIONS &&
	       profile->measure != MEASURE_TEMPORARY;
}

/* Returns what rows are ranked and drawn by, which is bytes or else objects. */
static inline int64_t profile_weight(const struct profile *profile, struct tally tally)
{
	return profile_weighs_bytes(profile) ? tally.bytes : tally.objects;
}

/* Returns a row's weight, less any gain that only replaces older objects or has only moved. */
static inline int64_t profile_net_weight(const struct profile *profile, const struct row *row)
{
	struct tally net = row->live;
	int64_t weight;

	tally_subtract(&net, row->evidence.offset);
	weight = profile_weight(profile, net);
	if (!(row->verdicts & VERDICT_GROWING) || row->evidence.replacing > 100 ||
	    profile->difference)
		return weight;
	return weight - weight / 100 * (int64_t)row->evidence.replacing;
}

/* Tells whether a row that is not called growing may be growing all the same. */
static inline bool evidence_is_open(const struct evidence *evidence)
{
	return evidence->too_short || evidence->open != OPEN_NONE;
}

static inline bool tally_empty(struct tally tally)
{
	return !tally.bytes && !tally.objects;
}
