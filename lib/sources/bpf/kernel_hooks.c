// SPDX-License-Identifier: GPL-2.0
/* The table of hooks. Their arguments are found by name, so a kernel may move them or add more. */
#include "kernel_hooks.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <stdio.h>
#include <string.h>

#include "util/base.h"

#define MAX_NAMES 2
#define LATER_VERSION "try a later perf-prof"
#define NEWER_KERNEL "boot Linux 6.1 or later"

/* Where a kernel has changed a name, each that it has had is listed. */
struct hook_spec {
	const char *program;
	enum hook_set set;
	bool is_optional, is_hot;
	const char *tracepoint;
	const char *functions[MAX_NAMES];
	const char *arguments[HOOK_ARGUMENTS][MAX_NAMES];
};

#define FREED [HOOK_CALL_SITE] = { "call_site" }, [HOOK_POINTER] = { "ptr" }
#define ALLOCATED FREED, [HOOK_GFP] = { "gfp_flags" }, [HOOK_NODE] = { "node" }
#define BATCH [HOOK_COUNT] = { "size" }, [HOOK_ARRAY] = { "p" }
#define RCU_FREE [HOOK_RCU_HEAD] = { "head" }, [HOOK_POINTER] = { "ptr", "func" }
#define PAGES [HOOK_PAGE] = { "page" }, [HOOK_ORDER] = { "order" }
#define PAGE_BATCH                                                        \
	.functions = { "alloc_pages_bulk_noprof", "__alloc_pages_bulk" }, \
	.arguments = { [HOOK_GFP] = { "gfp" },                            \
		       [HOOK_COUNT] = { "nr_pages" },                     \
		       [HOOK_ARRAY] = { "page_array" } }

static const struct hook_spec specs[] = {
	{ "pp_exit", HOOKS_TASKS, .tracepoint = "sched_process_exit",
	  .arguments = { [HOOK_TASK] = { "p" } } },
	{ "pp_exec", HOOKS_TASKS, .tracepoint = "sched_process_exec",
	  .arguments = { [HOOK_TASK] = { "p" } } },
	{ "pp_fork", HOOKS_TASKS, .tracepoint = "sched_process_fork",
	  .arguments = { [HOOK_TASK] = { "parent" }, [HOOK_CHILD] = { "child" } } },

	{ "pp_kfree", HOOKS_SLAB_FREE, .tracepoint = "kfree", .arguments = { FREED },
	  .is_hot = true },
	{ "pp_cache_free", HOOKS_SLAB_FREE, .tracepoint = "kmem_cache_free",
	  .arguments = { FREED, [HOOK_CACHE] = { "s" } }, .is_hot = true },
	{ "pp_bulk_free", HOOKS_SLAB_FREE, .functions = { "kmem_cache_free_bulk" },
	  .arguments = { BATCH }, .is_hot = true },
	{ "pp_rcu_free", HOOKS_SLAB_FREE, .functions = { "kvfree_call_rcu" },
	  .arguments = { RCU_FREE }, .is_hot = true },
	{ "pp_rcu_nolock", HOOKS_SLAB_FREE, .functions = { "kfree_call_rcu_nolock" },
	  .arguments = { RCU_FREE }, .is_optional = true },
	{ "pp_kmalloc", HOOKS_KMALLOC, .tracepoint = "kmalloc",
	  .arguments = { ALLOCATED, [HOOK_BYTES_REQ] = { "bytes_req" },
			 [HOOK_BYTES_ALLOC] = { "bytes_alloc" } } },
	{ "pp_cache_alloc", HOOKS_CACHE_ALLOC, .tracepoint = "kmem_cache_alloc",
	  .arguments = { ALLOCATED, [HOOK_CACHE] = { "s" } } },
	{ "pp_bulk_alloc", HOOKS_CACHE_ALLOC,
	  .functions = { "kmem_cache_alloc_bulk_noprof", "kmem_cache_alloc_bulk" },
	  .arguments = { BATCH, [HOOK_CACHE] = { "s" }, [HOOK_GFP] = { "flags" } } },

	{ "pp_page_free", HOOKS_PAGES, .tracepoint = "mm_page_free", .arguments = { PAGES } },
	{ "pp_page_alloc", HOOKS_PAGES, .tracepoint = "mm_page_alloc",
	  .arguments = { PAGES, [HOOK_GFP] = { "gfp_flags" },
			 [HOOK_MIGRATE_TYPE] = { "migratetype" } } },
	{ "pp_pages_leave", HOOKS_PAGES, PAGE_BATCH },
	{ "pp_pages_enter", HOOKS_PAGES, PAGE_BATCH },
};

_Static_assert(ARRAY_SIZE(specs) <= MAX_HOOKS, "every hook needs a place");

