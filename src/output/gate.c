// SPDX-License-Identifier: GPL-2.0
/* The options of the gate, and what it says on stderr. analysis/judgement.c has its rules. */
#include "gate.h"

#include "cli/console.h"
#include "output.h"
#include "reports/wording.h"
#include "util/base.h"
#include "util/units.h"

#define FIELD(name) offsetof(struct gate_options, name)

static const char *const verdict_choices[] = { "retained", "growing", "unreachable", NULL };

static const struct option_spec specs[] = {
	{ "fail-over", 0, OPTION_SIZE, FIELD(fail_over), "SIZE",
	  "exit with 23 if more than this leaks; 0 is any leak" },
	{ "fail-on", 0, OPTION_CHOICE, FIELD(fail_on), NULL,
	  "count only this verdict and the stronger ones", verdict_choices },
	{ "baseline", 0, OPTION_TEXT, FIELD(baseline), "FILE",
	  "count only what has grown since this snapshot" },
	{ 0 },
};

static const struct gate_options defaults = { .fail_over = OPTION_UNSET, .fail_on = -1 };

const struct option_group output_gate_group = { "Gate", specs, sizeof(defaults), &defaults };

bool gate_is_on(const struct gate_options *gate)
{
	return gate->fail_over != OPTION_UNSET || gate->fail_on >= 0 || gate->baseline;
}

enum verdict gate_verdict(const struct gate_options *gate)
{
	return gate->fail_on < 0 ? VERDICT_RETAINED : (enum verdict)(1 << gate->fail_on);
}

static int64_t limit(const struct gate_options *gate)
{
	return gate->fail_over == OPTION_UNSET ? 0 : (int64_t)gate->fail_over;
}

int gate_admit(const struct gate_options *gate, const struct origin *origin, bool of_change,
	       struct error *error)
{
	if (gate_verdict(gate) == VERDICT_GROWING && origin->traits & ORIGIN_HOLDER_PATHS &&
	    !of_change)
		return error_usage(
			error,
			"--fail-on growing needs two censuses, since one cannot tell what grows\n"
			"  save one with --json and give it to --baseline later, or use --fail-on unreachable");
	if (limit(gate) && !(origin->traits & ORIGIN_SIZES))
		return error_usage(
			error, "--fail-over needs sizes, and these allocations have none\n"
			       "  give each a size=, or use --fail-over 0 to fail on any object");
	if (gate_verdict(gate) == VERDICT_UNREACHABLE && origin->sample_interval &&
	    !(origin->traits & ORIGIN_SCANS))
		return error_usage(
			error,
			"--fail-on unreachable needs a scan for pointers, which samples cannot have\n"
			"  use --fail-on growing, or trace with --scan in place of --sample");
	if (gate_verdict(gate) == VERDICT_UNREACHABLE && !(origin->traits & ORIGIN_SCANS))
		return error_usage(
			error,
			"--fail-on unreachable needs a scan for pointers\n"
			"  use \"perf-prof heap --scan\" or \"perf-prof kmemleak --scan\", or --fail-on growing");
	if (gate_verdict(gate) == VERDICT_GROWING &&
	    !(origin->traits & (ORIGIN_SCANS | ORIGIN_TIMES)))
		return error_usage(
			error,
			"--fail-on growing needs verdicts, and this %s capture has none\n"
			"  use --fail-over SIZE, with --baseline to catch growth",
			origin->tool);
	return 0;
}

struct judgement gate_judge(const struct gate_options *gate, const struct profile *profile)
{
	return profile_judge(profile, (struct gate_rule){ limit(gate), gate_verdict(gate) });
}

enum exit_status gate_explain(const struct judgement *judgement)
{
	int64_t unseen = judgement_unseen_bytes(judgement);
	bool failed = judgement->outcome == GATE_FAILED;
	struct caveats reasons = wording_gate(judgement, true);

	for (size_t i = 0; i < reasons.count; i++)
		log_printf(&console_log, "the gate %s: %s",
			   failed ? "found leaks" : "cannot be settled", reasons.items[i].text);
	if (judgement->outcome != GATE_PASSED)
		return failed ? EXIT_LEAKS : EXIT_UNSETTLED;
	if (unseen > judgement->rule.limit)
		log_printf(
			&console_log,
			"the gate held on estimates: a leak of up to %s may be hidden from the samples",
			units_size(unseen).text);
	return EXIT_OK;
}
