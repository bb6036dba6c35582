/*
 * Lists the sites that Linux marks with kmemleak_not_leak() or kmemleak_ignore(), where its reason
 * holds for us too: the object is kept by physical address, by the firmware, or in the page cache.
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

static bool is_listed(const char *function)
{
	for (size_t i = 0; function && i < ARRAY_SIZE(functions); i++) {
		if (!fnmatch(functions[i], function, 0))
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
			if (is_listed(frame->lines[i].function))
				return true;
		}
	}
	return false;
}
