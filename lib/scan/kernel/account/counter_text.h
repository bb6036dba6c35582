/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the kernel's files of counters, whose lines are "NAME NUMBER" or "NAME: NUMBER". */
#pragma once

#include <stdint.h>

/* No counter is taken to be larger than this, so sums of them in bytes cannot overflow. */
#define MAX_COUNTER (INT64_C(1) << 40)

/* Returns the number that a text starts with, after any blanks. It is 0 if there is none. */
int64_t counter_parse(const char *text);
/* Adds up the numbers of all lines of a name. `text` may be NULL. */
int64_t counter_sum(const char *text, const char *name);
