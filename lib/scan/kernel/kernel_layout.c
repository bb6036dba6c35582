// SPDX-License-Identifier: GPL-2.0
/* Lists what the scan must know about the kernel, and looks it up. */
#include "kernel_layout.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <bsd/string.h>
#include <stdio.h>
#include <unistd.h>

#include "kernel_globals.h"
#include "util/base.h"

#define AT(place) offsetof(struct kernel_layout, place)

/* Rows with the same place are alternatives. An empty path stands for the whole struct. */
static const struct {
	enum layout_part part;
	size_t place;
	const char *type, *path;
} members[] = {
	{ PART_CORE, AT(page.whole), "page", "" },
	{ PART_OPTIONAL, AT(page.order), "page", "private" },
	{ PART_OPTIONAL, AT(page.mapping), "page", "mapping" },
	{ PART_OPTIONAL, AT(page.pool_magic), "page", "pp_magic" },
	{ PART_CORE, AT(section.whole), "mem_section", "" },
	{ PART_CORE, AT(section.map), "mem_section", "section_mem_map" },
	{ PART_CORE, AT(slab.cache), "slab", "slab_cache" },
	{ PART_CORE, AT(slab.cache), "page", "slab_cache" },
	{ PART_CORE, AT(slab.freelist), "slab", "freelist" },
	{ PART_CORE, AT(slab.freelist), "page", "freelist" },
	{ PART_CORE, AT(slab.inuse), "slab", "inuse" },
	{ PART_CORE, AT(slab.inuse), "page", "inuse" },
	{ PART_CORE, AT(slab.objects), "slab", "objects" },
	{ PART_CORE, AT(slab.objects), "page", "objects" },
	{ PART_CORE, AT(cache.list), "kmem_cache", "list" },
	{ PART_CORE, AT(cache.name), "kmem_cache", "name" },
	{ PART_CORE, AT(cache.size), "kmem_cache", "size" },
	{ PART_CORE, AT(cache.object_size), "kmem_cache", "object_size" },
	{ PART_CORE, AT(cache.offset), "kmem_cache", "offset" },
	{ PART_CORE, AT(cache.red_left_pad), "kmem_cache", "red_left_pad" },
	{ PART_OPTIONAL, AT(cache.random), "kmem_cache", "random" },

	{ PART_CPU_SLABS, AT(cache.cpu_slab), "kmem_cache", "cpu_slab" },
	{ PART_CPU_SLABS, AT(slab.frozen), "slab", "frozen" },
	{ PART_CPU_SLABS, AT(slab.frozen), "page", "frozen" },
	{ PART_CPU_SLABS, AT(cpu_slab.freelist), "kmem_cache_cpu", "freelist" },
	{ PART_CPU_SLABS, AT(cpu_slab.tid), "kmem_cache_cpu", "tid" },
	{ PART_CPU_SLABS, AT(cpu_slab.slab), "kmem_cache_cpu", "slab" },
	{ PART_CPU_SLABS, AT(cpu_slab.slab), "kmem_cache_cpu", "page" },

	{ PART_SHEAVES, AT(cache.cpu_sheaves), "kmem_cache", "cpu_sheaves" },
	{ PART_SHEAVES, AT(cache.sheaf_capacity), "kmem_cache", "sheaf_capacity" },
	{ PART_SHEAVES, AT(cache.nodes), "kmem_cache", "per_node" },
	{ PART_SHEAVES, AT(cache.nodes), "kmem_cache", "node" },
	{ PART_OPTIONAL, AT(cache.barn), "kmem_cache", "per_node.barn" },
	{ PART_OPTIONAL, AT(cache.node_barn), "kmem_cache_node", "barn" },
	{ PART_SHEAVES, AT(sheaf.main), "slub_percpu_sheaves", "main" },
	{ PART_SHEAVES, AT(sheaf.spare), "slub_percpu_sheaves", "spare" },
	{ PART_SHEAVES, AT(sheaf.rcu_free), "slub_percpu_sheaves", "rcu_free" },
	{ PART_SHEAVES, AT(sheaf.list), "slab_sheaf", "barn_list" },
	{ PART_SHEAVES, AT(sheaf.cache), "slab_sheaf", "cache" },
	{ PART_SHEAVES, AT(sheaf.size), "slab_sheaf", "size" },
	{ PART_SHEAVES, AT(sheaf.objects), "slab_sheaf", "objects" },
	{ PART_SHEAVES, AT(sheaf.barn_full), "node_barn", "sheaves_full" },
	{ PART_SHEAVES, AT(sheaf.barn_empty), "node_barn", "sheaves_empty" },
	{ PART_OPTIONAL, AT(sheaf.barn_partial), "node_barn", "sheaf_partial" },

	{ PART_KFREE_RCU, AT(kfree_rcu.whole), "kfree_rcu_cpu", "" },
	{ PART_KFREE_RCU, AT(kfree_rcu.head), "kfree_rcu_cpu", "head" },
	{ PART_KFREE_RCU, AT(kfree_rcu.blocks), "kfree_rcu_cpu", "bulk_head" },
	{ PART_KFREE_RCU, AT(kfree_rcu.blocks), "kfree_rcu_cpu", "bkvhead" },
	{ PART_OPTIONAL, AT(kfree_rcu.spare), "kfree_rcu_cpu", "bkvcache" },
	{ PART_KFREE_RCU, AT(kfree_rcu.batches), "kfree_rcu_cpu", "krw_arr" },
	{ PART_KFREE_RCU, AT(kfree_rcu.batch_head), "kfree_rcu_cpu_work", "head_free" },
	{ PART_KFREE_RCU, AT(kfree_rcu.batch_blocks), "kfree_rcu_cpu_work", "bulk_head_free" },
	{ PART_KFREE_RCU, AT(kfree_rcu.batch_blocks), "kfree_rcu_cpu_work", "bkvhead_free" },
	{ PART_KFREE_RCU, AT(kfree_rcu.link), "kvfree_rcu_bulk_data", "list" },
	{ PART_KFREE_RCU, AT(kfree_rcu.link), "kvfree_rcu_bulk_data", "next" },
	{ PART_KFREE_RCU, AT(kfree_rcu.count), "kvfree_rcu_bulk_data", "nr_records" },
	{ PART_KFREE_RCU, AT(kfree_rcu.records), "kvfree_rcu_bulk_data", "records" },

	{ PART_SKBS, AT(skb.device), "sk_buff", "dev" },
	{ PART_SKBS, AT(skb.protocol), "sk_buff", "protocol" },
	{ PART_SKBS, AT(skb.device_name), "net_device", "name" },
	{ PART_SKBS, AT(skb.device_state), "net_device", "reg_state" },
	{ PART_OPTIONAL, AT(page_pool.of_page), "page", "pp" },
	{ PART_OPTIONAL, AT(page_pool.count), "page_pool", "alloc.count" },
	{ PART_OPTIONAL, AT(page_pool.slots), "page_pool", "alloc.cache" },
	{ PART_OPTIONAL, AT(napi_cache.count), "napi_alloc_cache", "skb_count" },
	{ PART_OPTIONAL, AT(napi_cache.slots), "napi_alloc_cache", "skb_cache" },

	{ PART_KERNFS, AT(kernfs.users), "kernfs_node", "active" },
	{ PART_KERNFS, AT(kernfs.links), "kernfs_node", "rb" },
	{ PART_KERNFS, AT(kernfs.owner), "kernfs_node", "priv" },

	{ PART_DEAD_NAMESPACES, AT(net.whole), "net", "" },
	{ PART_DEAD_NAMESPACES, AT(net.list), "net", "list" },
	{ PART_DEAD_NAMESPACES, AT(net.dead_link), "net", "defer_free_list" },

	{ PART_FREE_PAGES, AT(page.list), "page", "lru" },
	{ PART_FREE_PAGES, AT(page.refcount), "page", "_refcount" },

	{ PART_TASKS, AT(task.whole), "task_struct", "" },
	{ PART_TASKS, AT(task.tasks), "task_struct", "tasks" },
	{ PART_TASKS, AT(task.signal), "task_struct", "signal" },
	{ PART_TASKS, AT(task.threads), "signal_struct", "thread_head" },
	{ PART_TASKS, AT(task.thread_node), "task_struct", "thread_node" },
	{ PART_TASKS, AT(task.pid), "task_struct", "pid" },
	{ PART_TASKS, AT(task.on_cpu), "task_struct", "on_cpu" },
	{ PART_TASKS, AT(task.stack), "task_struct", "stack" },
	{ PART_TASKS, AT(task.stack_area), "task_struct", "stack_vm_area" },
	{ PART_TASKS, AT(task.thread), "task_struct", "thread" },
	{ PART_TASKS, AT(task.sp), "task_struct", "thread.sp" },
	{ PART_TASKS, AT(task.mm), "task_struct", "mm" },
	{ PART_TASKS, AT(task.stack_start), "mm_struct", "start_stack" },
	{ PART_TASKS, AT(task.code_end), "mm_struct", "end_code" },
	{ PART_TASKS, AT(task.files), "task_struct", "files" },
	{ PART_TASKS, AT(task.fd_table), "files_struct", "fdt" },
	{ PART_TASKS, AT(task.fds), "fdtable", "fd" },
	{ PART_TASKS, AT(task.file_data), "file", "private_data" },
	{ PART_OPTIONAL, AT(cpu_stacks[0]), "irq_stack", "" },
	{ PART_OPTIONAL, AT(cpu_stacks[1]), "entry_stack_page", "" },
	{ PART_OPTIONAL, AT(cpu_stacks[2]), "exception_stacks", "" },

	{ PART_CORE, AT(vmap.address), "vm_struct", "addr" },
	{ PART_CORE, AT(vmap.size), "vm_struct", "size" },
	{ PART_VMALLOC, AT(vmap.flags), "vm_struct", "flags" },
	{ PART_VMALLOC, AT(vmap.pages), "vm_struct", "nr_pages" },
	{ PART_VMALLOC, AT(vmap.caller), "vm_struct", "caller" },
	{ PART_VMALLOC, AT(vmap.start), "vmap_area", "va_start" },
	{ PART_VMALLOC, AT(vmap.end), "vmap_area", "va_end" },
	{ PART_VMALLOC, AT(vmap.list), "vmap_area", "list" },
	{ PART_VMALLOC, AT(vmap.vm), "vmap_area", "vm" },
	{ PART_OPTIONAL, AT(vmap.node), "vmap_node", "" },
	{ PART_OPTIONAL, AT(vmap.pools), "vmap_node", "pool" },
	{ PART_OPTIONAL, AT(vmap.busy), "vmap_node", "busy.head" },
	{ PART_OPTIONAL, AT(vmap.lazy), "vmap_node", "lazy.head" },

	{ PART_PERCPU, AT(chunk.list), "pcpu_chunk", "list" },
	{ PART_PERCPU, AT(chunk.base), "pcpu_chunk", "base_addr" },
	{ PART_PERCPU, AT(chunk.alloc_map), "pcpu_chunk", "alloc_map" },
	{ PART_PERCPU, AT(chunk.bound_map), "pcpu_chunk", "bound_map" },
	{ PART_PERCPU, AT(chunk.pages), "pcpu_chunk", "nr_pages" },
	{ PART_PERCPU, AT(chunk.start_gap), "pcpu_chunk", "start_offset" },
	{ PART_PERCPU, AT(chunk.end_gap), "pcpu_chunk", "end_offset" },

	{ PART_OPTIONAL, AT(page.charge), "page", "memcg_data" },
	{ PART_OPTIONAL, AT(slab.charges), "slab", "obj_exts" },
	{ PART_OPTIONAL, AT(slab.charges), "slab", "memcg_data" },
	{ PART_OPTIONAL, AT(charge.record), "slabobj_ext", "" },
	{ PART_OPTIONAL, AT(charge.memcg), "obj_cgroup", "memcg" },
	{ PART_OPTIONAL, AT(charge.cgroup), "mem_cgroup", "css.cgroup" },
	{ PART_OPTIONAL, AT(charge.node), "cgroup", "kn" },
	{ PART_OPTIONAL, AT(charge.name), "kernfs_node", "name" },
	{ PART_OPTIONAL, AT(charge.parent), "kernfs_node", "__parent" },
	{ PART_OPTIONAL, AT(charge.parent), "kernfs_node", "parent" },

	{ PART_MODULES, AT(module.list), "module", "list" },
	{ PART_MODULES, AT(module.name), "module", "name" },
	{ PART_MODULES, AT(module.table), "module", "kallsyms" },
	{ PART_MODULES, AT(module.symbols), "mod_kallsyms", "symtab" },
	{ PART_MODULES, AT(module.count), "mod_kallsyms", "num_symtab" },
	{ PART_MODULES, AT(module.names), "mod_kallsyms", "strtab" },
	{ PART_MODULES, AT(module.types), "mod_kallsyms", "typetab" },
};

