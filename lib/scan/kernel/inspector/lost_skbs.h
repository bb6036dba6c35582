/* SPDX-License-Identifier: GPL-2.0 */
/* Tells the device and the protocol of lost sk_buffs, which a stack alone does not. */
#pragma once

#include "scan/kernel/kernel_search.h"
#include "sources/pump.h"

/* The search is over, and its suspects are lost. Each stack of them gets one EVENT_CONTENTS. */
int lost_skbs_deliver(struct kernel_search *search, struct pump *pump);
