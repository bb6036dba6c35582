/* SPDX-License-Identifier: GPL-2.0 */
/* Statistics of a series of changes to a level, one for each period. */
#pragma once

#include <stddef.h>

/* What the changes add up to, and how far chance alone may have moved that. */
struct drift {
	double total;
	double error; /* a standard error */
};

/*
 * Cuts the largest rise and the largest fall down to the size of the next largest. One release of
 * older memory then counts for nothing, and the repeated falls of a sawtooth still count.
 */
void changes_trim(double *changes, size_t count);

/* The error is taken from the changes themselves. It is infinite if there are too few. */
struct drift changes_drift(const double *changes, size_t count);
