/* SPDX-License-Identifier: GPL-2.0 */
/* The gate: turns a profile into an exit status, for scripts and CI. */
#pragma once

#include "analysis/judgement.h"
#include "cli/command.h"

struct gate_options {
	uint64_t fail_over; /* or OPTION_UNSET */
	int fail_on; /* the number of an enum verdict's bit, or -1 */
	const char *baseline;
};

bool gate_is_on(const struct gate_options *gate);
/* Returns the weakest verdict that counts. */
enum verdict gate_verdict(const struct gate_options *gate);

/* Refuses a gate that evidence of this origin could never trip. `of_change` is for a difference. */
int gate_admit(const struct gate_options *gate, const struct origin *origin, bool of_change,
	       struct error *error);

/* Judges a prepared profile or a difference. */
struct judgement gate_judge(const struct gate_options *gate, const struct profile *profile);
/* Returns the exit status, and says why on stderr unless the gate has passed. */
enum exit_status gate_explain(const struct judgement *judgement);
