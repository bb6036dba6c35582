/* What the parts of a stream share: stream.c, lanes.c, feeds.c and drain.c. */
#pragma once

#include "evlist.h"
#include "evsel.h"
#include "ring.h"
#include "util/hashmap.h"
#include "util/merge.h"

struct subscription {
	struct subscription *next;
	struct subscription_options options;
	struct perf_event_attr attr;
	struct sample_layout layout;
	bool pins; /* one silent counter for each thread, which its children do not inherit */
	bool cancelled;
};

/* One counter of a subscription, writing to one lane. */
struct feed {
	struct counter *counter;
	struct subscription *subscription;
};

struct losses {
	uint64_t allocations, frees;
};

/* A tracepoint's latest hit in one interrupt context, to know its duplicates by. */
struct hit {
	uint64_t hash, first_id;
};

/* A CPU, and its ring. */
struct lane {
	uint16_t cpu;
	struct counter *owner; /* of the ring; NULL while the CPU has never been online */
	struct counter *heartbeat; /* stops, as all CPU-wide events do, if the CPU goes offline */
	struct ring ring;
	struct feed *feeds;
	size_t feed_count, feed_capacity;

	/* The next thing to deliver, if the merge has a key for this lane. */
	const struct perf_event_header *record;
	struct subscription *subscription;
	struct sample sample;
	struct event gap;

	uint64_t last_time; /* of the last record delivered */
	struct hit hits[4];

	bool was_full; /* so records may have been lost that no PERF_RECORD_LOST has yet told of */
	uint64_t told; /* what those records add up to */
	struct losses of_closed; /* what counters that are now closed had lost */
	struct losses delivered;
	uint64_t alive_at; /* when the heartbeat was last seen */
};

struct stream {
	struct stream_options options;
	struct lane *lanes;
	size_t lane_count;
	struct merge merge;
	int epoll_fd;
	size_t ring_pages;
	uint64_t largest_record;
	uint64_t read_format;

	struct subscription *subscriptions;
	struct table by_id; /* subscriptions, by the ids of their counters */
	struct table threads; /* those that are followed; each item is its tid */
	bool started, allocating, at_exec;
	bool may_duplicate; /* some hit may be reported by two counters */
	uint64_t next_cpu_check;
};

/* In the order in which they are enabled. */
enum feed_class {
	FEED_TASKS,
	FEED_FREES,
	FEED_ALLOCATIONS
};

/* Whether a subscription has counters for each thread, and not for whole CPUs or cgroups. */
bool feeds_follow_threads(const struct stream *stream, const struct subscription *subscription);
/* Both open the counters of one thread; or, with tid 0, of all that the subscription watches. */
int feeds_open(struct stream *stream, struct lane *lane, struct subscription *subscription,
	       pid_t tid);
int feeds_open_on_all_cpus(struct stream *stream, struct subscription *subscription, pid_t tid,
			   struct error *error);
void feeds_filter(const struct lane *lane, const struct subscription *subscription);
void feeds_close(struct lane *lane, const struct subscription *subscription);
int feeds_switch(struct stream *stream, enum feed_class class, bool on);
/* What a lane's counters have lost so far. False if this kernel cannot tell. */
bool feeds_count_losses(const struct stream *stream, const struct lane *lane,
			struct losses *losses);

/* What all events of a stream have in common. As it is, it describes a dummy. */
struct perf_event_attr stream_base_attr(const struct stream *stream);

int lanes_open(struct stream *stream, struct error *error);
void lane_close_ring(struct lane *lane);

/*
 * Puts back the events of a CPU that has been offline. 1 if it did, so that events may have been
 * missed since lane->alive_at; 0 if there was nothing to do; or a negative errno.
 */
int lane_revive(struct stream *stream, struct lane *lane);

/* Keeps `threads` current. */
int stream_follow(struct stream *stream, const struct task_record *task);
