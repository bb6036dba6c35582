/* SPDX-License-Identifier: GPL-2.0 */
/* The options of "perf-prof watch", apart from those that choose processes. */
#pragma once

#include <stdbool.h>

#include "option.h"

struct watch_options {
	bool kernel, mmap, quiet;
	const char *listen, *state_dir;
	uint64_t duration;
	uint64_t sample_interval, max_memory;
	uint64_t interval; /* This is 0 unless the user has set it. */
	uint64_t snapshot_every, snapshot_keep;
	struct option_list suppress, allocators, debug_dirs;
};
