/*
 * Many perf events as one stream in time order, through one ring for each CPU.
 *
 *	open, subscribe..., start, drain..., stop_allocations, [drain...], stop, drain, close
 *
 * Threads and children that the target makes later are followed. Every loss is delivered as a
 * gap, at the place in the stream where it began.
 */
#pragma once

#include "event.h"
#include "perf_record.h"
#include "target.h"

struct stream;
struct subscription;

struct stream_options {
	const struct target *target; /* must outlive the stream */
	size_t ring_pages; /* a power of two; 0 to size the rings by what may be locked */
	size_t ring_bytes_wanted; /* with no ring_pages: what to aim for; 0 for the usual */
	unsigned int watermark; /* wake up at this percentage; 0 for each record */
	bool tasks; /* deliver the target's forks, execs, renames and exits */
	bool mappings; /* and the code that it maps */
	const struct notes *notes;
};

struct subscription_options {
	const char *name; /* for messages */
	uint64_t tracepoint; /* its id */
	const char *filter; /* for the kernel; or NULL */
	const struct id_list *cpus; /* a further limit; or NULL */
	void *tag; /* comes back with each sample */
	bool everywhere; /* on every CPU and for every task, whatever the target */
	bool frees; /* enabled first, disabled last, first on a tie; losing one makes a gap */
	bool thread; /* samples carry pid and tid */
	bool kernel_stack, user_stack; /* as the kernel walks them */
	uint16_t max_stack;
	uint64_t user_registers; /* a mask */
	uint32_t user_stack_bytes; /* to copy */
};

/* What a handler is given is borrowed for the call. `task` and `gap` may be NULL. */
struct stream_handler {
	int (*sample)(void *context, void *tag, const struct sample *sample);
	int (*task)(void *context, const struct task_record *task);
	int (*gap)(void *context, const struct event *gap);
	void *context;
};

int stream_open(struct stream **result, const struct stream_options *options, struct error *error);
void stream_close(struct stream *stream);

/* Readable when a ring has passed its watermark. */
int stream_fd(const struct stream *stream);
bool stream_has_records(const struct stream *stream);
size_t stream_ring_bytes(const struct stream *stream);

/* Whether the kernel takes this filter: 1 or 0, or a negative errno if the event cannot be had. */
int stream_try_filter(const char *name, uint64_t tracepoint, const char *filter,
		      struct error *error);

/* The strings are copied. On a stream that has started, it takes effect at once. */
int stream_subscribe(struct stream *stream, const struct subscription_options *options,
		     struct subscription **result, struct error *error);
/* Gives a filter to a subscription that has none. A counter that refuses it goes on without. */
int stream_filter(struct stream *stream, struct subscription *subscription, const char *filter);
/* Samples that are already in a ring are still delivered. */
void stream_unsubscribe(struct stream *stream, struct subscription *subscription);

/* With `at_exec`, the target's events come on only when it execs. */
int stream_start(struct stream *stream, bool at_exec, struct error *error);
/* Leaves on only the frees and the task records. */
void stream_stop_allocations(struct stream *stream);
void stream_stop(struct stream *stream);

/*
 * Delivers what is old enough to be in order. With `settle` it delivers all that happened before
 * the call, and every loss up to then.
 */
int stream_drain(struct stream *stream, bool settle, const struct stream_handler *handler);
