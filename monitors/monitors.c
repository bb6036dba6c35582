// SPDX-License-Identifier: GPL-2.0
/* The table of monitors. */
#include "monitor.h"

extern const struct monitor kmemleak_monitor, heap_monitor, trace_monitor;

const struct monitor *const monitors[] = {
	&kmemleak_monitor,
	&heap_monitor,
	&trace_monitor,
	NULL,
};
