// SPDX-License-Identifier: GPL-2.0
/* Turns each sample into events, as its rule says. This is the hot path of kernel tracing. */
#include <stdlib.h>

#include "arch/arch.h"
#include "event_source_internal.h"
#include "proc/proc.h"
#include "util/base.h"

#define ZERO_SIZE_PTR 16
#define MAX_ERRNO 4095

/* NULL, an ERR_PTR() and a page frame of -1 all mean failure. */
static bool is_object(const struct rule *rule, uint64_t address)
{
	return address > (rule->meaning.space == SPACE_SLAB ? ZERO_SIZE_PTR : 0) &&
	       address < (uint64_t)-MAX_ERRNO;
}

/* Each CPU has an idle thread of its own, and all are number 0. */
static uint64_t calling_thread(const struct sample *sample)
{
	uint32_t tid = raw_thread(sample->raw);

	return tid ? tid : (uint64_t)(sample->cpu + 1) << 32;
}

/* Returns the stack pointer as it was on entry to the function. */
static uint64_t frame_of(const struct rule *rule, const struct sample *sample)
{
	return field_number(&rule->stack_pointer, sample->raw) -
	       (rule->has_returned ? arch_native()->pushed_by_call : 0);
}

/* Returns the stack without the probed function, as it would be at the return. */
static const struct stack *stack_of_caller(struct event_source *src, const struct rule *rule,
					   const struct sample *sample)
{
	const struct thread *thread = tasks_thread(src->tasks, sample->pid, sample->tid);
	uint64_t context_and_function = MIN(sample->depth, 2);
	struct sample callers = *sample;
	uint8_t flags = 0;

	callers.callchain += context_and_function;
	callers.depth -= context_and_function;
	if (!thread)
		return NULL;
	return callchains_intern(&src->callchains, rule, &callers, thread->process->mappings,
				 &flags);
}

static int take_entry(struct event_source *src, const struct rule *rule,
		      const struct sample *sample)
{
	struct pending_call entry = { rule, sample->time, frame_of(rule, sample) };

	for (size_t i = 0; i < EXPR_ARGUMENTS; i++)
		entry.arguments[i] = field_number(&rule->arguments[i], sample->raw);
	if (rule->meaning.stack && !(entry.stack = stack_of_caller(src, rule, sample)))
		return -ENOMEM;
	return pending_calls_push(&src->calls, calling_thread(sample), &entry);
}

static int take_bulk_free(struct event_source *src, const struct rule *rule,
			  const struct sample *sample, struct event *event)
{
	uint64_t count = field_number(&rule->arguments[1], sample->raw);
	uint64_t shown = MIN(count, BULK_ARRAYS * BULK_ARRAY_LENGTH);
	int err = 0;

	event->flags = count > shown ? EVENT_UNTRACEABLE : 0;
	for (uint64_t i = 0; i < shown && !err; i++) {
		struct raw_record array =
			field_array(&rule->bulk[i / BULK_ARRAY_LENGTH], sample->raw);

		event->address = raw_number(array, i % BULK_ARRAY_LENGTH * 8, 8, false);
		if (is_object(rule, event->address))
			err = sink_take(src->sink, event);
	}
	return err;
}

static const struct stack *stack_of(struct event_source *src, const struct rule *rule,
				    const struct sample *sample, const struct thread *thread,
				    struct event *event)
{
	struct mappings *mappings = thread->process->mappings;

	if (event->stack)
		return event->stack;
	if (rule->spec.source == SOURCE_UPROBE)
		return event_source_user_stack(src->unwinder, src->options.stacks, rule, sample,
					       mappings);
	return callchains_intern(&src->callchains, rule, sample, mappings, &event->flags);
}

static int take_free(struct event_source *src, const struct rule *rule, const struct sample *sample,
		     struct event *event)
{
	if (src->options.free_payloads) {
		const struct thread *thread = tasks_thread(src->tasks, sample->pid, sample->tid);

		if (!thread || (rule->meaning.stack &&
				!(event->stack = stack_of(src, rule, sample, thread, event))))
			return -ENOMEM;
		event_printer_keep(&src->printer, rule, sample, thread->comm, event);
	}
	if (src->guesses_caches && rule->slab.name.size &&
	    cache_names_confirm(src->callchains.cache_names, rule, sample, event->address,
				src->live, src->sink))
		return -ENOMEM;
	return sink_take(src->sink, event);
}

