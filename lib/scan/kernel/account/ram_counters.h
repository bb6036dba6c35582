/* SPDX-License-Identifier: GPL-2.0 */
/* Splits RAM into parts by the kernel's counters, which any user may read. */
#pragma once

#include "kernel_account.h"

/* These are the texts of three files of /proc. Only meminfo must be there. */
struct ram_counters {
	const char *meminfo, *zoneinfo, *vmstat;
	int64_t page_size;
};

/* Returns a line of meminfo in bytes, or 0 if there is no such line. */
int64_t ram_counters_line(const struct ram_counters *counters, const char *name);
/* Returns the bytes that the zones manage, which is at most the true MemTotal; or 0 if unknown. */
int64_t ram_counters_managed(const struct ram_counters *counters);

/* This is what /proc/vmallocinfo adds to the counters. */
struct vmalloc_totals {
	bool is_known;
	int64_t bytes;
	bool has_stacks;
};

void ram_counters_split(const struct ram_counters *counters, const struct vmalloc_totals *vmalloc,
			int64_t parts[KERNEL_PARTS]);
