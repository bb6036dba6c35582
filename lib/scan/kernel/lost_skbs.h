/* Tells the device and the protocol of lost sk_buffs, which a stack alone does not. */
#pragma once

#include "kernel_search.h"

/* The search is over, and its suspects are lost. This names frames. */
void lost_skbs_tell(struct kernel_search *search, const struct log *log);
