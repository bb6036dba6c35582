/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Events: what every source delivers.
 *
 * Times are nanoseconds of CLOCK_MONOTONIC, and are never changed. A log without times numbers
 * its records instead. Mappings and thread names stay inside the source, which has already used
 * them to make the stack and the comm.
 */
#pragma once

#include <stdint.h>

#include "missing.h"
#include "profile.h"
#include "stack.h"

/*
 * Each kind names the member of the event's union that it uses.
 * Recordings hold these numbers: add new kinds at the end, and to formats/recording_fields.c.
 */
enum event_kind {
	EVENT_ALLOC, /* an object of `size` bytes is born at `address`; never a failed allocation */
	EVENT_FREE, /* the free of `address` began; `size` counts only in a space of ranges */
	EVENT_GAP, /* `gap`: events were lost, from `time` on */
	EVENT_EXEC, /* `space` is gone, and its objects with it */
	EVENT_EXIT, /* the process of `space` ended; what is live there stays in the report */
	EVENT_RSS, /* `rss`: the targets' resident size has been read */
	EVENT_SCAN, /* `space` has been scanned, so earlier verdicts there no longer hold */
	EVENT_UNREACHABLE, /* that scan found no way to the object at `address` */
	EVENT_UNCERTAIN, /* `uncertain`: the objects of `space` may have been freed unseen */
	EVENT_CONFIRMED, /* a scan found the object at `address` still allocated */
	EVENT_RUNTIME_BLOCK, /* a scan found that a runtime keeps the object at `address` */
	EVENT_HOLDER, /* `held`: a scan found what keeps the objects of a stack in `space` */
	EVENT_HOLDER_STEP, /* only inside a recording, which spells out a holder's path with it */
	EVENT_CACHE, /* `cache`: the size of a slab cache has been read */
	EVENT_CACHE_FOUND, /* `cache_found`: the guess at a call site's slab cache was wrong */
	EVENT_PROCESS, /* `process`: it describes the process of `space`, or else that of `pid` */
	EVENT_MEMORY, /* `memory`: one part of the memory account has changed */
	EVENT_WARNING, /* `warning`: the user has been warned, and a gate may still pass */
	EVENT_ALLOCATIONS_END, /* allocations are no longer watched, and frees still are */
	EVENT_IGNORED, /* the program says that the object which contains `address` is no leak */
	EVENT_BLOCK_COUNT, /* `block_count`: the number of heap blocks of `size_class` changed */
	EVENT_EXITING, /* the process of `space` has finished, and waits for us until its exit */
	EVENT_MISSING, /* `missing`: evidence is missing from now on, or no longer is */
	EVENT_RUNTIME_STATE, /* `runtime`: how well we know the runtime's blocks in `space` */
	EVENT_ENDING, /* `ending`: the target `pid` has ended, in this way */
	EVENT_CONTENTS, /* `contents`: a scan has read this in the lost objects of a stack */
	EVENT_LEFT_OUT, /* `left_out`: a program has run whose processes are in no event */
	/* All processes so far were the system's tools, and are taken back with all their objects.
	 */
	EVENT_RESTART,
	/* Thread `tid` has followed a sampled allocation in `space` with one that is not sampled.
	 */
	EVENT_UNSAMPLED,
	EVENT_KINDS,
	EVENT_SAMPLE = EVENT_KINDS /* any other event, with a stack and a payload; never recorded */
};

enum event_flag {
	EVENT_REPLACES_LAST = 1 << 0, /* the allocation corrects the last one at its address */
	EVENT_INDIRECT =
		1 << 1, /* other unreachable objects point to this one, or to these held ones */
	EVENT_UNTRACEABLE = 1 << 2, /* the free is one of a batch whose rest could not be shown */
	EVENT_BLIND_SITE = 1 << 3, /* the frees of this allocation's call site have no event */
	/* The event is half of an mremap(). The allocation counts only if the free matched. */
	EVENT_REMAP = 1 << 4,
	/* The kernel names this allocation's cache, and merges no other cache with it. */
	EVENT_OWN_CACHE = 1 << 5,
	EVENT_RECLAIMABLE = 1 << 6, /* the cache in `cache` or `cache_found` is reclaimable */
	/* The reason in `missing` stays on the record, but its cause has ended. */
	EVENT_CAUSE_ENDED = 1 << 7,
};

/* The `until` of the gap that a failed run ends with. */
#define GAP_ENDLESS UINT64_MAX
/* A longer text is cut. */
#define MAX_EVENT_TEXT 1024

/* A sink borrows texts, holders and payloads only for the call. A text may be NULL. */
struct event {
	uint64_t time;
	uint8_t kind;
	uint8_t flags;
	uint16_t cpu; /* or any number that tells one ring from another */
	uint32_t space; /* from space_id(); a gap concerns every space */
	union {
		/* The object that the event is about. */
		struct {
			uint64_t address;
			uint64_t size;
			/* An allocation always has a stack, which is of the space's kind. */
			const struct stack *stack;
			const struct comm *comm; /* of the thread that allocated; or NULL */
		};
		struct {
			uint64_t until; /* when events were complete again */
			/* How many events were lost. Those of an unknown kind count as frees. */
			uint64_t allocations, frees;
		} gap;
		struct {
			uint64_t bytes;
		} rss;
		struct {
			enum uncertainty reason;
			/* UNCERTAINTY_DEFERRED concerns only stacks with a free after this time. */
			uint64_t since;
		} uncertain;
		struct {
			const struct stack *stack;
			const struct holder *by;
		} held;
		struct {
			const struct stack *stack;
			const char *text;
		} contents;
		struct {
			const char *name;
			int64_t before, after; /* its bytes at the start of the run, and now */
		} cache;
		struct {
			const struct stack *stack; /* has the call site and the wrong cache */
			const char *name; /* of the right cache */
		} cache_found;
		struct {
			const char *arguments;
		} process;
		struct {
			enum memory_part part;
			int64_t value; /* as in a profile's memory account */
		} memory;
		struct {
			const char *text;
		} warning;
		/* Under sampling, this estimate covers all blocks, whether traced or not. */
		struct {
			int64_t change;
			uint64_t interval; /* one address in this many was counted */
		} block_count;
		struct {
			enum missing_reason reason;
			bool withdrawn; /* the reason no longer holds, as after a better scan */
			const char
				*text; /* the warning that the user was given, if there was one */
		} missing;
		struct {
			enum runtime_state state;
		} runtime;
		/* These are as in struct ending. */
		struct {
			enum ending_kind kind;
			uint32_t code;
			const char *name;
		} ending;
		struct left_out_program left_out;
	};
	uint32_t pid, tid;
	const void *payload; /* the source's own record of an allocation; or NULL */
	uint32_t payload_size;
	/* The class of a heap block's usable size (size_class.h), or 0 if it is not known. */
	uint8_t size_class;
};

/* A sink takes events in time order, but for the odd late one. A failure ends the stream. */
struct sink {
	int (*take)(void *context, const struct event *event);
	void *context;
};

static inline int sink_take(const struct sink *sink, const struct event *event)
{
	return sink->take(sink->context, event);
}
