/* SPDX-License-Identifier: GPL-2.0 */
/* Reads the allocators' records in the image of a pass, and decides how far to rely on them. */
#pragma once

#include "process_pause.h"

int pass_records_read(struct scan_pass *pass);
/* Tells whether the finders' doubt may come from a thread that is inside the allocator. */
bool pass_records_may_be_changing(const struct scan_pass *pass);
/* Joins the listed blocks with the traced ones. `doubt` stays empty unless leaks may be hidden. */
int pass_records_apply(struct scan_pass *pass, struct error *doubt);
