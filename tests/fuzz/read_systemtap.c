// SPDX-License-Identifier: GPL-2.0
/* Fuzzes the systemtap reader. */
#include "readers/readers.h"
#include "support/fuzz_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_reader(&systemtap_reader, data, size);
}
