/*
 * Many perf events as one stream in time order, through one ring for each CPU.
 *
 *	open, subscribe..., start, drain..., [stop one priority, drain...], stop, drain, close
 *
 * Threads and children that the target makes later are followed. Every loss is delivered at the
 * place in the stream where it began.
 */
#pragma once

#include "perf_record.h"
#include "target.h"

struct evlist;
struct evlist_event;

struct evlist_options {
	const struct target *target; /* must outlive the evlist */
	size_t ring_pages; /* a power of two; 0 to size the rings by what may be locked */
	size_t ring_bytes_wanted; /* with no ring_pages: what to aim for; 0 for the default */
	unsigned int watermark; /* wake up at this percentage; 0 for each record */
	bool tasks; /* deliver the target's forks, execs, renames and exits */
	bool mappings; /* and the code that it maps */
	bool uprobes; /* keep breakpoints in the processes that the target starts */
	const struct log *notes;
};

/* A higher one is enabled earlier and disabled later. Above normal, it goes first on a tie. */
enum evlist_priority {
	PRIORITY_NORMAL,
	PRIORITY_HIGH,
	PRIORITY_TASKS /* the evlist's own */
};

/* Losses are counted by class. Where the kernel does not tell which event lost, both count. */
enum loss_class {
	LOSS_MINOR,
	LOSS_MAJOR,
	LOSS_CLASSES
};

struct evlist_loss {
	uint64_t since, until;
	uint64_t counts[LOSS_CLASSES];
	uint16_t cpu;
};

struct evlist_event_options {
	const char *name; /* for messages */
	uint64_t tracepoint; /* its id */
	const char *filter; /* for the kernel; or NULL */
	const struct id_list *cpus; /* a further limit; or NULL */
	void *cookie; /* comes back with each sample */
	bool everywhere; /* on every CPU and for every task, whatever the target */
	enum evlist_priority priority;
	enum loss_class loss_class;
	bool thread; /* samples carry pid and tid */
	bool kernel_stack, user_stack; /* as the kernel walks them */
	uint16_t max_stack;
	uint64_t user_registers; /* a mask */
	uint32_t user_stack_bytes; /* to copy */
};

/* What a handler is given is borrowed for the call. `task` and `lost` may be NULL. */
struct evlist_handler {
	int (*sample)(void *context, void *cookie, const struct sample *sample);
	int (*task)(void *context, const struct task_record *task);
	int (*lost)(void *context, const struct evlist_loss *loss);
	void *context;
};

int evlist_open(struct evlist **result, const struct evlist_options *options, struct error *error);
void evlist_close(struct evlist *evlist);

/* Readable when a ring has passed its watermark. */
int evlist_fd(const struct evlist *evlist);
bool evlist_has_records(const struct evlist *evlist);
size_t evlist_ring_bytes(const struct evlist *evlist);

/* Whether the kernel takes this filter: 1 or 0, or a negative errno if the event cannot be had. */
int evlist_try_filter(const char *name, uint64_t tracepoint, const char *filter,
		      struct error *error);

/* The strings are copied. On an evlist that has started, it takes effect at once. */
int evlist_subscribe(struct evlist *evlist, const struct evlist_event_options *options,
		     struct evlist_event **result, struct error *error);
/* Samples that are already in a ring are still delivered. */
void evlist_unsubscribe(struct evlist *evlist, struct evlist_event *event);

/* With `at_exec`, the target's events come on only when it execs. */
int evlist_start(struct evlist *evlist, bool at_exec, struct error *error);
/* Disables the events of this priority and below. PRIORITY_TASKS stops them all. */
void evlist_stop(struct evlist *evlist, enum evlist_priority priority);

/*
 * Delivers what is old enough to be in order. With `flush` it delivers all that happened before
 * the call, and every loss up to then.
 */
int evlist_drain(struct evlist *evlist, bool flush, const struct evlist_handler *handler);
