/* SPDX-License-Identifier: GPL-2.0 */
/* The one binary search. */
#pragma once

#include <stddef.h>

/*
 * Gives the first index below `count` at which a condition holds, or else `count`. The condition
 * is an expression of `index`, which this macro declares. Once it holds for one index, it must
 * hold for all that follow.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): a name that is declared cannot have parentheses. */
#define SEARCH_FIRST(index, count, condition)                     \
	({                                                        \
		size_t low_ = 0, high_ = (count);                 \
                                                                  \
		while (low_ < high_) {                            \
			size_t index = low_ + (high_ - low_) / 2; \
                                                                  \
			if (condition)                            \
				high_ = index;                    \
			else                                      \
				low_ = index + 1;                 \
		}                                                 \
		low_;                                             \
	})
/* NOLINTEND(bugprone-macro-parentheses) */
