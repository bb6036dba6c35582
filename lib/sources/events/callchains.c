// SPDX-License-Identifier: GPL-2.0
/* Turns raw addresses into frames, as of the moment of the sample. */
#include "callchains.h"

#include <fnmatch.h>
#include <stdio.h>

#include "event.h"

#define MAX_DEPTH 512

/* Beneath one of these lies the interrupted code, which had no part in the allocation. */
static const char *const interrupt_entries[] = {
	"asm_sysvec_*",
	"asm_common_interrupt",
	"asm_fred_entrypoint_*",
	"apic_timer_interrupt",
	"ret_from_intr",
	"el[01]*_irq",
	NULL,
};

/* These allocate for their caller, and the event names them as its call site. */
static const char *const wrappers[] = { "kmemdup*", "kvmemdup*", "sock_kmalloc*", "sock_kmemdup*",
					NULL };

struct builder {
	struct callchains *callchains;
	const struct sample *sample;
	struct frame *frames[MAX_DEPTH];
	uint32_t depth;
	bool failed;
};

void callchains_release(struct callchains *callchains)
{
	cache_names_free(callchains->cache_names);
}

static void add_frame(struct builder *builder, struct frame *frame)
{
	builder->failed |= !frame;
	if (builder->depth < MAX_DEPTH)
		builder->frames[builder->depth++] = frame;
}

static struct frame *kernel_frame(struct builder *builder, uint64_t address, bool returned_to)
{
	struct callchains *callchains = builder->callchains;

	/* The address may lie in a module that has come since this drain began. */
	if (!kallsyms_is_core(callchains->kallsyms, address) &&
	    kernel_modules_update(callchains->modules))
		return NULL;
	return kallsyms_frame(callchains->kallsyms, address, builder->sample->time, returned_to);
}

static bool matches_any(const char *const *globs, const char *name)
{
	while (*globs && fnmatch(*globs, name, 0))
		globs++;
	return *globs != NULL;
}

bool callchains_is_interrupt_entry(const char *function)
{
	return matches_any(interrupt_entries, function);
}

static bool is_one_of(const struct builder *builder, const char *const *globs, uint64_t address)
{
	struct kernel_symbol symbol;

	if (!kallsyms_find(builder->callchains->kallsyms, address, builder->sample->time,
			   &symbol) ||
	    symbol.module)
		return false;
	return matches_any(globs, symbol.name);
}

static void add_user_frames(struct builder *builder, struct mappings *mappings,
			    const uint64_t *addresses, size_t count)
{
	struct callchains *callchains = builder->callchains;

	count = frame_pointers_trusted(mappings, addresses, count);
	for (size_t i = 0; i < count; i++)
		add_frame(builder, mappings_frame(mappings, callchains->stacks, addresses[i]));
}

static void add_callchain(struct builder *builder, const struct rule *rule,
			  struct mappings *mappings)
{
	const char *const *allocators = rule->meaning.allocators;
	const struct sample *sample = builder->sample;
	bool returned_to = rule->spec.on_return || builder->callchains->have_only_callers;

	for (uint64_t i = 0; i < sample->depth; i++) {
		uint64_t address = sample->callchain[i];

		if (address == (uint64_t)PERF_CONTEXT_USER) {
			if (mappings)
				add_user_frames(builder, mappings, sample->callchain + i + 1,
						sample->depth - i - 1);
			return;
		}
		if (address >= (uint64_t)PERF_CONTEXT_MAX)
			continue;
		if (builder->depth || !allocators ||
		    !is_one_of(builder, allocators, address - returned_to))
			add_frame(builder, kernel_frame(builder, address, returned_to));
		if (raw_interrupt_flags(sample->raw) &&
		    is_one_of(builder, interrupt_entries, address))
			return;
		returned_to = true;
	}
}

static const struct stack *build(struct callchains *callchains, const struct rule *rule,
				 const struct sample *sample, struct mappings *mappings,
				 uint64_t call_site, struct cache_name cache)
{
	struct stack model = { .space = rule->meaning.space,
			       .cache = cache.name,
			       .reclaimable = cache.reclaimable };
	struct builder builder = { callchains, sample };

	if (call_site) {
		model.site = kernel_frame(&builder, call_site, true);
		builder.failed = !model.site;
	}
	add_callchain(&builder, rule, mappings);
	if (!builder.depth) {
		const char *label = rule->spec.alias ? rule->spec.alias : rule->name;

		model.detail = callchains->adaptive && rule->meaning.stack ? STACK_ADAPTIVE :
									     STACK_SITE_ONLY;
		add_frame(&builder,
			  call_site ? model.site : stack_table_label(callchains->stacks, label));
	}
	model.frames = builder.frames;
	model.depth = builder.depth;
	return builder.failed ? NULL : stack_table_intern(callchains->stacks, &model);
}

/* Returns the call site; or, if that is in a wrapper and there is a stack, the wrapper's caller. */
static uint64_t owner_of(struct callchains *callchains, const struct sample *sample,
			 uint64_t call_site)
{
	for (uint64_t i = 0; i + 1 < sample->depth; i++) {
		if (sample->callchain[i] == call_site &&
		    is_one_of(&(struct builder){ callchains, sample }, wrappers, call_site - 1))
			call_site = sample->callchain[i + 1];
	}
	return call_site;
}

static bool is_blind(struct callchains *callchains, const struct rule *rule,
		     const struct sample *sample, uint64_t call_site)
{
	struct raw_record field = field_array(&rule->slab.name, sample->raw);
	struct kernel_symbol symbol = { 0 };
	char cache[MAX_CACHE_NAME];

	snprintf(cache, sizeof(cache), "%.*s", (int)field.size, field.bytes);
	kallsyms_find(callchains->kallsyms, owner_of(callchains, sample, call_site) - 1,
		      sample->time, &symbol);
	return callchains->is_blind_site(rule, symbol.name, *cache ? cache : NULL,
					 callchains->kallsyms);
}

const struct stack *callchains_intern(struct callchains *callchains, const struct rule *rule,
				      const struct sample *sample, struct mappings *mappings,
				      uint8_t *flags)
{
	uint64_t call_site = field_number(&rule->call_site, sample->raw);
	uint64_t generation = kallsyms_generation(callchains->kallsyms, sample->time);
	uint64_t key = hash_mix(hash_mix((uintptr_t)rule, generation), call_site);
	bool from_slab = rule->slab.event && !rule->frees;
	struct cache_name cache = { rule->meaning.recycled_cache };
	const struct stack *stack;

	if (from_slab && callchains->cache_names)
		key = hash_mix(key,
			       cache_names_key(callchains->cache_names, &rule->slab, sample->raw));
	if (sample->depth)
		key = hash_bytes(sample->callchain, sample->depth * sizeof(*sample->callchain),
				 mappings ? hash_mix(key, mappings_generation(mappings)) : key);
	stack = stack_table_recall(callchains->stacks, key);
	if (stack)
		return stack;
	if (from_slab && callchains->cache_names &&
	    cache_names_find(callchains->cache_names, rule, sample, &cache))
		return NULL;
	stack = build(callchains, rule, sample, mappings, call_site, cache);
	if (cache.own)
		*flags |= EVENT_OWN_CACHE;
	if (from_slab && callchains->is_blind_site && is_blind(callchains, rule, sample, call_site))
		*flags |= EVENT_BLIND_SITE;
	return stack_table_remember(callchains->stacks, key, stack);
}
