// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the bcc reader. */
#include "readers/readers.h"
#include "support/fuzz_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_reader(&bcc_reader, data, size);
}