static const struct {
	enum layout_part part;
	size_t place;
	const char *name;
} symbols[] = {
	{ PART_CORE, AT(symbol.top_table), "init_top_pgt" },
	{ PART_CORE, AT(symbol.cpu_count), "nr_cpu_ids" },
	{ PART_CORE, AT(symbol.possible_cpus), "__cpu_possible_mask" },
	{ PART_CORE, AT(symbol.cpu_offsets), "__per_cpu_offset" },
	{ PART_CORE, AT(symbol.sections), "mem_section" },
	{ PART_CORE, AT(symbol.caches), "slab_caches" },
	{ PART_CORE, AT(symbol.cache_of_caches), "kmem_cache" },
	{ PART_OPTIONAL, AT(symbol.text), "_stext" },
	{ PART_OPTIONAL, AT(symbol.text_end), "_etext" },
	{ PART_OPTIONAL, AT(symbol.rodata), "__start_rodata" },
	{ PART_OPTIONAL, AT(symbol.ro_after_init), "__start_ro_after_init" },
	{ PART_OPTIONAL, AT(symbol.ro_after_init_end), "__end_ro_after_init" },
	{ PART_OPTIONAL, AT(symbol.data), "_sdata" },
	{ PART_OPTIONAL, AT(symbol.data_end), "_edata" },
	{ PART_OPTIONAL, AT(symbol.bss), "__bss_start" },
	{ PART_OPTIONAL, AT(symbol.bss_end), "__bss_stop" },
	{ PART_OPTIONAL, AT(symbol.percpu), "__per_cpu_start" },
	{ PART_OPTIONAL, AT(symbol.percpu_end), "__per_cpu_end" },
	{ PART_MODULES, AT(symbol.modules), "modules" },
	{ PART_OPTIONAL, AT(symbol.rodata_end), "__end_rodata" },
	{ PART_OPTIONAL, AT(symbol.orc), "__start_orc_unwind_ip" },
	{ PART_OPTIONAL, AT(symbol.orc_end), "__stop_orc_unwind" },
	{ PART_OPTIONAL, AT(symbol.node_count), "nr_node_ids" },
	{ PART_KFREE_RCU, AT(symbol.kfree_rcu), "krc" },
	{ PART_OPTIONAL, AT(symbol.napi_cache), "napi_alloc_cache" },
	{ PART_KERNFS, AT(symbol.kernfs_cache), "kernfs_node_cache" },
	{ PART_DEAD_NAMESPACES, AT(symbol.dead_namespaces), "defer_free_list" },
	{ PART_TASKS, AT(symbol.init_task), "init_task" },
	{ PART_TASKS, AT(symbol.cached_stacks), "cached_stacks" },
	{ PART_OPTIONAL, AT(symbol.task_size), "arch_task_struct_size" },
	{ PART_OPTIONAL, AT(symbol.cpu_stacks[0]), "irq_stack_backing_store" },
	{ PART_OPTIONAL, AT(symbol.cpu_stacks[1]), "entry_stack_storage" },
	{ PART_OPTIONAL, AT(symbol.cpu_stacks[2]), "exception_stacks" },
	{ PART_VMALLOC, AT(symbol.free_areas), "free_vmap_area_list" },
	{ PART_OPTIONAL, AT(symbol.busy_areas), "vmap_area_list" },
	{ PART_OPTIONAL, AT(symbol.lazy_areas), "purge_vmap_area_list" },
	{ PART_OPTIONAL, AT(symbol.vmap_nodes), "vmap_nodes" },
	{ PART_OPTIONAL, AT(symbol.vmap_node_count), "nr_vmap_nodes" },
	{ PART_PERCPU, AT(symbol.chunk_lists), "pcpu_chunk_lists" },
	{ PART_PERCPU, AT(symbol.chunk_list_count), "pcpu_nr_slots" },
	{ PART_PERCPU, AT(symbol.first_chunk), "pcpu_first_chunk" },
	{ PART_PERCPU, AT(symbol.reserved_chunk), "pcpu_reserved_chunk" },
	{ PART_PERCPU, AT(symbol.unit_offsets), "pcpu_unit_offsets" },
	{ PART_OPTIONAL, AT(symbol.trace_buffers), "perf_trace_buf" },
};

