// SPDX-License-Identifier: GPL-2.0
/* Snapshots. */
#include "formats/snapshot.h"

#include "support/fuzz_reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_reader(&snapshot_reader, data, size);
}
