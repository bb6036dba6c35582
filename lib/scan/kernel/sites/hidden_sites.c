// SPDX-License-Identifier: GPL-2.0
/*
 * Lists the sites that Linux marks with kmemleak_not_leak() or kmemleak_ignore(), where its reason
 * holds for us too: the object is kept by physical address, by the firmware, or in the page cache.
 * Linux does not judge pages, so the sites that keep those in tables or by number are our own list.
 */
#include "hidden_sites.h"

#include <fnmatch.h>

#include "util/base.h"

/* The site may be inlined, or allocate through a helper such as kmemdup(). */
#define MAX_DEPTH 3

static const char *const functions[] = {
	/* IOMMU page tables */
	"*arm_v7s_alloc_table*",
	"alloc_lv2entry*",
	"exynos_iommu_map*",
	"alloc_pt",
	/* handed to hardware or to firmware */
	"am65_cpsw_nuss_common_open*",
	"am65_cpsw_nuss_rx_p*",
	"am65_cpsw_nuss_ndo_slave_open*",
	"hsc_msg_alloc*",
	"hsc_msgs_alloc*",
	"optee_handle_rpc*",
	"tee_shm_alloc_priv_buf*",
	/* kept in the page cache, or in compressed pages */
	"nfs_readdir_copy_name*",
	"nfs_readdir_add_to_array*",
	"nfs_readdir_*_array_append*",
	"nfs_readdir_*_filler*",
	"z3fold_*alloc*",
	"init_z3fold_page*",
	/* kept as an offset from the first page's number */
	"init_section_page_ext*",
	"alloc_page_ext*",
};

/* These hide only the objects of one space. */
static const struct {
	enum space_kind space;
	const char *function;
} in_one_space[] = {
	/* Before Linux 6.14, BPF's hash maps keep the pointer right behind a key of any size. */
	{ SPACE_PERCPU, "prealloc_init*" },
	{ SPACE_PERCPU, "htab_map_alloc*" },
	{ SPACE_PERCPU, "alloc_htab_elem*" },
	/* Only an entry of another table leads to these page tables, and they may have no flag. */
	{ SPACE_PAGES, "__p[4um]d_alloc*" },
	{ SPACE_PAGES, "*iommu_alloc_page*" },
	{ SPACE_PAGES, "alloc_pgtable_page*" },
	{ SPACE_PAGES, "pfn_to_dma_pte*" },
	{ SPACE_PAGES, "iommu_v[12]_map_page*" },
	{ SPACE_PAGES, "*alloc_pte*" },
	/* The hypervisor has these, by their numbers. */
	{ SPACE_PAGES, "alloc_balloon_pages*" },
	{ SPACE_PAGES, "balloon_up*" },
	{ SPACE_PAGES, "hv_call_deposit_pages*" },
};

static bool is_listed(const char *function, enum space_kind space)
{
	for (size_t i = 0; function && i < ARRAY_SIZE(functions); i++) {
		if (!fnmatch(functions[i], function, 0))
			return true;
	}
	for (size_t i = 0; function && i < ARRAY_SIZE(in_one_space); i++) {
		if (in_one_space[i].space == space &&
		    !fnmatch(in_one_space[i].function, function, 0))
			return true;
	}
	return false;
}

bool stack_hides_pointer(const struct stack *stack)
{
	stack_name(stack);
	for (uint32_t depth = 0; depth < MIN(stack->depth, MAX_DEPTH); depth++) {
		const struct frame *frame = stack->frames[depth];

		for (uint32_t i = 0; i < frame->line_count; i++) {
			if (is_listed(frame->lines[i].function, stack->space))
				return true;
		}
	}
	return false;
}