static void *place_in(struct kernel_layout *layout, size_t place)
{
	return (char *)layout + place;
}

static void note_missing(struct kernel_layout *layout, enum layout_part part, const char *name)
{
	if (layout_has(layout, part))
		strlcpy(layout->missing[part], name, sizeof(layout->missing[part]));
}

static const struct btf_type *plain_type(const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);

	while (type && (btf_is_mod(type) || btf_is_typedef(type)))
		type = btf__type_by_id(btf, type->type);
	return type;
}

/* Looks inside members that have no name, and into the first element of an array. */
static bool find_member(const struct btf *btf, const struct btf_type *type, const char *path,
			uint32_t base, struct layout_member *result)
{
	size_t length = strcspn(path, ".");

	for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const char *name = btf__name_by_offset(btf, btf_members(type)[i].name_off);
		uint32_t id = btf_members(type)[i].type, count = 1;
		uint32_t bit = base + btf_member_bit_offset(type, i);
		uint32_t bits = btf_member_bitfield_size(type, i);
		const struct btf_type *inner = plain_type(btf, id);
		int64_t size;

		if (name && !*name && find_member(btf, inner, path, bit, result))
			return true;
		if (!name || !inner || strncmp(name, path, length) != 0 || name[length])
			continue;
		if (btf_is_array(inner)) {
			count = btf_array(inner)->nelems;
			id = btf_array(inner)->type;
		}
		if (path[length])
			return find_member(btf, plain_type(btf, id), path + length + 1, bit,
					   result);
		size = bits ? (int64_t)(bit % 8 + bits + 7) / 8 : btf__resolve_size(btf, id);
		if (size <= 0)
			return false;
		*result = (struct layout_member){ bit / 8, (uint32_t)size, count, bit % 8,
						  (uint8_t)bits };
		return true;
	}
	return false;
}

