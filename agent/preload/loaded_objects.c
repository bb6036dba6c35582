// SPDX-License-Identifier: GPL-2.0
/*
 * Finds which module an address is in, and which modules have gone.
 *
 * An unload matters only when another library takes the address, and before that the loader calls
 * calloc(), where we check.
 */
#include "agent/loaded_objects.h"

#include <link.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "agent/connection.h"
#include "agent/real_functions.h"
#include "agent/self_unwind.h"
#include "glibc_only.h"
#include "util/base.h"

/* A module's start is rounded down to a page by some functions, and not by others. */
#define MAX_PAGE (64 << 10)

struct loaded own_module, program_module, loader_module, libc_module, allocator_module;

struct module_set rebound_modules;
static struct module_set announced_modules;
/* These modules came with the program, and are never unloaded. */
static struct module_set first_modules;

/* The start of glibc's struct dl_find_object, whose header may be older than the libc that runs. */
struct found_object {
	uint64_t flags;
	uintptr_t start, end;
	const void *link_map, *unwind_index;
	uint64_t reserved[7];
};

static int match_module(struct dl_phdr_info *info, size_t size UNUSED, void *context)
{
	struct loaded *wanted = context, module = { UINTPTR_MAX };
	uintptr_t end = 0;

	for (int i = 0; i < info->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &info->dlpi_phdr[i];
		uintptr_t start = info->dlpi_addr + header->p_vaddr;

		if (header->p_type == PT_GNU_EH_FRAME)
			module.unwind_index = (const void *)start;
		if (header->p_type == PT_LOAD) {
			module.start = MIN(module.start, start);
			end = MAX(end, start + header->p_memsz);
		}
	}
	if (wanted->start < module.start || wanted->start >= end)
		return 0;
	module.size = end - module.start;
	*wanted = module;
	return 1;
}

bool module_find(uintptr_t address, struct loaded *module)
{
	struct found_object found;

	/* Before glibc 2.35 there is no way but under the loader's lock. */
	if (!real.find_object) {
		*module = (struct loaded){ address };
		return dl_iterate_phdr(match_module, module);
	}
	if (real.find_object(address, &found))
		return false;
	*module = (struct loaded){ found.start, found.end - found.start, found.unwind_index };
	return true;
}

/* The kernel puts these bytes above the arguments. */
uintptr_t main_stack_top(void)
{
	return getauxval(AT_RANDOM) & -sizeof(uintptr_t);
}

static int add_first_module(struct dl_phdr_info *info, size_t size UNUSED, void *context UNUSED)
{
	struct loaded module;

	if (module_find((uintptr_t)info->dlpi_phdr, &module))
		module_set_add(&first_modules, module.start);
	return 0;
}

void modules_locate(void)
{
	static void *_Atomic in_loader;

	dl_iterate_phdr(add_first_module, NULL);
	module_find((uintptr_t)modules_locate, &own_module);
	module_find(getauxval(AT_ENTRY), &program_module);
	if (!runs_on_glibc())
		return;
	module_find((uintptr_t)real_cached(&in_loader, "__tls_get_addr"), &loader_module);
	module_find((uintptr_t)gnu_get_libc_version(), &libc_module);
	module_find((uintptr_t)real.malloc, &allocator_module);
}

/* Asks the tracer where .eh_frame is, once for each process and module. */
static void find_eh_frame(struct loaded *module, uintptr_t address)
{
	struct abi_area *area = connection_area();

	for (size_t i = 0; area && i < ABI_UNINDEXED; i++) {
		struct abi_unindexed *slot = &area->unindexed[i];
		uint64_t code = 0, start, size;

		if (!atomic_compare_exchange_strong(&slot->code, &code, address) &&
		    !module_holds(module, code))
			continue;
		if (!atomic_load(&slot->eh_frame))
			connection_sync();
		start = atomic_load(&slot->eh_frame);
		size = atomic_load(&slot->eh_frame_size);
		if (module_holds(module, start) && module_holds(module, start + size - 1)) {
			module->eh_frame = (const void *)start;
			module->eh_frame_size = size;
		}
		return;
	}
}

static void forget_eh_frames(void)
{
	struct abi_area *area = connection_area();

	for (size_t i = 0; area && i < ABI_UNINDEXED; i++) {
		atomic_store(&area->unindexed[i].eh_frame, 0);
		atomic_store(&area->unindexed[i].code, 0);
	}
}

bool module_set_has(const struct module_set *set, uintptr_t start)
{
	for (uint32_t i = 0, end = atomic_load(&set->end); i < end; i++) {
		if (atomic_load(&set->starts[i]) == start)
			return true;
	}
	return false;
}

void module_set_add(struct module_set *set, uintptr_t start)
{
	uint32_t end = atomic_load(&set->end);

	for (uint32_t i = 0; i < ARRAY_SIZE(set->starts); i++) {
		uintptr_t vacant = 0;

		if (atomic_load_explicit(&set->starts[i], memory_order_relaxed) ||
		    !atomic_compare_exchange_strong(&set->starts[i], &vacant, start))
			continue;
		while (end <= i && !atomic_compare_exchange_weak(&set->end, &end, i + 1))
			;
		return;
	}
}

/* Returns whether any module may have been unloaded. */
static bool drop_unloaded(struct module_set *set)
{
	uint32_t end = atomic_load(&set->end);
	/* With a full list, there may be modules that are not in it. */
	bool unloaded = end == ARRAY_SIZE(set->starts);

	for (uint32_t i = 0; i < end; i++) {
		uintptr_t start = atomic_load(&set->starts[i]);
		struct loaded module;

		if (start && !(module_find(start, &module) && start - module.start < MAX_PAGE)) {
			atomic_store(&set->starts[i], 0);
			unloaded = true;
		}
	}
	return unloaded;
}

void module_announce(struct loaded *module, uintptr_t address)
{
	if (module->start == own_module.start)
		return;
	module->may_go_unnoticed = !module_set_has(&first_modules, module->start);
	if (!module->unwind_index)
		find_eh_frame(module, address);
	if (module_set_has(&announced_modules, module->start))
		return;
	connection_sync();
	module_set_add(&announced_modules, module->start);
}

void modules_review(void)
{
	bool unloaded = drop_unloaded(&announced_modules);

	if (drop_unloaded(&rebound_modules) || unloaded) {
		forget_eh_frames();
		unwind_forget();
		/* Stacks through the old code must be read before new code is mapped there. */
		connection_sync();
	}
}
