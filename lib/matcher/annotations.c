// SPDX-License-Identifier: GPL-2.0
/* Keeps what events tell besides objects. A later event replaces what an earlier one told. */
#include "annotations.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "util/arena.h"
#include "util/array.h"
#include "util/base.h"

/* What one root holds of one stack, in all processes. The path is the last that was told. */
struct kept_holder {
	struct kept_holder *next; /* the next holder of the same stack */
	struct holder holder;
	struct holder_step steps[MAX_HOLDER_STEPS];
};

/* What the last scan of one process has added to a holder. */
struct holder_part {
	struct kept_holder *of;
	struct tally held;
};

/* Interns a text, so that equal texts are equal pointers. Returns NULL if memory runs out. */
static const char *keep_text(struct annotations *annotations, const char *text)
{
	return stack_table_string(annotations->stacks, text ? text : "", MAX_EVENT_TEXT);
}

static int keep_path(struct annotations *annotations, struct kept_holder *kept,
		     const struct holder *holder)
{
	kept->holder.step_count = MIN(holder->step_count, MAX_HOLDER_STEPS);
	for (size_t i = 0; i < kept->holder.step_count; i++) {
		const char *label = keep_text(annotations, holder->steps[i].label);

		if (!label)
			return -ENOMEM;
		kept->steps[i] = holder->steps[i];
		kept->steps[i].label = *label ? label : NULL;
	}
	return 0;
}

/* A stack's lost objects have other holders than its reachable ones. */
static uint32_t holder_key(const struct stack *stack, bool is_lost)
{
	return stack->id << 1 | is_lost;
}

/*
 * What roots of one name hold in several processes is added up, and the root that holds the most
 * speaks for a stack. A new scan of a process replaces that process's part.
 */
static int take_holder(struct annotations *annotations, const struct event *event)
{
	const struct holder *holder = event->held.by;
	const char *root = keep_text(annotations, holder->root);
	uint64_t stack = holder_key(event->held.stack, event->flags & EVENT_INDIRECT);
	struct holder_part *part = hashmap_obtain(&annotations->holder_parts,
						  stack << 32 | event->space, sizeof(*part));
	struct kept_holder *kept = hashmap_obtain(&annotations->roots,
						  hash_mix(stack, (uintptr_t)root), sizeof(*kept));

	if (!root || !part || !kept)
		return -ENOMEM;
	if (part->of)
		tally_subtract(&part->of->holder.held, part->held);
	*part = (struct holder_part){ kept, holder->held };
	if (!kept->holder.root) {
		kept->holder = (struct holder){ root, .steps = kept->steps };
		kept->next = hashmap_get(&annotations->holders, stack);
		if (hashmap_put(&annotations->holders, stack, kept))
			return -ENOMEM;
	}
	tally_add(&kept->holder.held, part->held);
	return keep_path(annotations, kept, holder);
}

static const struct kept_holder *largest_holder(const struct annotations *annotations,
						uint32_t stack)
{
	const struct kept_holder *largest = NULL;

	for (const struct kept_holder *kept = hashmap_get(&annotations->holders, stack); kept;
	     kept = kept->next) {
		if (!tally_empty(kept->holder.held) &&
		    (!largest || kept->holder.held.bytes > largest->holder.held.bytes))
			largest = kept;
	}
	return largest;
}

static int take_contents(struct annotations *annotations, const struct event *event)
{
	const char *text = keep_text(annotations, event->contents.text);

	if (!text)
		return -ENOMEM;
	if (!event->contents.stack || !*text)
		return 0;
	return hashmap_put(&annotations->contents, event->contents.stack->id, (void *)text);
}

static int take_cache(struct annotations *annotations, const struct event *event)
{
	const char *name = keep_text(annotations, event->cache.name);
	size_t i = 0;

	while (i < annotations->cache_count && annotations->caches[i].name != name)
		i++;
	if (!name || ARRAY_RESERVE(annotations->caches, annotations->cache_capacity, i + 1))
		return -ENOMEM;
	annotations->cache_count = MAX(annotations->cache_count, i + 1);
	annotations->caches[i] =
		(struct cache_change){ name, (event->flags & EVENT_RECLAIMABLE) != 0,
				       event->cache.before, event->cache.after };
	return 0;
}

static int take_process(struct annotations *annotations, const struct event *event)
{
	const char *arguments = keep_text(annotations, event->process.arguments);

	if (!arguments)
		return -ENOMEM;
	if (!annotations->program)
		annotations->program =
			stack_table_string(annotations->stacks, arguments, strcspn(arguments, " "));
	if (!annotations->program || id_map_add(&annotations->programs, arguments))
		return -ENOMEM;
	return hashmap_put(&annotations->arguments, process_key(event->space, event->pid),
			   (void *)arguments);
}

static int take_ending(struct annotations *annotations, const struct event *event)
{
	const char *name = keep_text(annotations, event->ending.name);
	enum ending_kind kind = event->ending.kind;

	if (!name || ARRAY_RESERVE(annotations->endings, annotations->ending_capacity,
				   annotations->ending_count + 1))
		return -ENOMEM;
	annotations->endings[annotations->ending_count++] =
		(struct ending){ kind < ENDING_KINDS ? kind : ENDING_UNKNOWN, event->ending.code,
				 event->pid, *name ? name : NULL };
	return 0;
}

