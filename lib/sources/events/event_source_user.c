// SPDX-License-Identifier: GPL-2.0
/* Stacks and address spaces for events that come from uprobes. */
#include "event_source_user.h"

#include "probes/uprobe_define.h"
#include "util/base.h"

void event_source_user_adapt(const struct rule *rule, struct evlist_event_options *options)
{
	options->everywhere = false;
	options->thread = true;
	if (rule->spec.source != SOURCE_UPROBE)
		return;
	options->kernel_stack = options->user_stack = false;
	options->max_stack = 0;
	if (rule->meaning.stack) {
		options->user_registers = unwind_register_mask(arch_native());
		options->user_stack_bytes = USER_STACK_COPY;
	}
}

int event_source_user_end(const struct task_record *task, uint32_t ended, const struct sink *sink)
{
	struct event end = {
		.time = task->time,
		.kind = task->change == TASK_EXEC ? EVENT_EXEC : EVENT_EXIT,
		.space = space_id(SPACE_CUSTOM, ended),
		.pid = task->pid,
		.tid = task->tid,
	};

	return sink_take(sink, &end);
}

static void unwind_callers(struct unwinder *unwinder, const struct rule *rule,
			   const struct sample *sample, const struct mappings *mappings,
			   struct unwound *callers)
{
	struct unwind_state state =
		unwind_state_of(arch_native(), sample->registers, sample->user_stack.bytes,
				sample->user_stack.size);

	state.after_call = true;
	if (rule->has_returned || unwind_state_return(arch_native(), &state))
		unwinder_walk(unwinder, mappings, &state, callers);
	if (rule->spec.max_stack)
		callers->depth = MIN(callers->depth, rule->spec.max_stack - 1U);
}

const struct stack *event_source_user_stack(struct unwinder *unwinder, struct stack_table *stacks,
					    const struct rule *rule, const struct sample *sample,
					    struct mappings *mappings)
{
	struct frame *frames[1 + UNWIND_MAX_DEPTH];
	struct stack model = { .frames = frames, .space = rule->meaning.space };
	struct unwound callers;

	callers.depth = 0;
	if (sample->registers)
		unwind_callers(unwinder, rule, sample, mappings, &callers);
	else
		model.detail = STACK_SITE_ONLY;
	frames[model.depth++] = stack_table_label(stacks, rule->spec.alias ?: rule->spec.name);
	for (uint32_t i = 0; i < callers.depth && frames[model.depth - 1]; i++)
		frames[model.depth++] = mappings_frame(mappings, stacks, callers.addresses[i]);
	return frames[model.depth - 1] ? stack_table_intern(stacks, &model) : NULL;
}
