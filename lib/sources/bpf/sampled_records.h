/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Turns a record of the BPF programs into the sample that the tracepoint of its rule would have
 * given. From there on, stacks, caches and the listing of objects are as in an exact trace.
 */
#pragma once

#include "abi/kernel_sampler_abi.h"
#include "perf/perf_record.h"
#include "sources/events/rules.h"
#include "util/hashmap.h"

#define SAMPLED_FIELDS 12
#define MAX_SAMPLED_DEPTH 512
#define TRACEPOINT_FIELDS_SIZE 128

struct sampled_records {
	struct tracepoint_layout {
		const struct rule *rule; /* NULL if this kind is not traced */
		struct field fields[SAMPLED_FIELDS];
	} layouts[SAMPLED_KINDS];
	const struct kallsyms *kallsyms;
	struct hashmap frame_kinds; /* by address */
	/* This is the last record that was made. The name of its cache follows its fields. */
	char raw[TRACEPOINT_FIELDS_SIZE + SAMPLED_NAME_SIZE];
	uint64_t callchain[MAX_SAMPLED_DEPTH];
};

/* Every record names its cache, so this gives a name to the rules whose tracepoints have none. */
int sampled_records_init(struct sampled_records *records, struct rule_set *rules,
			 struct error *error);
void sampled_records_release(struct sampled_records *records);

/*
 * Changes the sample in place, and returns its rule; or NULL if it has none. The result is valid
 * until the next call. `kallsyms` must have been set.
 */
const struct rule *sampled_records_convert(struct sampled_records *records, struct sample *sample);