static void match_struct(struct kernel_layout *layout, const struct btf *btf,
			 const struct btf_type *type)
{
	const char *name = btf__name_by_offset(btf, type->name_off);

	for (size_t i = 0; name && i < ARRAY_SIZE(members); i++) {
		struct layout_member *member = place_in(layout, members[i].place);

		if (member->size || *name != *members[i].type || strcmp(name, members[i].type) != 0)
			continue;
		if (*members[i].path)
			find_member(btf, type, members[i].path, 0, member);
		else
			*member = (struct layout_member){ 0, type->size, 1 };
	}
}

int kernel_layout_read_types(struct kernel_layout *layout, const char *btf_path,
			     struct error *error)
{
	struct btf *btf;

	if (access(btf_path, R_OK))
		return error_system(error,
				    "this kernel has no BTF: %s: %m\n"
				    "  mount /sys, or boot a kernel with CONFIG_DEBUG_INFO_BTF=y",
				    btf_path);
	libbpf_set_print(NULL);
	btf = btf__parse_raw(btf_path);
	if (!btf)
		return error_system(
			error, "%s cannot be parsed: %m\n  build perf-prof with a newer libbpf",
			btf_path);
	for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		if (btf_is_struct(type))
			match_struct(layout, btf, type);
	}
	btf__free(btf);

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		const struct layout_member *member = place_in(layout, members[i].place);

		if (!member->size && layout_has(layout, members[i].part))
			snprintf(layout->missing[members[i].part], sizeof(*layout->missing),
				 "%s%s%s", members[i].type, *members[i].path ? "." : "",
				 members[i].path);
	}
	return 0;
}

