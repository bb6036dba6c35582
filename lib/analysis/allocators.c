// SPDX-License-Identifier: GPL-2.0
/* The rules for allocator frames, as patterns. */
#include "allocators.h"

#include <string.h>

#include "abi/known_files.h"
#include "stack_pattern.h"
#include "util/base.h"
#include "util/str.h"

/* clang-format off */

/* These match with any underscores in front, and any ".isra.0", "@GLIBC" or "(...)" behind. */
static const char *const functions[] = {
	/* C */
	"malloc", "calloc", "realloc", "reallocarray", "memalign", "posix_memalign",
	"aligned_alloc", "valloc", "pvalloc", "strdup", "strndup", "wcsdup", "asprintf",
	"vasprintf", "mmap", "mmap64", "mremap", "sbrk", "xmalloc", "xcalloc", "xrealloc",
	"xstrdup", "xstrndup", "mallocx", "rallocx", "int_malloc", "int_realloc", "libc_malloc",
	"libc_calloc", "libc_realloc", "libc_memalign",
	/* Linux */
	"vzalloc", "vcalloc", "kvasprintf", "kasprintf", "get_zeroed_page", "slab_alloc",
	"slab_alloc_node", "slab_post_alloc_hook", "allocate_slab", "new_slab", "alloc_slab_page",
	"get_vm_area_node", "alloc_vmap_area", "vm_area_alloc_pages",
	/* Linux's network core, and its DMA memory */
	"alloc_skb", "alloc_skb_fclone", "alloc_skb_with_frags", "dev_alloc_skb", "netdev_alloc_skb",
	"netdev_alloc_skb_ip_align", "napi_alloc_skb", "napi_skb_cache_get", "napi_get_frags",
	"build_skb", "napi_build_skb", "slab_build_skb", "skb_clone", "skb_copy", "skb_copy_expand",
	"pskb_copy_fclone", "sock_alloc_send_pskb", "sock_wmalloc", "napi_alloc_frag_align",
	"netdev_alloc_frag_align", "page_frag_alloc_align", "page_frag_alloc_1k",
	"page_frag_cache_refill", "skb_page_frag_refill", "dma_alloc_attrs", "dma_alloc_coherent",
	"dma_alloc_pages", "dma_direct_alloc", "dma_direct_alloc_pages", "iommu_dma_alloc",
};

/* These are the starts of such names. */
static const char *const families[] = {
	/* C and C++ */
	"GI___libc_", "GI___strdup", "GI___strndup", "operator new", "je_", "rjem_", "tc_malloc",
	"tc_calloc", "tc_realloc", "tc_new", "tc_memalign", "tcmalloc::", "mi_malloc", "mi_calloc",
	"mi_realloc", "mi_zalloc", "mi_new", "mi_heap_", "scudo", "interceptor_", "heapprofd_",
	"gnu_cxx::new_allocator<", "std::__new_allocator<", "std::allocator<",
	"std::allocator_traits<", "std::__1::allocator<", "std::__1::allocator_traits<",
	"std::__1::__libcpp_allocate", "std::__1::__libcpp_operator_new",
	/* Rust */
	"rust_alloc", "rust_realloc", "rdl_", "rg_alloc", "rg_realloc", "rustc::__r", "alloc::",
	"<alloc::", "std::alloc::", "<std::alloc::", "std::sys::alloc::", "std::sys::unix::alloc::",
	/* Linux */
	"kmalloc", "do_kmalloc", "kzalloc", "kcalloc", "krealloc", "do_krealloc", "kvmalloc",
	"kvzalloc", "kvcalloc", "kvrealloc", "kmem_cache_alloc", "kmem_cache_zalloc", "kmemdup",
	"kvmemdup", "kstrdup", "kstrndup", "devm_kmalloc", "devm_kzalloc", "vmalloc",
	"vzalloc_", "alloc_pages", "alloc_frozen_pages", "get_free_pages", "get_zeroed_page_",
	"folio_alloc", "vma_alloc_folio", "alloc_percpu", "pcpu_alloc", "kmemleak_alloc",
	"perf_trace_", "traceiter_", "trace_kmalloc", "trace_kmem_cache_alloc",
	"trace_mm_page_alloc", "dev_alloc_page",
};

/* clang-format on */

static bool is_built_in(const char *name)
{
	size_t length;

	name += strspn(name, "_");
	length = strcspn(name, ".@(");
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (!strncmp(name, functions[i], length) && !functions[i][length])
			return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (*name == *families[i] && str_starts_with(name, families[i]))
			return true;
	}
	return false;
}

bool allocator_function(const char *function, const struct option_list *extra)
{
	return function && (is_built_in(function) ||
			    (extra && patterns_match(extra->items, extra->count, function)));
}

bool allocator_module(const struct frame *frame, const struct option_list *extra)
{
	const char *library = frame_library(frame);

	return file_has_traits(library, FILE_HAS_MALLOC) ||
	       (extra && patterns_match(extra->items, extra->count, library));
}
