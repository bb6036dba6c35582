/* SPDX-License-Identifier: GPL-2.0 */
/* The call sites and caches whose objects the kernel is known to free with no tracepoint. */
#pragma once

#include "sources/events/rules.h"

blind_site_test blind_sites_include;
