/* A profile as --measure shows it. */
#pragma once

#include "profile.h"

/*
 * Returns a finished profile in which each stack of another weighs what a measure of churn counts,
 * and has no verdict. It borrows from that other one. It is NULL if memory runs out.
 */
struct profile *profile_measured(const struct profile *profile, enum measure_kind measure);
