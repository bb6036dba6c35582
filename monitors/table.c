/* The table of monitors. */
#include "monitor.h"

extern const struct monitor heap_monitor;

const struct monitor *const monitors[] = {
	&heap_monitor,
	NULL,
};
