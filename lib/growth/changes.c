// SPDX-License-Identifier: GPL-2.0
/*
 * A level that jitters hides a slow drift, so the drift is taken from the means of a few segments.
 */
#include "changes.h"

#include <math.h>

#include "util/base.h"

#define SEGMENTS 8
#define MIN_SEGMENTS 4
/* A burst may last for the length of the series divided by this. */
#define BURST_PARTS 8

static void trim_burst(double *changes, size_t count, double sign)
{
	size_t first = 0, end;
	double limit = 0, peak;

	for (size_t i = 1; i < count; i++) {
		if (sign * changes[i] > sign * changes[first])
			first = i;
	}
	peak = sign * changes[first];
	for (end = first + 1; end - first < count / BURST_PARTS;) {
		double before = first ? sign * changes[first - 1] : 0;
		double after = end < count ? sign * changes[end] : 0;

		if (MAX(before, after) <= 0 || peak <= 0)
			break;
		if (before > after)
			first--;
		else
			end++;
	}
	for (size_t i = 0; i < count; i++) {
		if (i < first || i >= end)
			limit = MAX(limit, sign * changes[i]);
	}
	for (size_t i = first; i < end; i++)
		changes[i] = sign * MIN(sign * changes[i], limit);
}

void changes_trim(double *changes, size_t count)
{
	if (!count)
		return;
	trim_burst(changes, count, 1);
	trim_burst(changes, count, -1);
}

struct drift changes_drift(const double *changes, size_t count)
{
	size_t segments = MIN(count, SEGMENTS), steps = segments - 1;
	double means[SEGMENTS], places[SEGMENTS], level = 0, slope, squares = 0;

	for (size_t segment = 0; segment < segments; segment++) {
		size_t first = segment * count / segments, end = (segment + 1) * count / segments;

		means[segment] = 0;
		places[segment] = (double)(first + end) / 2;
		for (size_t i = first; i < end; i++) {
			level += changes[i];
			means[segment] += level / (double)(end - first);
		}
	}
	if (segments < MIN_SEGMENTS)
		return (struct drift){ level, INFINITY };
	slope = (means[steps] - means[0]) / (places[steps] - places[0]);
	for (size_t i = 0; i < steps; i++)
		squares += pow((means[i + 1] - means[i]) / (places[i + 1] - places[i]) - slope, 2);
	return (struct drift){ slope * (double)count,
			       sqrt(squares / (double)((steps - 1) * steps)) * (double)count };
}
