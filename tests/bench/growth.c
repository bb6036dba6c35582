// SPDX-License-Identifier: GPL-2.0
/* Prints the CPU nanoseconds of a birth and a death in the history, and of judging one stack. */
#include "growth/growth.h"

#include <stdlib.h>

#include "util/clock.h"

#define PAIRS 20000000
#define HELD 1024

int main(int argc, char **argv)
{
	uint32_t count = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 1;
	struct profile *profile = profile_new(&(struct origin){ .traits = ORIGIN_SIZES });
	struct stack *stacks = calloc(count, sizeof(*stacks));
	struct growth *growth = growth_new(0);
	uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID), middle;
	struct tally one = { 64, 1 };

	if (!profile || !stacks || !growth || !count)
		abort();
	/* Every stack leaks one object in 101, and so has a full history. */
	for (uint64_t i = 0, born = 0, dying = 0; i < PAIRS; i++) {
		if (growth_born(growth, (uint32_t)born, i * MICROSECOND, one))
			abort();
		born = born + 1 == count ? 0 : born + 1;
		if (i < HELD)
			continue;
		if (i % 101)
			growth_died(growth, (uint32_t)dying, (i - HELD) * MICROSECOND,
				    i * MICROSECOND, one);
		dying = dying + 1 == count ? 0 : dying + 1;
	}
	for (uint32_t i = 0; i < count; i++) {
		struct row *row = profile_add_row(profile, &stacks[i]);

		if (!row)
			abort();
		stacks[i].id = i;
		row->live = one;
	}
	profile->time = PAIRS * MICROSECOND;
	middle = clock_read(CLOCK_THREAD_CPUTIME_ID);
	if (growth_judge(growth, profile))
		abort();
	printf("%.1f %.0f %zu\n", (double)(middle - start) / PAIRS,
	       (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - middle) / count,
	       growth_memory(growth) / count);
	profile_free(profile);
	growth_free(growth);
	free(stacks);
	return 0;
}
