// SPDX-License-Identifier: GPL-2.0
/*
 * Many lines of meminfo overlap. MemFree includes Unaccepted and CmaFree. Cached includes Shmem.
 * SwapCached includes pages that AnonPages has too. KReclaimable includes SReclaimable. VmallocUsed
 * mostly includes KernelStack. The pages of zsmalloc, in vmstat, include Zswap.
 */
#include "ram_counters.h"

#include <string.h>

#include "counter_text.h"
#include "util/base.h"
#include "util/units.h"

/* A struct page takes 64 bytes, and is itself outside MemTotal. */
#define STRUCT_PAGE_SIZE 64

int64_t ram_counters_line(const struct ram_counters *counters, const char *name)
{
	return counter_sum(counters->meminfo, name) * (int64_t)KIB;
}

static int64_t pages_in(const struct ram_counters *counters, const char *text, const char *name)
{
	return counter_sum(text, name) * counters->page_size;
}

int64_t ram_counters_managed(const struct ram_counters *counters)
{
	return pages_in(counters, counters->zoneinfo, "managed");
}

static int64_t at_least_0(int64_t bytes)
{
	return MAX(bytes, 0);
}

static void split_lru(const struct ram_counters *counters, int64_t parts[KERNEL_PARTS])
{
	int64_t listed = ram_counters_line(counters, "Active") +
			 ram_counters_line(counters, "Inactive") +
			 ram_counters_line(counters, "Unevictable");
	int64_t cached = ram_counters_line(counters, "Cached");
	int64_t anonymous = ram_counters_line(counters, "AnonPages");
	int64_t swap_cache = ram_counters_line(counters, "SwapCached");
	int64_t shared = ram_counters_line(counters, "Shmem"), rest;

	parts[KERNEL_SHARED] = MIN(shared, cached);
	parts[KERNEL_FILES] =
		cached - parts[KERNEL_SHARED] + ram_counters_line(counters, "Buffers");
	rest = at_least_0(listed - anonymous - parts[KERNEL_SHARED] - parts[KERNEL_FILES]);
	parts[KERNEL_PROCESSES] = anonymous + MIN(rest, swap_cache);
	parts[KERNEL_OWNERLESS] = rest - MIN(rest, swap_cache);
}

/* Before Linux 4.16, meminfo told only of the huge pages of the default size. */
static int64_t hugetlb_bytes(const struct ram_counters *counters)
{
	int64_t all = ram_counters_line(counters, "Hugetlb"), of_default_size;

	if (all ||
	    __builtin_mul_overflow(counter_sum(counters->meminfo, "HugePages_Total"),
				   ram_counters_line(counters, "Hugepagesize"), &of_default_size))
		return all;
	return MIN(of_default_size, ram_counters_line(counters, "MemTotal"));
}

/* From Linux 4.4 to 5.2, VmallocUsed was always 0. */
static void split_vmalloc(const struct ram_counters *counters, const struct vmalloc_totals *vmalloc,
			  int64_t parts[KERNEL_PARTS])
{
	int64_t used = ram_counters_line(counters, "VmallocUsed");
	int64_t stacks = ram_counters_line(counters, "KernelStack");
	bool has_stacks = vmalloc->is_known ? vmalloc->has_stacks : used >= stacks;

	parts[KERNEL_VMALLOC] = used ? used : vmalloc->bytes;
	parts[KERNEL_STACKS] = has_stacks ? 0 : stacks;
}

/*
 * Some balloons take their pages off MemTotal, and others do not. Those that are taken off are
 * still present in their zones.
 */
static int64_t balloon_in_total(const struct ram_counters *counters, int64_t left_over)
{
	int64_t balloon = ram_counters_line(counters, "Balloon");
	int64_t present = pages_in(counters, counters->zoneinfo, "present");
	int64_t withheld = present - ram_counters_line(counters, "MemTotal") -
			   present / counters->page_size * STRUCT_PAGE_SIZE;

	if (!balloon)
		balloon = at_least_0(pages_in(counters, counters->vmstat, "balloon_inflate") -
				     pages_in(counters, counters->vmstat, "balloon_deflate"));
	if (withheld >= balloon && left_over < balloon)
		return 0;
	return MIN(balloon, at_least_0(left_over));
}

void ram_counters_split(const struct ram_counters *counters, const struct vmalloc_totals *vmalloc,
			int64_t parts[KERNEL_PARTS])
{
	static const struct {
		const char *line;
		enum kernel_part part;
	} plain[] = {
		{ "MemFree", KERNEL_FREE },
		{ "SUnreclaim", KERNEL_SLAB_UNRECLAIMABLE },
		{ "SReclaimable", KERNEL_SLAB_RECLAIMABLE },
		{ "Percpu", KERNEL_PERCPU },
		{ "PageTables", KERNEL_PAGE_TABLES },
		{ "SecPageTables", KERNEL_PAGE_TABLES },
		{ "GPUActive", KERNEL_GPU },
		{ "GPUReclaim", KERNEL_GPU },
		{ "Zswap", KERNEL_ZSWAP },
		{ "HardwareCorrupted", KERNEL_CORRUPTED },
	};
	int64_t left_over = ram_counters_line(counters, "MemTotal");

	memset(parts, 0, KERNEL_PARTS * sizeof(*parts));
	for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
		parts[plain[i].part] += ram_counters_line(counters, plain[i].line);
	split_lru(counters, parts);
	split_vmalloc(counters, vmalloc, parts);
	parts[KERNEL_HUGETLB] = hugetlb_bytes(counters);
	parts[KERNEL_OTHER_RECLAIMABLE] = at_least_0(ram_counters_line(counters, "KReclaimable") -
						     parts[KERNEL_SLAB_RECLAIMABLE]);
	parts[KERNEL_FREE_ON_CPUS] = pages_in(counters, counters->zoneinfo, "count");
	parts[KERNEL_ZRAM] = at_least_0(pages_in(counters, counters->vmstat, "nr_zspages") -
					parts[KERNEL_ZSWAP]);
	for (enum kernel_part part = 0; part < KERNEL_PARTS; part++)
		left_over -= parts[part];
	parts[KERNEL_BALLOON] = balloon_in_total(counters, left_over);
	left_over -= parts[KERNEL_BALLOON];
	parts[left_over < 0 ? KERNEL_DRIFT : KERNEL_DRIVERS] = left_over;
}
