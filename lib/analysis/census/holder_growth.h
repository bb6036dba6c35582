/* SPDX-License-Identifier: GPL-2.0 */
/* Tells what has really grown between two censuses, whose paths may have moved. */
#pragma once

#include "profile.h"

/*
 * Takes a finished difference of censuses, from which the unwanted rows have gone. It gives each
 * row its offset and its verdict, and finishes the profile again.
 */
int holder_growth_judge(struct profile *difference);
