/* The scan for pointers, as a source that wraps an engine of the heap monitor. */
#pragma once

#include "source.h"

struct matcher;

/* All that it points to outlives the source. */
struct scan_options {
	struct matcher *const *matcher; /* set before the source is started */
	const struct log *notes, *warnings;
	uint64_t max_memory; /* shared with the matcher */
	bool verbose;
};

/* Replaces the engine with a source that owns it. On failure the engine is left as it was. */
int scan_wrap(struct source **source, const struct scan_options *options);
