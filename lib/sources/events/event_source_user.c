/* Joins the tracer to the unwinder and to the anchors. */
#include "event_source_user.h"

#include <stdlib.h>

#include "code/sample_unwind.h"
#include "probes/uprobe_define.h"
#include "probes/uprobe_inherit.h"
#include "util/base.h"

struct tracer_user {
	struct stack_table *stacks;
	struct anchors *anchors;
	struct unwinder *unwinder;
};

struct tracer_user *tracer_user_new(struct stack_table *stacks, const struct notes *warnings)
{
	struct tracer_user *user = malloc(sizeof(*user));

	if (!user)
		return NULL;
	*user = (struct tracer_user){ stacks, anchors_new(warnings),
				      unwinder_new(processor_native()) };
	if (user->anchors && user->unwinder)
		return user;
	tracer_user_free(user);
	return NULL;
}

void tracer_user_free(struct tracer_user *user)
{
	if (!user)
		return;
	anchors_free(user->anchors);
	unwinder_free(user->unwinder);
	free(user);
}

int tracer_user_subscribe(struct tracer_user *user, const struct rule *rule,
			  struct subscription_options *options)
{
	options->everywhere = false;
	options->thread = true;
	if (rule->spec.source != SOURCE_UPROBE)
		return 0;
	options->kernel_stack = options->user_stack = false;
	options->max_stack = 0;
	if (rule->meaning.stack) {
		options->user_registers = unwind_register_mask(processor_native());
		options->user_stack_bytes = USER_STACK_COPY;
	}
	return anchors_add_tracepoint(user->anchors, options->tracepoint);
}

int tracer_user_start(struct tracer_user *user, const struct target *target, struct error *error)
{
	user_probes_hurry();
	return anchors_add_target(user->anchors, target, error);
}

int tracer_user_follow(struct tracer_user *user, const struct task_record *task, uint32_t ended,
		       const struct sink *sink)
{
	struct event end = {
		.time = task->time,
		.kind = task->change == TASK_EXEC ? EVENT_EXEC : EVENT_EXIT,
		.space = space_id(SPACE_CUSTOM, ended),
		.pid = task->pid,
		.tid = task->tid,
	};
	int err = anchors_follow(user->anchors, task, ended, sink);

	return err || !ended ? err : sink_take(sink, &end);
}

static void unwind_callers(struct tracer_user *user, const struct rule *rule,
			   const struct sample *sample, const struct mappings *mappings,
			   struct unwound *callers)
{
	struct unwind_state state =
		unwind_state_of(processor_native(), sample->registers, sample->user_stack.bytes,
				sample->user_stack.size);

	state.after_call = true;
	if (rule->has_returned || unwind_state_return(processor_native(), &state))
		unwinder_walk(user->unwinder, mappings, &state, callers);
	if (rule->spec.max_stack)
		callers->depth = MIN(callers->depth, rule->spec.max_stack - 1U);
}

const struct stack *tracer_user_stack(struct tracer_user *user, const struct rule *rule,
				      const struct sample *sample, struct mappings *mappings)
{
	struct frame *frames[1 + UNWIND_MAX_DEPTH];
	struct stack model = { .frames = frames, .space = rule->meaning.space };
	struct unwound callers;

	callers.depth = 0;
	if (sample->registers)
		unwind_callers(user, rule, sample, mappings, &callers);
	else
		model.detail = STACK_SITE_ONLY;
	frames[model.depth++] =
		stack_table_label(user->stacks, rule->spec.alias ?: rule->spec.name);
	for (uint32_t i = 0; i < callers.depth && frames[model.depth - 1]; i++)
		frames[model.depth++] =
			mappings_frame(mappings, user->stacks, callers.addresses[i]);
	return frames[model.depth - 1] ? stack_table_intern(user->stacks, &model) : NULL;
}
