/*
 * Net growth among traced blocks. A cache may be filled by one stack, as from a file, and have its
 * entries replaced by another. The second then gains what the first loses.
 */
#pragma once

#include "growth.h"

/* Corrects the verdicts and the rates of the heap's rows. */
int handover_judge(const struct growth *growth, struct profile *profile);