struct symbol_reader {
	struct kernel_layout *layout;
	struct kernel_globals *globals;
};

/* Ends the reading where the modules begin. A type is no guide: some kernels give data a "T". */
static int match_symbol(void *context, const struct kallsyms_line *line)
{
	const struct symbol_reader *reader = context;

	if (line->module)
		return 1;
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		if (*line->name == *symbols[i].name && !strcmp(line->name, symbols[i].name))
			*(uint64_t *)place_in(reader->layout, symbols[i].place) = line->address;
	}
	return reader->globals ? kernel_globals_add_line(reader->globals, reader->layout, line) : 0;
}

int kernel_layout_read_symbols(struct kernel_layout *layout, struct kernel_globals *globals,
			       struct error *error)
{
	struct kallsyms_file file;
	int err = kallsyms_file_read_all(&file, match_symbol,
					 &(struct symbol_reader){ layout, globals });

	kallsyms_file_close(&file);
	if (err < 0)
		return error_set(error, err, "/proc/kallsyms cannot be read: %s", strerror(-err));
	if (!layout->symbol.text)
		return error_set(error, -EPERM,
				 "/proc/kallsyms shows no addresses\n"
				 "  run as root, after: sysctl kernel.kptr_restrict=1");
	if (!layout->symbol.caches && !layout->symbol.init_task)
		return error_set(error, -ENOENT,
				 "/proc/kallsyms names no variables\n"
				 "  boot a kernel with CONFIG_KALLSYMS_ALL=y");
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		if (!*(uint64_t *)place_in(layout, symbols[i].place))
			note_missing(layout, symbols[i].part, symbols[i].name);
	}
	return 0;
}

