/* SPDX-License-Identifier: GPL-2.0 */
/* What the fuzz target of every reader does. */
#pragma once

#include "reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/*
 * Offers the bytes to the reader as a file, feeds a matcher, and prints the text report. Aborts if
 * a failure has no message, or if the counts of the result do not add up.
 */
int fuzz_reader(const struct reader *reader, const uint8_t *data, size_t size);
