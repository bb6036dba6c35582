// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the memlog reader. */
#include "readers/readers.h"
#include "support/fuzz_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_reader(&memlog_reader, data, size);
}