/* Checks what the tables cannot say: alternatives that differ in more than a name, and sizes. */
static void check_alternatives(struct kernel_layout *layout)
{
	if (layout->page.whole.size > MAX_DESCRIPTOR_SIZE)
		note_missing(layout, PART_CORE, "struct page of a usual size");
	if (!layout->cache.cpu_slab.size && !layout->cache.cpu_sheaves.size)
		note_missing(layout, PART_CORE, "kmem_cache.cpu_slab");
	if (!layout->cache.barn.size && !layout->cache.node_barn.size)
		note_missing(layout, PART_SHEAVES, "kmem_cache_node.barn");
	/* A free object that we could not find would look leaked. */
	if (layout->cache.cpu_slab.size && !layout_has(layout, PART_CPU_SLABS))
		note_missing(layout, PART_CORE, layout->missing[PART_CPU_SLABS]);
	if (!layout->symbol.busy_areas && !(layout->symbol.vmap_nodes && layout->vmap.busy.size))
		note_missing(layout, PART_VMALLOC, "vmap_nodes");
}

int kernel_layout_check(struct kernel_layout *layout, struct error *skipped, struct error *error)
{
	static const char *const subjects[LAYOUT_PARTS] = {
		[PART_SHEAVES] = "the slab's sheaves",
		[PART_FREE_PAGES] = "each CPU's free pages",
		[PART_TASKS] = "the unused parts of stacks",
		[PART_VMALLOC] = "vmalloc's areas",
		[PART_PERCPU] = "percpu areas",
	};

	check_alternatives(layout);
	if (!layout_has(layout, PART_CORE))
		return error_set(error, -ENOTSUP,
				 "we do not know this kernel's layout: it has no %s\n"
				 "  it needs CONFIG_SLUB, CONFIG_SMP and CONFIG_SPARSEMEM_VMEMMAP",
				 layout->missing[PART_CORE]);
	for (enum layout_part part = 0; part < LAYOUT_PARTS; part++) {
		if (!subjects[part] || layout_has(layout, part) ||
		    (part == PART_SHEAVES && !layout->cache.cpu_sheaves.size))
			continue;
		error_append(skipped, "%s%s (this kernel has no %s)",
			     *skipped->text ? ", nor " : "the scan may miss leaks: it cannot find ",
			     subjects[part], layout->missing[part]);
	}
	return 0;
}
