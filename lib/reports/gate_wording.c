// SPDX-License-Identifier: GPL-2.0
/* Puts the outcome of a gate into words. */
#include <inttypes.h>

#include "model/totals.h"
#include "wording.h"

static void add_excess(struct wording *wording, const struct judgement *judgement,
		       enum space_kind kind)
{
	enum verdict verdict = judgement->rule.verdict;

	wording_add(wording, "%s%s", judgement->outcome == GATE_FAILED ? "" : "there may be ",
		    wording_tally_in_sentence(judgement->profile, judgement->over[kind]).text);
	if (kind != SPACE_CUSTOM)
		wording_add(wording, " (%s)", space_traits[kind].name);
	/* Between two censuses, to be growing is just to be more than before. */
	if (verdict == VERDICT_GROWING && profile_is_census(judgement->profile))
		verdict = VERDICT_RETAINED;
	if (verdict != VERDICT_RETAINED)
		wording_add(wording, " that %s %s%s",
			    judgement->over[kind].objects == 1 ? "is" : "are",
			    verdict_name(verdict), verdict == VERDICT_GROWING ? " or worse" : "");
	if (judgement->profile->difference)
		wording_add(wording, " more than before");
	wording_add(wording, ", and the limit is %" PRId64 " bytes", judgement->rule.limit);
}

const char *wording_excuse(enum excuse excuse)
{
	static const char *const excuses[EXCUSES] = {
		[EXCUSE_RUNTIME] =
			"they may be caches of libc, libstdc++ or Rust, whose globals we could not read in full\n"
			"  let the process exit normally, or end the run first; under uprobes, add --scan",
		[EXCUSE_LEAK_KIND] =
			"a suppression hides them if they are of its match-leak-kinds, and no scan has told\n"
			"  add --scan, or take that line out of the entry",
		[EXCUSE_REALLOC] =
			"a suppression of fun:malloc hides them if realloc() was given NULL, which we cannot tell\n"
			"  write fun:*alloc in the entry to hide both",
		[EXCUSE_STRIPPED] =
			"they may be caches of Rust's standard library, and the program has no symbols to tell by\n"
			"  do not strip it, or use --fail-on unreachable",
		[EXCUSE_IN_TRANSIT] =
			"they are few, and a thread may have been in the middle of allocating them\n"
			"  take a census of the process while it runs, which looks twice",
		[EXCUSE_KERNEL] =
			"the kernel may point to them: by a request, as a signal stack, or by an epoll set or a timer that a core lacks\n"
			"  see whether they grow: take two censuses of the running process, and diff them",
		[EXCUSE_SHARED] = "shared memory that we cannot open may point to them\n"
				  "  take a census of the running process as root",
		[EXCUSE_MOVED] =
			"other roots have lost as many such blocks, so they may only have moved\n"
			"  let more time pass between the censuses, or allow for it with --fail-over SIZE",
		[EXCUSE_POSSIBLE] =
			"a suppression hides them if they are possibly lost, which we do not tell from reachable\n"
			"  add reachable to its match-leak-kinds, or use --fail-on unreachable",
	};

	return excuses[excuse];
}

static const char *why_unsettled(const struct judgement *judgement, enum space_kind kind)
{
	const struct profile *profile = judgement->profile;

	for (size_t i = 0; i < profile->row_count; i++) {
		const struct row *row = &profile->rows[i];

		if (row->stack->space != kind)
			continue;
		if (row->stack->detail == STACK_OVERFLOW)
			return "some stacks did not fit in memory; raise --max-memory";
		if (row->evidence.excuse && row_verdict(row) >= judgement->rule.verdict)
			return wording_excuse(row->evidence.excuse);
		if (judgement->rule.verdict != VERDICT_GROWING)
			continue;
		if (row->evidence.too_short)
			return "under a second of evidence cannot show growth; trace for longer";
		if (row->evidence.open == OPEN_IDLE)
			return "they grew until the target went idle; trace while it is working";
		if (row->evidence.open == OPEN_TURNOVER && profile->origin.sample_interval)
			return "the samples cannot tell their gain from the replacing of older blocks; "
			       "trace for longer, or without --sample";
		if (row->evidence.open == OPEN_TURNOVER)
			return "they may only replace older blocks; trace for longer, or use --scan";
	}
	return "they are uncertain or unjudged; the report gives the reasons";
}

