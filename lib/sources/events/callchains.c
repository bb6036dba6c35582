/* From raw addresses to frames, as of the moment of the sample. */
#include "callchains.h"

#include <fnmatch.h>

#include "event.h"
#include "util/base.h"

#define DEEPEST 512

/* Beneath one of these lies whatever happened to be running, which had no part in the allocation.
 */
static const char *const interrupt_entries[] = {
	"asm_sysvec_*",
	"asm_common_interrupt",
	"asm_fred_entrypoint_*",
	"apic_timer_interrupt",
	"ret_from_intr",
	"el[01]*_irq",
	NULL,
};

struct builder {
	struct callchains *callchains;
	const struct sample *sample;
	struct frame *frames[DEEPEST];
	uint32_t depth;
	bool failed;
};

static void add_frame(struct builder *builder, struct frame *frame)
{
	builder->failed |= !frame;
	if (builder->depth < DEEPEST)
		builder->frames[builder->depth++] = frame;
}

static struct frame *kernel_frame(struct builder *builder, uint64_t address, bool returned_to)
{
	struct callchains *callchains = builder->callchains;

	/* It may lie in a module that has come since this drain began. */
	if (!kallsyms_is_core(callchains->kallsyms, address) &&
	    kernel_modules_update(callchains->modules))
		return NULL;
	return kallsyms_frame(callchains->kallsyms, address, builder->sample->time, returned_to);
}

static bool is_one_of(const struct builder *builder, const char *const *globs, uint64_t address)
{
	struct kernel_symbol symbol;

	if (!kallsyms_find(builder->callchains->kallsyms, address, builder->sample->time,
			   &symbol) ||
	    symbol.module)
		return false;
	while (*globs && fnmatch(*globs, symbol.name, 0))
		globs++;
	return *globs != NULL;
}

static void add_callchain(struct builder *builder, const struct rule *rule,
			  struct mappings *mappings)
{
	const char *const *allocators = rule->meaning.allocators;
	const struct sample *sample = builder->sample;
	bool returned_to = rule->spec.on_return, in_user = false;

	for (uint64_t i = 0; i < sample->depth; i++) {
		uint64_t address = sample->callchain[i];

		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			in_user = address == (uint64_t)PERF_CONTEXT_USER;
		} else if (!in_user) {
			if (builder->depth || !allocators ||
			    !is_one_of(builder, allocators, address - returned_to))
				add_frame(builder, kernel_frame(builder, address, returned_to));
			if (raw_interrupt_flags(sample->raw) &&
			    is_one_of(builder, interrupt_entries, address))
				break;
			returned_to = true;
		} else if (mappings && mappings_contain(mappings, address)) {
			add_frame(builder,
				  mappings_frame(mappings, builder->callchains->stacks, address));
		} else {
			/* Code without frame pointers has led the kernel astray. */
			break;
		}
	}
}

static const struct stack *build(struct callchains *callchains, const struct rule *rule,
				 const struct sample *sample, struct mappings *mappings,
				 uint64_t call_site)
{
	struct stack model = { .space = rule->meaning.space };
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

const struct stack *callchains_intern(struct callchains *callchains, const struct rule *rule,
				      const struct sample *sample, struct mappings *mappings,
				      uint8_t *flags)
{
	uint64_t call_site = field_number(&rule->call_site, sample->raw);
	uint64_t generation = kallsyms_generation(callchains->kallsyms, sample->time);
	uint64_t key = hash_mix(hash_mix((uintptr_t)rule, generation), call_site);
	const struct stack *stack;

	if (sample->depth)
		key = hash_bytes(sample->callchain, sample->depth * sizeof(*sample->callchain),
				 mappings ? hash_mix(key, mappings_generation(mappings)) : key);
	stack = stack_table_recall(callchains->stacks, key);
	if (stack)
		return stack;
	stack = build(callchains, rule, sample, mappings, call_site);
	if (callchains->blind_sites && rule->meaning.space == SPACE_SLAB && call_site &&
	    is_one_of(&(struct builder){ callchains, sample }, callchains->blind_sites,
		      call_site - 1))
		*flags |= EVENT_BLIND_SITE;
	return stack_table_remember(callchains->stacks, key, stack);
}
