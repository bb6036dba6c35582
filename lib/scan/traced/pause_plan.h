/* SPDX-License-Identifier: GPL-2.0 */
/* Chooses between a copy and a stream, by the memory that is left and the limit on the pause. */
#pragma once

#include "process_pause.h"

/*
 * Sets the pass up for an image of at least this size, and tells the user what to expect. A pass
 * that streams already goes on so. A refusal is explained in `why`.
 */
int pause_plan_make(struct scan_pass *pass, uint64_t least_size);
/* Tells whether a pass that has a copy could stream instead, and so have this much to spare. */
bool pause_plan_may_stream(const struct scan_pass *pass, uint64_t spare_memory);
/* Says that a pause of this length is over the limit, and returns the error. */
int pause_plan_refuse(struct scan_pass *pass, uint64_t needed);