static void add_obstacle(struct wording *wording, const struct judgement *judgement,
			 enum gate_obstacle obstacle, bool advice)
{
	static const struct {
		const char *cause, *advice;
	} obstacles[] = {
		[OBSTACLE_NO_MATCH] = { "no allocation matched --only ",
					"check the name, and that its code ran; a snapshot knows of freed "
					"allocations only if its run had the same --only" },
		[OBSTACLE_BLIND] = { "no allocation was seen",
				     "check that the right events and the right program were traced" },
		[OBSTACLE_LOSS] = { "allocation events were lost, and a leak may be among them",
				    "trace less at a time, or give the rings more room with -m" },
		[OBSTACLE_INCOMPLETE] = { "the evidence is incomplete, and a leak may be in the missing part" },
		[OBSTACLE_UNSCANNED] = { "the scan has left some blocks out, and a leak may be among them",
					 "run it again with --scan, which says why" },
		[OBSTACLE_UNTRACED_GROWTH] = { "resident memory keeps growing, and no stack explains it",
					       "the report's MEMORY section names its kind, and the way on" },
	};
	const char *way_out = obstacles[obstacle].advice;

	if (obstacle == OBSTACLE_NO_MATCH && profile_is_census(judgement->profile)) {
		*wording = wording_only(judgement->profile);
		wording_add(wording, "%s", advice ? "\n  --style leak lists the names" : "");
		return;
	}
	if (obstacle == OBSTACLE_BLIND && judgement->profile->origin.sample_interval)
		way_out = "if the right target was traced, run for longer or lower --sample";
	wording_add(wording, "%s", obstacles[obstacle].cause);
	if (obstacle == OBSTACLE_NO_MATCH)
		wording_add(wording, "%.100s", judgement->unmatched);
	if (obstacle == OBSTACLE_INCOMPLETE) {
		wording_add_missing(wording, judgement->profile);
		if (judgement->profile->only_count && !profile_is_census(judgement->profile))
			way_out =
				"--only needs whole stacks, so check that every allocation has one";
	}
	if (advice && way_out)
		wording_add(wording, "\n  %s", way_out);
}

struct caveats wording_gate(const struct judgement *judgement, bool advice)
{
	/* Where nothing could be judged, it would only mislead to say how much may be lost. */
	bool is_blind = judgement->outcome == GATE_UNSETTLED && judgement->obstacle &&
			profile_lacks(judgement->profile, MISSING_RAM);
	struct caveats reasons = { 0 };

	for (enum space_kind kind = 0; !is_blind && kind < SPACE_KINDS; kind++) {
		struct wording *reason = &reasons.items[reasons.count];

		if (tally_empty(judgement->over[kind]))
			continue;
		reasons.count++;
		add_excess(reason, judgement, kind);
		if (advice && judgement->outcome == GATE_UNSETTLED)
			wording_add(reason, "\n  %s", why_unsettled(judgement, kind));
	}
	if (!judgement->obstacle || judgement->outcome != GATE_UNSETTLED)
		return reasons;
	add_obstacle(&reasons.items[reasons.count++], judgement, judgement->obstacle, advice);
	/* The reasons may well explain the first obstacle, as when no allocation was seen. */
	if (judgement->obstacle != OBSTACLE_INCOMPLETE && profile_is_incomplete(judgement->profile))
		add_obstacle(&reasons.items[reasons.count++], judgement, OBSTACLE_INCOMPLETE,
			     false);
	return reasons;
}

const char *wording_gate_remark(const struct judgement *gate)
{
	static const char *const remarks[] = {
		[GATE_PASSED] = "; the gate passed",
		[GATE_FAILED] = "; the gate failed",
		[GATE_UNSETTLED] = "; the gate cannot be settled",
	};

	return gate ? remarks[gate->outcome] : "";
}
