/* One perf event, on one CPU. This is the only door to libperf. */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "error.h"

struct counter;

/* Whom it watches: a thread, a cgroup, or with neither the whole CPU. */
struct counter_place {
	int cpu;
	pid_t tid; /* or 0 */
	int cgroup_fd; /* or -1 */
};

struct counter_reading {
	uint64_t time_enabled;
	uint64_t lost; /* 0 unless it was opened with COUNTER_READ_LOST */
};

#define COUNTER_READ_LOST (1U << 4) /* PERF_FORMAT_LOST, which old headers lack */

int counter_open(struct counter **result, struct perf_event_attr *attr, struct counter_place place);
void counter_close(struct counter *counter);
/* Says why counter_open() failed, and what to do about it. Yields `failure`. */
int counter_explain(int failure, const char *event, struct error *error);

/* Gives the counter a ring, which goes when it is closed. `pages` is a power of two. */
int counter_map(struct counter *counter, size_t pages, struct perf_event_mmap_page **control_page);
/* Sends its records to the ring of another counter on the same CPU. */
int counter_redirect(struct counter *counter, const struct counter *owner);
/* The kernel takes a filter only once. */
int counter_filter(struct counter *counter, const char *filter);
int counter_enable(struct counter *counter);
int counter_disable(struct counter *counter);
int counter_read(struct counter *counter, struct counter_reading *reading);

int counter_fd(const struct counter *counter);
/* What its samples carry as PERF_SAMPLE_IDENTIFIER. */
uint64_t counter_id(const struct counter *counter);
