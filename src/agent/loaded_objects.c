/*
 * Loading and unloading, seen without wrapping dlopen(), whose search depends on who calls it.
 *
 * A library becomes known when a stack first passes through it. An unload matters only when
 * another library takes the address, and before that the loader calls calloc(), where we check.
 */
#include "loaded_objects.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "connection.h"
#include "real_functions.h"
#include "self_unwind.h"
#include "util/base.h"

struct loaded own_module, program_module, loader_module, allocator_module;

/* The starts of the announced modules, with 0 in free places. */
static _Atomic uintptr_t announced[4096];
static _Atomic uint32_t announced_end, generation;

#ifdef DLFO_STRUCT_HAS_EH_DBASE

bool module_find(uintptr_t address, struct loaded *module)
{
	struct dl_find_object found;

	if (_dl_find_object((void *)address, &found))
		return false;
	*module = (struct loaded){ (uintptr_t)found.dlfo_map_start };
	module->size = (uintptr_t)found.dlfo_map_end - module->start;
	module->unwind_index = found.dlfo_eh_frame;
	return true;
}

#else /* Before glibc 2.35 there is no way but under the loader's lock. */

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
	*module = (struct loaded){ address };
	return dl_iterate_phdr(match_module, module);
}

#endif

void modules_locate(void)
{
	module_find((uintptr_t)modules_locate, &own_module);
	module_find(getauxval(AT_ENTRY), &program_module);
	module_find(_r_debug.r_ldbase, &loader_module);
	module_find((uintptr_t)real.malloc, &allocator_module);
}

/* Asks the tracer, once for each process and module. */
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

void module_announce(struct loaded *module, uintptr_t address)
{
	uint32_t end = atomic_load(&announced_end);

	if (module->start == own_module.start)
		return;
	if (!module->unwind_index)
		find_eh_frame(module, address);
	for (uint32_t i = 0; i < end; i++) {
		if (atomic_load_explicit(&announced[i], memory_order_acquire) == module->start)
			return;
	}
	connection_sync();
	for (uint32_t i = 0; i < ARRAY_SIZE(announced); i++) {
		uintptr_t vacant = 0;

		if (atomic_load_explicit(&announced[i], memory_order_relaxed) ||
		    !atomic_compare_exchange_strong(&announced[i], &vacant, module->start))
			continue;
		while (end <= i && !atomic_compare_exchange_weak(&announced_end, &end, i + 1))
			;
		return;
	}
}

uint32_t modules_generation(void)
{
	return atomic_load_explicit(&generation, memory_order_relaxed);
}

void modules_review(void)
{
	uint32_t end = atomic_load(&announced_end);
	/* With a full list, there may be modules that are not in it. */
	bool unloaded = end == ARRAY_SIZE(announced);
	int saved_errno = errno;

	atomic_fetch_add(&generation, 1);
	for (uint32_t i = 0; i < end; i++) {
		uintptr_t start = atomic_load(&announced[i]);
		struct loaded module;

		if (start && !(module_find(start, &module) && module.start == start)) {
			atomic_store(&announced[i], 0);
			unloaded = true;
		}
	}
	if (unloaded) {
		forget_eh_frames();
		unwind_forget();
		/* Stacks through the old code must be read before new code is mapped there. */
		connection_sync();
	}
	errno = saved_errno;
}
