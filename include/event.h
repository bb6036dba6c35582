/*
 * Events: what every source delivers.
 *
 * Times are nanoseconds of CLOCK_MONOTONIC, and are never changed. A log without times numbers
 * its records instead. Mappings and thread names stay inside the source, which has already used
 * them to make the stack and the comm.
 */
#pragma once

#include <stdint.h>

#include "stack.h"

/* Recordings hold these numbers: add new kinds at the end. */
enum event_kind {
	EVENT_ALLOC, /* an object of `size` bytes is born at `address`; never a failed allocation */
	EVENT_FREE, /* `time` is when the free began; `size` counts only in a space of ranges */
	EVENT_GAP, /* events were lost, from `time` on; see `gap` */
	EVENT_EXEC, /* `space` is gone, and its objects with it */
	EVENT_EXIT, /* the process of `space` ended: what is live there stays in the report */
	EVENT_RSS, /* the targets' resident size is now `size` bytes */
	EVENT_SCAN, /* `space` has been scanned: forget what was unreachable there before */
	EVENT_UNREACHABLE, /* that scan found no way to the object at `address` */
	/* These may have a `stack` and a `text`. */
	EVENT_UNCERTAIN, /* all objects of `space` are, for the enum uncertainty in `size` */
	EVENT_CONFIRMED, /* a scan found the object at `address` still allocated */
	EVENT_RUNTIME_BLOCK, /* a scan found that a runtime keeps the object at `address` */
	EVENT_HOLDER, /* the root `text` holds `address` objects of `stack`, with `size` bytes */
	EVENT_HOLDER_STEP, /* its path goes on through `size` blocks of `stack`; NULL: older memory
			    */
	EVENT_CACHE, /* the slab cache `text` had `address` bytes at the start, and has `size` */
	EVENT_CACHE_FOUND, /* what the call site of `stack` put in its cache is really in `text` */
	EVENT_PROCESS, /* the process of `space`, or else `pid`, has the arguments `text` */
	EVENT_MEMORY, /* the enum memory_part in `address` is now `size`, which is signed */
	EVENT_WARNING, /* the user has been told `text`, of something that limits the evidence */
	EVENT_SETTLE, /* allocations are no longer watched, and frees still are */
	EVENT_IGNORED, /* the program says that the object which contains `address` is no leak */
	/*
	 * Under sampling: the heap has `size` more blocks of `size_class`, traced or not. That is a
	 * signed estimate, from one address in `address`.
	 */
	EVENT_BLOCK_COUNT,
	EVENT_EXITING, /* the process of `space` has finished, and waits for us until its exit */
	EVENT_UNSCANNED, /* `size` is 1 from now on if a scan has left some objects out, or else 0
			  */
	EVENT_RUNTIME_STATE, /* from now on, the runtime of `space` has the runtime_state `size` */
	EVENT_KINDS,
	EVENT_SAMPLE = EVENT_KINDS /* any other event, with a stack and a payload; never recorded */
};

enum event_flag {
	EVENT_REPLACES_LAST = 1 << 0, /* alloc: it corrects the one just made at this address */
	EVENT_INDIRECT = 1 << 1, /* unreachable: other unreachable objects point to it */
	EVENT_UNTRACEABLE = 1 << 2, /* free: one of a batch whose rest could not be shown */
	EVENT_BLIND_SITE = 1 << 3, /* alloc: its call site's frees are known to have no event */
	/* The two halves of an mremap(). The alloc counts only if the thread's free matched. */
	EVENT_REMAP = 1 << 4,
	EVENT_OWN_CACHE =
		1 << 5, /* alloc: the kernel names its cache, and merges no other with it */
	EVENT_RECLAIMABLE = 1 << 6, /* cache, cache found */
};

/* The `until` of the gap that a failed run ends with. */
#define GAP_ENDLESS UINT64_MAX
/* A longer text is cut. */
#define MAX_EVENT_TEXT 1024

struct event {
	uint64_t time;
	uint8_t kind;
	uint8_t flags;
	uint16_t cpu; /* or any number that tells one ring from another */
	uint32_t space; /* from space_id(); a gap concerns every space */
	union {
		struct {
			uint64_t address;
			uint64_t size;
			const struct stack *stack; /* alloc: never NULL, and of the space's kind */
			union {
				const struct comm *comm; /* alloc: or NULL */
				const char *text; /* borrowed for the call; or NULL */
			};
		};
		struct {
			uint64_t until; /* when events were complete again */
			uint64_t allocations; /* lost; what cannot be told apart counts as frees */
			uint64_t frees;
		} gap;
	};
	uint32_t pid, tid;
	const void *payload; /* alloc: the source's own record, borrowed for the call; or NULL */
	uint32_t payload_size;
	/* Of a heap block's usable size, as in size_class.h; or 0 if the source cannot tell. */
	uint8_t size_class;
};

/* Takes events in time order, but for the odd late one. A failure ends the stream. */
struct sink {
	int (*take)(void *context, const struct event *event);
	void *context;
};

static inline int sink_take(const struct sink *sink, const struct event *event)
{
	return sink->take(sink->context, event);
}
