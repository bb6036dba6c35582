/* SPDX-License-Identifier: GPL-2.0 */
/* The internals of an evlist, for the files of this folder. */
#pragma once

#include "evlist.h"
#include "evsel.h"
#include "ring.h"
#include "util/hashmap.h"
#include "util/merge.h"

struct evlist_event {
	struct evlist_event *next;
	struct evlist_event_options options;
	struct perf_event_attr attr;
	struct sample_layout layout;
	bool no_swap; /* a dummy for each thread: see no_swap.c */
	uint64_t cancelled_at; /* 0 while it is subscribed */
	uint64_t *ids; /* of all the evsels that it has had */
	size_t id_count, id_capacity;
	bool has_bpf_program, warned_of_bpf;
};

/* This is one evsel of an event. It writes to the ring of its CPU. */
struct event_fd {
	struct evsel *evsel;
	struct evlist_event *event;
};

struct losses {
	uint64_t counts[LOSS_CLASSES];
};

/* A tracepoint's latest hit in one interrupt context, for detecting duplicates. */
struct hit {
	uint64_t hash, first_id;
};

/* A CPU, and its ring. */
struct cpu_buffer {
	uint16_t cpu;
	/* This event owns the ring. It is NULL while the CPU has never been online. */
	struct evsel *owner;
	struct evsel *sentinel; /* a CPU-wide event: it stops if the CPU goes offline */
	struct ring ring;
	struct event_fd *event_fds;
	size_t event_fd_count, event_fd_capacity;

	/* These hold the next record or loss to deliver, if the merge has a key for this buffer. */
	const struct perf_event_header *record;
	struct evlist_event *event;
	struct sample sample;
	struct evlist_loss loss;

	uint64_t last_time; /* the time of the last record delivered */
	struct hit hits[4];

	/* The ring has been full, so there may be losses that no PERF_RECORD_LOST has reported. */
	bool was_full;
	uint64_t reported_lost; /* the sum of the PERF_RECORD_LOST records */
	struct losses closed_lost; /* the losses of evsels that are now closed */
	struct losses delivered;
	uint64_t alive_at; /* when the sentinel was last seen running */
};

struct evlist {
	struct evlist_options options;
	struct cpu_buffer *buffers;
	size_t buffer_count;
	struct merge merge;
	int epoll_fd;
	size_t ring_pages;
	uint64_t largest_record;
	uint64_t read_format;

	struct evlist_event *events;
	struct hashmap by_id; /* events, by the ids of their evsels */
	struct hashmap threads; /* the threads that are followed, each as pid << 32 | tid */
	struct hashmap anchored; /* processes, by pid: see no_swap.c */
	enum evlist_priority enabled_from; /* lower priorities have been stopped */
	bool started, at_exec, needs_anchors, warned_of_swap;
	bool may_duplicate; /* some hit may be reported by two evsels */
	uint64_t next_cpu_check;
	uint64_t bpf_checked_at;
	enum evlist_priority bpf_checked_from; /* enabled_from, as it was then */
};

/* Tells whether an event has evsels for each thread, and not for whole CPUs or cgroups. */
bool follows_threads(const struct evlist *evlist, const struct evlist_event *event);
/* Both open the evsels of one thread; or, with tid 0, of all that the event watches. */
int event_fds_open(struct evlist *evlist, struct cpu_buffer *buffer, struct evlist_event *event,
		   pid_t tid);
int event_fds_open_all(struct evlist *evlist, struct evlist_event *event, pid_t tid,
		       struct error *error);
void event_fds_close(struct cpu_buffer *buffer, const struct evlist_event *event);
int event_fds_switch(struct evlist *evlist, enum evlist_priority priority, bool on);
/* Counts what a buffer's evsels have lost so far. Returns false if this kernel cannot tell. */
bool event_fds_count_losses(const struct evlist *evlist, const struct cpu_buffer *buffer,
			    struct losses *losses);

/* Returns the attributes that all events share. Unchanged, they describe a dummy event. */
struct perf_event_attr evlist_base_attr(const struct evlist *evlist);

int cpu_buffers_open(struct evlist *evlist, struct error *error);
void cpu_buffer_close_ring(struct cpu_buffer *buffer);

/*
 * Reopens the events of a CPU that has been offline. Returns 1 if it did, and events may then have
 * been missed since buffer->alive_at. Otherwise it returns 0 or -errno.
 */
int cpu_buffer_reopen(struct evlist *evlist, struct cpu_buffer *buffer);

/* Delivers a loss if another tool's BPF program may have dropped our samples. */
int bpf_check(struct evlist *evlist, bool flush, const struct evlist_handler *handler);

/* Frees the events that were unsubscribed before this time. Their samples must have been read. */
void evlist_forget_events(struct evlist *evlist, uint64_t before);

/* Keeps `threads` current. */
int evlist_follow(struct evlist *evlist, const struct task_record *task);
bool evlist_follows_process(const struct evlist *evlist, uint32_t pid);

/* Turns a new dummy event into the one that prevents swaps. */
void no_swap_prepare(struct evlist *evlist, struct evlist_event *event);
/* These do nothing unless the evlist needs anchors. */
int no_swap_add_event(struct evlist *evlist, const struct evlist_event *event);
int no_swap_add_process(struct evlist *evlist, uint32_t pid, uint32_t may_swap_with);
void no_swap_free_process(void *item);
int no_swap_follow(struct evlist *evlist, const struct task_record *task,
		   const struct evlist_handler *handler);
