/* SPDX-License-Identifier: GPL-2.0 */
/* One perf event, on one CPU. No other file calls libperf. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "error.h"

struct evsel;

/* An evsel watches a thread, a cgroup, or with neither the whole CPU. */
struct evsel_place {
	int cpu;
	pid_t tid; /* or 0 */
	int cgroup_fd; /* or -1 */
};

struct evsel_reading {
	uint64_t time_enabled;
	uint64_t lost; /* 0 unless it was opened with EVSEL_READ_LOST */
};

#define EVSEL_READ_LOST (1U << 4) /* PERF_FORMAT_LOST, which old headers lack */

int evsel_open(struct evsel **result, struct perf_event_attr *attr, struct evsel_place place);
void evsel_close(struct evsel *evsel);
/* Returns the name of the capability that lets a user other than root trace on this machine. */
const char *evsel_capability(void);
/* Says why evsel_open() failed, and what to do about it. Returns `failure`. */
int evsel_explain(int failure, const char *event, struct error *error);

/* Maps a ring, which is unmapped when the evsel is closed. `pages` is a power of two. */
int evsel_map(struct evsel *evsel, size_t pages, struct perf_event_mmap_page **control_page);
/* Sends its records to the ring of another evsel on the same CPU. */
int evsel_redirect(struct evsel *evsel, const struct evsel *owner);
/* The kernel takes a filter only once. */
int evsel_filter(struct evsel *evsel, const char *filter);
int evsel_enable(struct evsel *evsel);
int evsel_disable(struct evsel *evsel);
int evsel_read(struct evsel *evsel, struct evsel_reading *reading);
/* Tells whether anyone has attached a BPF program to the evsel's tracepoint. */
bool evsel_has_bpf_program(const struct evsel *evsel);

int evsel_fd(const struct evsel *evsel);
/* Returns the id that its samples carry as PERF_SAMPLE_IDENTIFIER. */
uint64_t evsel_id(const struct evsel *evsel);