static const struct btf_type *prototype_of(const struct btf *btf, const char *prefix,
					   const char *function)
{
	char name[96];
	int id;

	snprintf(name, sizeof(name), "%s%s", prefix, function);
	id = btf__find_by_name_kind(btf, name, BTF_KIND_FUNC);
	return id > 0 ? btf__type_by_id(btf, btf__type_by_id(btf, (uint32_t)id)->type) : NULL;
}

/* A tracepoint's own type has no names. The function that calls its probes has them. */
static const struct btf_type *find_place(const struct btf *btf, const struct hook_spec *spec,
					 struct hook *hook)
{
	const struct btf_type *prototype = NULL;

	hook->place = spec->tracepoint;
	if (spec->tracepoint)
		return prototype_of(btf, "__traceiter_", spec->tracepoint);
	for (size_t i = MAX_NAMES; i-- && !prototype;) {
		if (spec->functions[i]) {
			hook->place = spec->functions[i];
			prototype = prototype_of(btf, "", hook->place);
		}
	}
	return prototype;
}

static int position_of(const struct btf *btf, const struct btf_type *prototype,
		       const char *const names[MAX_NAMES])
{
	for (int i = 0; i < btf_vlen(prototype); i++) {
		const char *name = btf__name_by_offset(btf, btf_params(prototype)[i].name_off);

		for (size_t j = 0; name && j < MAX_NAMES && names[j]; j++) {
			if (!strcmp(name, names[j]))
				return i;
		}
	}
	return NO_POSITION;
}

static int add_hook(struct kernel_hooks *hooks, const struct btf *btf, const struct hook_spec *spec,
		    struct error *error)
{
	struct hook hook = { spec->program, .is_hot = spec->is_hot };
	const struct btf_type *prototype = find_place(btf, spec, &hook);
	/* A probe's private data comes first, and a program does not get that. */
	int hidden = spec->tracepoint != NULL;

	if (!prototype && spec->is_optional)
		return 0;
	if (!prototype)
		return error_set(error, -ENOENT, "this kernel's BTF has no %s\n  " LATER_VERSION,
				 hook.place);
	for (size_t role = 0; role < HOOK_ARGUMENTS; role++) {
		int position = position_of(btf, prototype, spec->arguments[role]);

		if (spec->arguments[role][0] && position < hidden)
			return error_set(
				error, -ENOENT,
				"%s has no argument \"%s\" in this kernel\n  " LATER_VERSION,
				hook.place, spec->arguments[role][0]);
		hook.positions[role] = (int8_t)(position < 0 ? NO_POSITION : position - hidden);
	}
	if (!spec->tracepoint)
		hook.positions[HOOK_RESULT] = (int8_t)btf_vlen(prototype);
	if (!strcmp(spec->program, "pp_bulk_alloc"))
		hooks->bulk_result_mask =
			btf__resolve_size(btf, prototype->type) == 1 ? UINT8_MAX : UINT32_MAX;
	hooks->items[hooks->count++] = hook;
	return 0;
}

static int check_features(const struct btf *btf, struct error *error)
{
	if (!prototype_of(btf, "", "bpf_get_raw_tracepoint"))
		return error_set(error, -ENOSYS,
				 "this kernel runs no BPF programs on tracepoints\n"
				 "  boot one with CONFIG_BPF_EVENTS=y");
	/* Until 6.1, some allocations have tracepoints of their own, and none tells its cache. */
	if (!prototype_of(btf, "", "bpf_loop") || prototype_of(btf, "__traceiter_", "kmalloc_node"))
		return error_set(error, -ENOSYS,
				 "this kernel's BPF and tracepoints are too old\n  " NEWER_KERNEL);
	if (!prototype_of(btf, "", "register_ftrace_direct"))
		return error_set(
			error, -ENOSYS,
			"this kernel runs no BPF programs on functions, so bulk frees would be missed\n"
			"  boot one with CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS=y; arm64 has it from 6.4");
	return 0;
}

int kernel_hooks_find(struct kernel_hooks *hooks, unsigned int sets, const char *btf_path,
		      struct error *error)
{
	struct btf *btf;
	int err;

	*hooks = (struct kernel_hooks){ 0 };
	libbpf_set_print(NULL);
	btf = btf__parse_raw(btf_path);
	if (!btf)
		return error_system(error,
				    "the kernel's BTF cannot be read from %s: %m\n"
				    "  boot a kernel with CONFIG_DEBUG_INFO_BTF=y",
				    btf_path);
	err = check_features(btf, error);
	for (size_t i = 0; i < ARRAY_SIZE(specs) && !err; i++) {
		if (specs[i].set & sets)
			err = add_hook(hooks, btf, &specs[i], error);
	}
	btf__free(btf);
	return err;
}
