/* SPDX-License-Identifier: GPL-2.0 */
/* What every unit test includes: cmocka, and a seeded source of random numbers. */
#pragma once

/* clang-format off */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
/* clang-format on */

#include "support/random.h"
#include "util/base.h"

#define TEST(name) static void name(void **state UNUSED)

/* Like assert_true(), but the static analyser knows that a failure does not return. */
#define require(condition)                          \
	do {                                        \
		if (!(condition)) {                 \
			fail_msg("%s", #condition); \
			__builtin_unreachable();    \
		}                                   \
	} while (0)
