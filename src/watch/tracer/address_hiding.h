/* SPDX-License-Identifier: GPL-2.0 */
/* Takes the addresses out of a profile that others may read, since they would defeat ASLR. */
#pragma once

#include "profile.h"

/*
 * A view shows a frame by its name, or by its offset in a file. This replaces the frames whose
 * offset is an address. Their stand-ins are in a new table, if any, which the caller frees.
 */
int profile_hide_addresses(struct profile *profile, struct stack_table **stand_ins);
