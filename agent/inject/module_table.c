// SPDX-License-Identifier: GPL-2.0
/*
 * Implements loaded_objects.h for the injected agent. The tracer keeps the table, and the loader
 * waits for it before it runs any code of a new library.
 */
#include "agent/connection.h"
#include "agent/loaded_objects.h"
#include "agent/timestamp.h"
#include "injected.h"
#include "util/base.h"
#include "util/search.h"

/* The tracer maps the agent with far more than this, and no other code. */
#define OWN_SIZE (1 << 20)
#define MIN_REFRESH_PERIOD (100 * MILLISECOND)

extern const char own_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));

struct loaded own_module = { (uintptr_t)own_start, OWN_SIZE };
struct inject_modules module_tables[2] AGENT_TABLE;

/* This is one more than a generation that the tracer has failed to bring up to date in time. */
static _Atomic uint32_t outdated;
/*
 * This is set once the loader has run or a module has gone. A library that is being closed stays in
 * the table until it has been unmapped.
 */
static _Atomic bool modules_may_go;

static bool search(const struct inject_modules *table, uintptr_t address,
		   struct inject_module *found)
{
	size_t count = MIN(table->count, INJECT_MAX_MODULES);
	size_t index = SEARCH_FIRST(i, count, address < table->items[i].end);

	if (index == count)
		return false;
	*found = table->items[index];
	return found->start <= address && address < found->end;
}

static bool look_up(uintptr_t address, struct inject_module *found)
{
	for (;;) {
		uint32_t generation = atomic_load(&inject_agent.module_generation);
		bool is_known = search(&module_tables[generation % 2], address, found);

		atomic_thread_fence(memory_order_acquire); /* the tracer writes the number last */
		if (atomic_load(&inject_agent.module_generation) == generation)
			return is_known && outdated != generation + 1;
	}
}

static void modules_refresh(void)
{
	uint32_t generation = atomic_load(&inject_agent.module_generation);

	if (!connection_area())
		return;
	/* The table may now list unwind tables that are gone. */
	if (!connection_sync())
		outdated = generation + 1;
	if (atomic_exchange(&inject_agent.has_lost_modules, false) || outdated == generation + 1) {
		modules_may_go = true;
		unwind_forget();
	}
}

void modules_follow_loader(void)
{
	modules_may_go = true;
	modules_refresh();
}

/* Code that a JIT compiler has made is never found, so this does not ask often. */
static bool refresh_on_miss(void)
{
	static _Atomic uint64_t refreshed;
	uint64_t now = inject_agent.sees_loader ? 0 : timestamp_now();

	if (now < refreshed + MIN_REFRESH_PERIOD)
		return false;
	refreshed = now;
	modules_refresh();
	return true;
}

bool module_find(uintptr_t address, struct loaded *module)
{
	struct inject_module found;

	if (!look_up(address, &found) && !(refresh_on_miss() && look_up(address, &found)))
		return false;
	*module = (struct loaded){ found.start, found.end - found.start,
				   (const void *)found.unwind_index, (const void *)found.eh_frame,
				   found.eh_frame_size };
	/* A program may map and unmap code without the loader. */
	return is_mapped(found.unwind_index ?: found.eh_frame);
}

/* The tracer has opened every file that is in the table. */
void module_announce(struct loaded *module, uintptr_t address UNUSED)
{
	module->may_go_unnoticed = modules_may_go;
}

uint64_t module_flags(uintptr_t address)
{
	struct inject_module found;

	return look_up(address, &found) ? found.flags : 0;
}
