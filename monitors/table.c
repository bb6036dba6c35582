/* The table of monitors. */
#include "monitor.h"

const struct monitor *const monitors[] = {
	NULL,
};