/* A process that has already ended, or is a kernel thread, goes by its thread's name. */
static int announce_process(struct event_source *src, const struct thread *thread,
			    const struct event *allocation)
{
	char *arguments = process_arguments((pid_t)allocation->pid);
	int err;

	thread->process->announced = true;
	err = sink_take(src->sink,
			&(struct event){ .time = allocation->time,
					 .kind = EVENT_PROCESS,
					 .space = allocation->space,
					 .pid = allocation->pid,
					 .process.arguments = arguments ?: thread->comm->name });
	free(arguments);
	return err;
}

/* An object that is handed out again has ended its earlier life just before. */
static int end_earlier_life(struct event_source *src, const struct event *allocation)
{
	return sink_take(src->sink, &(struct event){ .time = allocation->time - 1,
						     .kind = EVENT_FREE,
						     .cpu = allocation->cpu,
						     .space = allocation->space,
						     .address = allocation->address,
						     .pid = allocation->pid,
						     .tid = allocation->tid });
}

static int take_alloc(struct event_source *src, const struct rule *rule,
		      const struct sample *sample, struct event *event)
{
	struct thread *thread;

	/* Leave out our own allocations, but not those of an interrupt that caught us running. */
	if (sample->pid == src->own_pid && !raw_interrupt_flags(sample->raw))
		return 0;
	thread = tasks_thread(src->tasks, sample->pid, sample->tid);
	if (!thread)
		return -ENOMEM;
	if (sample->duplicate) {
		event->flags = EVENT_REPLACES_LAST;
	} else if (rule->meaning.space == SPACE_SLAB && event->size > src->largest_slab) {
		/*
		 * Newer kernels announce a large kmalloc twice, and get its call site right the
		 * second time.
		 */
		event->flags = thread->provisional == event->address ? EVENT_REPLACES_LAST : 0;
		thread->provisional = event->flags ? 0 : event->address;
	}
	event->kind = rule->meaning.role == ROLE_SAMPLE ? EVENT_SAMPLE : EVENT_ALLOC;
	event->comm = thread->comm;
	event->stack = stack_of(src, rule, sample, thread, event);
	if (!event->stack)
		return -ENOMEM;
	if (src->guesses_caches && rule->slab.event == SLAB_CACHE_ALLOC)
		cache_names_watch(src->callchains.cache_names, rule, sample, event);
	if (src->rules->caches &&
	    !cache_names_is_chosen(src->callchains.cache_names, rule, sample, event->stack))
		return 0;
	if (src->options.processes && !thread->process->announced &&
	    announce_process(src, thread, event))
		return -ENOMEM;
	if (!(src->source.origin.traits & ORIGIN_SIZES))
		event->size = 0;
	if (src->options.alloc_payloads)
		event_printer_keep(&src->printer, rule, sample, thread->comm, event);
	return sink_take(src->sink, event);
}

/*
 * Returns a key for the sample's task. It names the smallest unit that is either wholly in the
 * target or wholly outside it.
 */
static uint64_t taker_of(const struct event_source *src, const struct sample *sample)
{
	return (uint64_t)(src->target.cpus.count ? sample->cpu : 0) << 32 |
	       (src->target.tids.count ? sample->tid : sample->pid);
}

/*
 * Puts are watched everywhere, and gets only in the target. So a task outside it that takes a
 * reference and drops it again seems to drop one of the target's.
 */
static int take_reference(struct event_source *src, const struct rule *rule,
			  const struct sample *sample, struct event *event)
{
	uint64_t freed;
	int err;

	if (!rule->frees) {
		err = hashmap_put(&src->takers, taker_of(src, sample), src);
		return err ? err : take_alloc(src, rule, sample, event);
	}
	if (hashmap_get(&src->takers, taker_of(src, sample)))
		return take_free(src, rule, sample, event);
	freed = src->live->stats(src->live).counts.freed;
	err = take_free(src, rule, sample, event);
	src->foreign_puts += src->live->stats(src->live).counts.freed - freed;
	if (src->foreign_puts)
		log_set_missing(src->options.warnings, MISSING_GETS, true);
	return err;
}

