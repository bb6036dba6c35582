/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The views of a finished profile. Each is a function of its arguments, with a deterministic
 * order. Each returns 0 or -ENOMEM, and leaves write errors in the stream.
 */
#pragma once

#include <stdio.h>

#include "analysis/group.h"
#include "analysis/judgement.h"

enum style {
	STYLE_LEAK,
	STYLE_SIZE_COUNT,
	STYLE_BRIEF,
};

/* How to show a profile. A zeroed view is the plain report. */
struct view {
	enum grouping by;
	enum style style;
	enum measure_kind measure;
	uint64_t top; /* entries in each list of the text; 0 for its default */
	uint64_t copies; /* how many copies of the workload to divide by; or 0 */
	struct owner_rules owners;
	const struct judgement *gate; /* or NULL; it may be of the change since a baseline */
	bool comms;
	bool list_objects;
	bool colour; /* the text goes to a terminal that takes it */
	bool gate_is_told_beside; /* its reader also sees stderr, which has the gate's reasons */
};

typedef int report_fn(const struct profile *profile, const struct view *view, FILE *out);

report_fn report_text; /* in any style */
report_fn report_brief;
report_fn report_census; /* the brief style of a census */
report_fn report_junit;
report_fn report_suppressions; /* lines for --suppress that hide the findings */
report_fn report_folded;
report_fn report_flame_graph;
report_fn report_call_graph; /* in Graphviz's DOT */
report_fn report_pprof;
report_fn report_html;
report_fn report_csv;

/* Prints the part of the text that --by gives for one space. */
int report_groups(const struct profile *profile, const struct space_total *space,
		  const struct view *view, FILE *out);