static int take_left_out(struct annotations *annotations, struct left_out_program program)
{
	program.path = keep_text(annotations, program.path);
	if (!program.path)
		return -ENOMEM;
	if (program.reason >= LEFT_OUT_REASONS)
		program.reason = LEFT_OUT_NONE;
	return ARRAY_PUSH(annotations->left_out, annotations->left_out_count,
			  annotations->left_out_capacity, program);
}

static int take_warning(struct annotations *annotations, const char *borrowed)
{
	const char *text = keep_text(annotations, borrowed);

	if (!text)
		return -ENOMEM;
	return annotations->warnings.count < MAX_WARNINGS_KEPT ?
		       id_map_add(&annotations->warnings, text) :
		       0;
}

/* A reason from a later release still keeps a gate from passing, and cannot be withdrawn. */
static int take_missing(struct annotations *annotations, const struct event *event)
{
	if (event->missing.reason < MISSING_REASONS) {
		missing_update(&annotations->missing, event->missing.reason,
			       !event->missing.withdrawn);
		missing_update(&annotations->missing_over, event->missing.reason,
			       event->flags & EVENT_CAUSE_ENDED);
	} else {
		annotations->missing |= missing_bit(MISSING_UNKNOWN);
	}
	return event->missing.text ? take_warning(annotations, event->missing.text) : 0;
}

int annotations_take(struct annotations *annotations, const struct event *event)
{
	switch (event->kind) {
	case EVENT_HOLDER:
		return take_holder(annotations, event);
	case EVENT_CONTENTS:
		return take_contents(annotations, event);
	case EVENT_CACHE:
		return take_cache(annotations, event);
	case EVENT_PROCESS:
		return take_process(annotations, event);
	case EVENT_MEMORY:
		if (event->memory.part < MEMORY_PARTS)
			annotations->memory[event->memory.part] = event->memory.value;
		return 0;
	case EVENT_LEFT_OUT:
		return take_left_out(annotations, event->left_out);
	case EVENT_ENDING:
		return take_ending(annotations, event);
	case EVENT_WARNING:
		return take_warning(annotations, event->warning.text);
	case EVENT_MISSING:
		return take_missing(annotations, event);
	default:
		return 0;
	}
}

int annotations_apply(const struct annotations *annotations, const struct profile_request *request,
		      struct profile *profile)
{
	for (size_t i = 0; i < annotations->warnings.count; i++)
		profile->warnings[profile->warning_count++] = annotations->warnings.items[i];
	profile->missing |= annotations->missing;
	profile->missing_over = annotations->missing_over;
	if (annotations->left_out_count) {
		profile->left_out =
			arena_copy(profile->arena, annotations->left_out,
				   annotations->left_out_count * sizeof(*profile->left_out));
		if (!profile->left_out)
			return -ENOMEM;
		profile->left_out_count = annotations->left_out_count;
	}
	/* A scan describes the present, and so does all that follows here. */
	if (profile->moment != MOMENT_END) {
		missing_update(&profile->missing, MISSING_DEFAULT_SCAN, false);
		return 0;
	}
	profile->program = annotations->program;
	memcpy(profile->memory, annotations->memory, sizeof(profile->memory));
	if (request->processes && annotations->programs.count) {
		profile->programs =
			arena_copy(profile->arena, annotations->programs.items,
				   annotations->programs.count * sizeof(*profile->programs));
		if (!profile->programs)
			return -ENOMEM;
		profile->program_count = annotations->programs.count;
	}
	if (annotations->ending_count) {
		profile->endings =
			arena_copy(profile->arena, annotations->endings,
				   annotations->ending_count * sizeof(*annotations->endings));
		if (!profile->endings)
			return -ENOMEM;
		profile->ending_count = annotations->ending_count;
	}
	if (annotations->cache_count) {
		profile->caches =
			arena_copy(profile->arena, annotations->caches,
				   annotations->cache_count * sizeof(*annotations->caches));
		if (!profile->caches)
			return -ENOMEM;
		profile->cache_count = annotations->cache_count;
	}
	for (size_t i = 0; annotations->contents.count && i < profile->row_count; i++) {
		struct row *row = &profile->rows[i];

		if (row->verdicts & VERDICT_UNREACHABLE)
			row->contents = hashmap_get(&annotations->contents, row->stack->id);
	}
	for (size_t i = 0; annotations->holders.count && i < profile->row_count; i++) {
		struct row *row = &profile->rows[i];
		const struct kept_holder *kept = largest_holder(
			annotations, holder_key(row->stack, row->verdicts & VERDICT_UNREACHABLE));

		if (kept && !row->uncertainty && !tally_empty(row->live) &&
		    profile_set_holder(profile, row, &kept->holder))
			return -ENOMEM;
		if (row->verdicts & VERDICT_UNREACHABLE)
			row->holder.root = NULL;
	}
	return 0;
}

void annotations_restart(struct annotations *annotations)
{
	hashmap_clear(&annotations->holders, NULL);
	hashmap_clear(&annotations->roots, free);
	hashmap_clear(&annotations->holder_parts, free);
	hashmap_clear(&annotations->contents, NULL);
	hashmap_clear(&annotations->arguments, NULL);
	id_map_release(&annotations->programs);
	annotations->programs = (struct id_map){ 0 };
	memset(annotations->memory, 0, sizeof(annotations->memory));
	annotations->program = NULL;
}

void annotations_release(struct annotations *annotations)
{
	annotations_restart(annotations);
	free(annotations->left_out);
	id_map_release(&annotations->warnings);
	free(annotations->endings);
	free(annotations->caches);
}