static int take_sample(void *context, void *cookie, const struct sample *sample)
{
	struct event_source *src = context;
	const struct rule *rule = cookie;
	struct pending_call entry;
	struct expr_input input = { sample->raw, entry.arguments, sample->time,
				    sample->cpu, sample->pid,	  &src->lookups };
	struct event event = {
		.time = sample->time,
		.kind = EVENT_FREE,
		.cpu = sample->cpu,
		.space = space_id(rule->meaning.space, 0),
		.pid = sample->pid,
		.tid = sample->tid,
	};

	/* A second report of one hit is worth having only for its stack. */
	if (sample->duplicate && (!sample->depth || rule->entry || rule->frees))
		return 0;
	if (rule->meaning.role == ROLE_ENTRY)
		return take_entry(src, rule, sample);
	if (rule->meaning.role == ROLE_BULK_FREE)
		return take_bulk_free(src, rule, sample, &event);
	if (rule->entry) {
		if (!pending_calls_pop(&src->calls, calling_thread(sample), rule->entry,
				       frame_of(rule, sample), &entry))
			return 0;
		event.time = rule->frees ? entry.time : sample->time;
		event.stack = entry.stack;
	}
	if (rule->filter && !expr_evaluate(rule->filter, &input))
		return 0;
	if (rule->meaning.role == ROLE_SAMPLE)
		return take_alloc(src, rule, sample, &event);
	event.address = expr_evaluate(rule->pointer, &input);
	if (!is_object(rule, event.address))
		return 0;
	event.size = rule->size ? expr_evaluate(rule->size, &input) : 0;
	if (src->rules->has_uprobes) {
		const struct thread *thread = tasks_thread(src->tasks, sample->pid, sample->tid);

		if (!thread)
			return -ENOMEM;
		event.space = space_id(rule->meaning.space, thread->process->serial);
	}
	if (rule->meaning.recycled_cache && !sample->duplicate) {
		int err = end_earlier_life(src, &event);

		if (err)
			return err;
	}
	if (src->watches_foreign_puts)
		return take_reference(src, rule, sample, &event);
	return rule->frees ? take_free(src, rule, sample, &event) :
			     take_alloc(src, rule, sample, &event);
}

static int take_sample_of_feed(void *context, void *cookie UNUSED, const struct sample *fed)
{
	const struct event_source *src = context;
	struct sample sample = *fed;
	const struct rule *rule = src->options.feed->ops->convert(src->options.feed, &sample);

	return rule ? take_sample(context, (void *)rule, &sample) : 0;
}

static int take_task(void *context, const struct task_record *task)
{
	const struct event_source *src = context;
	uint32_t ended;
	int err = tasks_take(src->tasks, task, &ended);

	if (err || !src->rules->has_uprobes || !ended)
		return err;
	return event_source_user_end(task, ended, src->sink);
}

static int take_loss(void *context, const struct evlist_loss *loss)
{
	struct event_source *src = context;
	uint64_t calls = src->calls.threads.count; /* those under way are lost too */
	struct event gap = { .time = loss->since,
			     .kind = EVENT_GAP,
			     .cpu = loss->cpu,
			     .gap = { loss->until, loss->counts[LOSS_MINOR] + calls,
				      loss->counts[LOSS_MAJOR] + calls } };

	pending_calls_clear(&src->calls);
	return sink_take(src->sink, &gap);
}

struct evlist_handler translate_handler(struct event_source *src)
{
	return (struct evlist_handler){ src->options.feed ? take_sample_of_feed : take_sample,
					take_task, take_loss, src };
}

static const char *look_up_symbol(void *context, uint64_t address, uint64_t time)
{
	const struct event_source *src = context;
	struct kernel_symbol symbol;

	return kallsyms_find(src->callchains.kallsyms, address, time, &symbol) ? symbol.name : "";
}

static const char *look_up_comm(void *context, uint32_t tid)
{
	const struct event_source *src = context;

	return tasks_comm(src->tasks, tid);
}

struct expr_lookups translate_lookups(struct event_source *src)
{
	return (struct expr_lookups){ look_up_symbol, look_up_comm, src };
}
