/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel walks a user stack by its frame pointers, whether or not the code keeps them. Where it
 * does not, the walk finds stale return addresses. The unwind tables tell how far it was right.
 */
#pragma once

#include "symbols/mappings.h"

/*
 * Returns how many of a user callchain's addresses can be trusted. The first is where the thread
 * was.
 */
size_t frame_pointers_trusted(const struct mappings *mappings, const uint64_t *addresses,
			      size_t count);
