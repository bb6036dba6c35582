/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The source of kmemleak --sample. BPF programs choose allocations by bytes, as heap --sample does,
 * and only those and their frees leave the kernel.
 *
 * The programs write to perf rings. So this source extends the event source, which gives it the
 * order of events, the count of losses, the targets' names and mappings, and the caches.
 */
#pragma once

#include "sources/events/event_source.h"

struct bpf_source_options {
	uint64_t interval; /* the mean number of bytes between two samples */
	uint64_t max_memory; /* the run's cap, which also bounds the kernel's map of samples */
};

/* Fails if --sample cannot work here. It loads nothing, and its message has only the cause. */
int bpf_source_check(struct error *error);

/* Refuses a run that lacks the rights. Asked early, it comes before the complaints of tracefs. */
int bpf_source_check_rights(struct error *error);

/* This is as event_source_open(), for the rules of the slab and pages presets. */
int bpf_source_open(struct source **result, struct rule_set *rules, struct target *target,
		    const struct event_source_options *options,
		    const struct bpf_source_options *sampling, struct error *error);
