/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads many perf events as one stream in time order, through one ring for each CPU.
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
	bool mappings; /* also deliver the code that it maps */
	bool uprobes; /* keep breakpoints in the processes that the target starts */
	const struct log *notes;
};

/*
 * An event of higher priority is enabled earlier and disabled later. One above normal goes first
 * when two times are equal.
 */
enum evlist_priority {
	PRIORITY_NORMAL,
	PRIORITY_HIGH,
	PRIORITY_TASKS /* only for the evlist's own task events */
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
	uint64_t tracepoint; /* the id of the tracepoint */
	/*
	 * If this is set, the event has no tracepoint, and a BPF program writes its samples. It is
	 * given the descriptor for each CPU and each of the target's cgroups, whenever one is
	 * opened.
	 */
	int (*connect_bpf)(void *cookie, int cpu, size_t cgroup, int fd);
	const char *filter; /* a filter for the kernel to apply; or NULL */
	const struct id_list *cpus; /* narrows the target to these CPUs; or NULL */
	void *cookie; /* comes back with each sample */
	bool everywhere; /* on every CPU and for every task, whatever the target */
	enum evlist_priority priority;
	enum loss_class loss_class;
	bool thread; /* samples carry pid and tid */
	bool kernel_stack, user_stack; /* samples carry these stacks, as the kernel walks them */
	uint16_t max_stack;
	uint64_t user_registers; /* a mask of the registers to copy */
	uint32_t user_stack_bytes; /* how much of the stack to copy */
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

/* Returns a descriptor that is readable when a ring has passed its watermark. */
int evlist_fd(const struct evlist *evlist);
bool evlist_has_records(const struct evlist *evlist);
size_t evlist_ring_bytes(const struct evlist *evlist);

/*
 * Returns 1 if the kernel takes this filter, 0 if it does not, or -errno if the event cannot be
 * opened.
 */
int evlist_try_filter(const char *name, uint64_t tracepoint, const char *filter,
		      struct error *error);

/* The strings are copied. If the evlist has started, the subscription takes effect at once. */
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
