/* SPDX-License-Identifier: GPL-2.0 */
/* A profile as --measure shows it. */
#pragma once

#include "profile.h"

/*
 * Returns a finished profile in which each stack of another weighs what a measure of churn counts,
 * and has no verdict. It borrows from that other one. It is NULL if memory runs out.
 */
struct profile *profile_measured(const struct profile *profile, enum measure_kind measure);

/*
 * Returns what a measured profile ranks by, since in a difference of churn a fall is as much of
 * interest as a rise. It is 0 in any other profile.
 */
static inline uint64_t measured_rank(const struct profile *profile, struct tally tally)
{
	int64_t weight = profile->measure ? profile_weight(profile, tally) : 0;

	return weight < 0 ? -(uint64_t)weight : (uint64_t)weight;
}
