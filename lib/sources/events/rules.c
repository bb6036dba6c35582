// SPDX-License-Identifier: GPL-2.0
/* Resolves event specs: finds tracepoints, makes probes, and compiles the expressions. */
#include "rules.h"

#include <event-parse.h>
#include <stdlib.h>

#include "perf/evlist.h"
#include "util/arena.h"
#include "util/str.h"

#define KERNEL_ARGUMENTS "arg1=$arg1 arg2=$arg2 arg3=$arg3 arg4=$arg4 arg5=$arg5 arg6=$arg6"
#define BULK_ARGUMENTS "arg2=$arg2 bulk0=+0($arg3):x64[64] bulk1=+512($arg3):x64[64]"
#define RETURN_VALUE "retval=$retval"
/* kfree() fires for NULL and for ZERO_SIZE_PTR too, and often. */
#define REAL_POINTER "ptr > 16"
#define MAX_NEIGHBOURS 24

struct request {
	struct rule_set *rules;
	const struct event_spec *spec;
	const struct rule_meaning *meaning;
	struct error *error;
};

int rule_set_open(struct rule_set *rules, struct error *error)
{
	int err;

	*rules = (struct rule_set){ .last = &rules->first, .arena = arena_new() };
	err = tracefs_open(&rules->tracefs, error);
	if (err)
		return err;
	dynevent_init(&rules->dynevents, &rules->tracefs);
	rules->parser = tracefs_new_parser();
	return rules->arena && rules->parser ? 0 : -ENOMEM;
}

void rule_set_rewind(struct rule_set *rules, struct rule **mark)
{
	for (struct rule *rule = *mark; rule; rule = rule->next)
		id_list_release(&rule->cpus);
	*mark = NULL;
	rules->last = mark;
}

void rule_set_close(struct rule_set *rules)
{
	if (!rules->last)
		return;
	rule_set_rewind(rules, &rules->first);
	dynevent_remove(&rules->dynevents);
	tracefs_close(&rules->tracefs);
	if (rules->parser)
		tep_free(rules->parser);
	arena_free(rules->arena);
	*rules = (struct rule_set){ 0 };
}

static int new_rule(const struct request *request, const char *event, struct rule **result)
{
	struct rule_set *rules = request->rules;
	struct rule *rule = *result = arena_alloc(rules->arena, 1, sizeof(*rule));
	int err;

	if (!rule || !(rule->event = arena_string(rules->arena, event)))
		return -ENOMEM;
	*rules->last = rule;
	rules->last = &rule->next;
	rule->meaning = *request->meaning;
	if (rule_takes_stack(rule->meaning.role))
		rule->meaning.stack |= request->spec->stack;
	else
		rule->meaning.stack &= request->spec->stack;
	rule->spec = *request->spec;
	rule->name = rule->spec.source == SOURCE_TRACEPOINT ? rule->event : rule->spec.text;
	rule->frees = !rule_takes_stack(rule->meaning.role);
	err = tracefs_load_format(&rules->tracefs, rules->parser, event, &rule->format,
				  request->error);
	if (!err && rule->spec.cpus)
		err = target_add_cpus(&rule->cpus, rule->spec.cpus, "cpus=", request->error);
	return err;
}

static int compile(const struct request *request, const struct rule *rule, const char *role,
		   const char *text, const struct expr **expr)
{
	struct expr_scope scope = { rule->name, rule->format, rule->spec.on_return };

	return expr_compile(expr, text, role, &scope, request->rules->arena, request->error);
}

/* The kernel gets the filter if it will take it. */
static int place_filter(const struct request *request, struct rule *rule)
{
	const char *filter = rule->spec.filter;
	int taken = 0;
	char *both;

	if (filter)
		taken = evlist_try_filter(rule->name, (uint64_t)rule->format->id, filter,
					  request->error);
	if (taken < 0)
		return taken;
	rule->kernel_filter = taken ? filter : NULL;
	if (rule->frees && !strcmp(rule->event, "kmem:kfree")) {
		if (asprintf(&both, taken ? REAL_POINTER " && (%s)" : REAL_POINTER "%.0s",
			     taken ? filter : "") < 0)
			return -ENOMEM;
		rule->kernel_filter = arena_string(request->rules->arena, both);
		free(both);
		if (!rule->kernel_filter)
			return -ENOMEM;
	}
	return filter && !taken ? compile(request, rule, "the filter ", filter, &rule->filter) : 0;
}

static void find_slab_fields(struct rule *rule)
{
	struct slab_fields *slab = &rule->slab;

	if (rule->frees)
		slab->event =
			strcmp(rule->event, "kmem:kmem_cache_free") ? SLAB_NONE : SLAB_CACHE_FREE;
	else
		slab->event = str_starts_with(rule->event, "kmem:kmalloc") ? SLAB_KMALLOC :
									     SLAB_CACHE_ALLOC;
	field_find(&slab->name, rule->format, "name");
	field_find(&slab->bytes_req, rule->format, "bytes_req");
	field_find(&slab->bytes_alloc, rule->format, "bytes_alloc");
	field_find(&slab->gfp_flags, rule->format, "gfp_flags");
	field_find(&slab->accounted, rule->format, "accounted");
}

static int compile_rule(const struct request *request, struct rule *rule)
{
	const struct event_spec *spec = &rule->spec;
	const char *size = spec->size, *pointer = spec->pointer ? spec->pointer : "ptr";
	struct field field;
	int err = place_filter(request, rule);

	if (!err && rule->meaning.role != ROLE_BULK_FREE && rule->meaning.role != ROLE_SAMPLE) {
		err = compile(request, rule, "ptr=", pointer, &rule->pointer);
		if (err && !spec->pointer)
			error_append(request->error,
				     "\n  name the one that holds the address: %s//ptr=FIELD/",
				     spec->text);
	}
	if (!size && rule->meaning.role == ROLE_ALLOC &&
	    field_find(&field, rule->format, "bytes_alloc"))
		size = "bytes_alloc";
	if (!err && size)
		err = compile(request, rule, "size=", size, &rule->size);
	field_find(&rule->call_site, rule->format, "call_site");
	if (rule->meaning.space == SPACE_SLAB && str_starts_with(rule->event, "kmem:k") &&
	    rule->call_site.size)
		find_slab_fields(rule);
	return err;
}

static int add_tracepoint(void *context, const char *event)
{
	struct rule *rule;
	int err = new_rule(context, event, &rule);

	return err ? err : compile_rule(context, rule);
}

struct neighbours {
	struct str_guess guess;
	char best[128];
	struct error *error;
	size_t count;
};

static int guess_event(void *context, const char *event)
{
	struct neighbours *neighbours = context;
	struct str_guess *guess = &neighbours->guess;

	/* Without its system, an event's name is still a good clue. */
	str_guess_offer(guess, event);
	if (!guess->best && !strcmp(strchr(event, ':'), strchr(guess->word, ':')))
		*guess = (struct str_guess){ guess->word, event, SIZE_MAX };
	if (guess->best == event) {
		snprintf(neighbours->best, sizeof(neighbours->best), "%s", event);
		guess->best = neighbours->best;
	}
	return 0;
}

static int list_neighbour(void *context, const char *event)
{
	struct neighbours *neighbours = context;

	error_append(neighbours->error, "%s %s",
		     neighbours->count++ ? "" : "\n  that system has:", strchr(event, ':') + 1);
	return neighbours->count == MAX_NEIGHBOURS;
}

static int reject_tracepoint(const struct request *request)
{
	struct neighbours neighbours = { .guess.word = request->spec->text,
					 .error = request->error };
	const struct tracefs *tracefs = &request->rules->tracefs;
	char system[128];

	error_write(request->error, true, "this kernel has no event %s", request->spec->text);
	tracefs_visit_events(tracefs, "*", guess_event, &neighbours);
	snprintf(system, sizeof(system), "%s:*", request->spec->system);
	if (neighbours.guess.best)
		error_append(request->error, "\n  did you mean %s?", neighbours.guess.best);
	else
		tracefs_visit_events(tracefs, system, list_neighbour, &neighbours);
	error_append(request->error, "\n  \"perf-prof list\" shows them all");
	return -ENOENT;
}

static int add_tracepoints(struct request *request)
{
	struct rule **mark = request->rules->last;
	int err = tracefs_visit_events(&request->rules->tracefs, request->spec->text,
				       add_tracepoint, request);

	if (err && !request->error->text[0])
		return error_set(request->error, err, "cannot look for %s in tracefs: %s",
				 request->spec->text, strerror(-err));
	return err || *mark ? err : reject_tracepoint(request);
}

static int reject_kprobe(const struct request *request, int failure)
{
	const struct event_spec *spec = request->spec;
	int unavailable = dynevent_available(&request->rules->tracefs, PROBE_KERNEL);

	if (unavailable == -ENOENT)
		return error_set(
			request->error, -ENOENT,
			"cannot make %s: this kernel has no kprobes (CONFIG_KPROBE_EVENTS)\n"
			"  use a tracepoint: \"perf-prof list\" shows them",
			spec->text);
	if (unavailable || failure == -EPERM)
		return error_set(
			request->error, -ENOENT,
			"no right to make %s\n  that needs root, and a kernel not in lockdown",
			spec->text);
	error_write(request->error, true,
		    "cannot make %s: %s\n"
		    "  it may have been inlined or renamed: look for it in /proc/kallsyms",
		    spec->text,
		    failure == -ENOENT ? "the kernel has no such function" :
					 "the kernel will not probe that function");
	return -ENOENT;
}

static int new_probe_rule(const struct request *request, struct probe_name name,
			  struct rule **result)
{
	struct rule *rule;
	int err = new_rule(request, name.text, &rule);

	if (err)
		return err;
	rule->probe = name;
	field_find(&rule->stack_pointer, rule->format, "sp");
	for (int i = 0; i < EXPR_ARGUMENTS; i++) {
		snprintf(name.text, sizeof(name.text), "arg%d", i + 1);
		field_find(&rule->arguments[i], rule->format, name.text);
	}
	for (int i = 0; i < BULK_ARRAYS; i++) {
		snprintf(name.text, sizeof(name.text), "bulk%d", i);
		field_find(&rule->bulk[i], rule->format, name.text);
	}
	*result = rule;
	return 0;
}

static int new_kprobe_rule(const struct request *request, bool on_return, const char *fetch,
			   struct rule **result)
{
	struct probe_name name = { "" };
	int err = dynevent_add(&request->rules->dynevents, PROBE_KERNEL, on_return,
			       request->spec->name, fetch, &name);

	/*
	 * A kernel that knows a function's type refuses $retval of a void one, as if it were
	 * missing.
	 */
	if (err == -ENOENT && on_return)
		err = dynevent_add(&request->rules->dynevents, PROBE_KERNEL, true,
				   request->spec->name, "", &name);
	if (err)
		return err == -ENOMEM ? err : reject_kprobe(request, err);
	return new_probe_rule(request, name, result);
}

static void pair_with_entry(struct rule *rule, struct rule *entry)
{
	entry->meaning = (struct rule_meaning){ ROLE_ENTRY, rule->meaning.space };
	rule->entry = entry;
}

/* A free is dated by its entry, so it has one even if it reads no argument. */
static bool needs_entry(const struct rule *rule)
{
	return rule->spec.on_return && (rule->frees || rule_needs(rule) & EXPR_NEEDS_ARGUMENTS);
}

static int add_probe(const struct request *request)
{
	const char *fetch =
		request->meaning->role == ROLE_BULK_FREE ? BULK_ARGUMENTS : KERNEL_ARGUMENTS;
	bool on_return = request->spec->on_return;
	struct rule *rule, *entry;
	int err = new_kprobe_rule(request, on_return, on_return ? RETURN_VALUE : fetch, &rule);

	if (!err)
		err = compile_rule(request, rule);
	if (err || !needs_entry(rule))
		return err;
	err = new_kprobe_rule(request, false, fetch, &entry);
	if (!err)
		pair_with_entry(rule, entry);
	return err;
}

/* A return always has its entry, since other functions may leave by the same instruction. */
static int add_uprobe(const struct request *request)
{
	struct rule_set *rules = request->rules;
	bool on_return = request->spec->on_return;
	struct resolved_uprobe event;
	struct rule *rule, *entry;
	int err = uprobe_resolve(&event, &rules->dynevents, request->spec, &rules->scope,
				 request->error);

	if (!err)
		err = new_probe_rule(request, on_return ? event.exit : event.entry, &rule);
	if (err)
		return err;
	rules->has_uprobes = true;
	rule->has_returned = event.has_returned;
	err = compile_rule(request, rule);
	if (err || !on_return)
		return err;
	err = new_probe_rule(request, event.entry, &entry);
	if (!err)
		pair_with_entry(rule, entry);
	return err;
}

int rule_set_add(struct rule_set *rules, const struct event_spec *spec,
		 const struct rule_meaning *meaning, struct error *error)
{
	struct request request = { rules, spec, meaning, error };

	if (spec->source == SOURCE_UPROBE)
		return add_uprobe(&request);
	return spec->source == SOURCE_TRACEPOINT ? add_tracepoints(&request) : add_probe(&request);
}

static int move_stack_to_entry(struct rule_set *rules, struct rule *rule, struct error *error)
{
	struct request request = { rules, &rule->spec, &rule->meaning, error };
	struct rule *entry = rule->entry;
	int err = entry ? 0 : new_kprobe_rule(&request, false, KERNEL_ARGUMENTS, &entry);

	if (err)
		return err;
	pair_with_entry(rule, entry);
	entry->meaning.stack = true;
	entry->meaning.allocators = rule->meaning.allocators;
	rule->meaning.stack = false;
	return 0;
}

int rule_set_move_stacks_to_entries(struct rule_set *rules, struct error *error)
{
	int err = 0;

	for (struct rule *rule = rules->first; rule && !err; rule = rule->next) {
		if (rule->spec.source == SOURCE_KPROBE && rule->spec.on_return &&
		    rule->meaning.role != ROLE_ENTRY && rule->meaning.stack)
			err = move_stack_to_entry(rules, rule, error);
	}
	return err;
}

static uint64_t find_flag(const struct tep_print_arg *arg, const char *name)
{
	uint64_t value = 0;

	for (; arg && !value; arg = arg->next) {
		if (arg->type == TEP_PRINT_OP && !(value = find_flag(arg->op.left, name)))
			value = find_flag(arg->op.right, name);
		if (arg->type != TEP_PRINT_FLAGS)
			continue;
		for (const struct tep_print_flag_sym *flag = arg->flags.flags; flag;
		     flag = flag->next) {
			if (!strcmp(flag->str, name))
				value = strtoull(flag->value, NULL, 0);
		}
	}
	return value;
}

uint64_t rule_flag_value(const struct rule *rule, const char *name)
{
	return find_flag(rule->format->print_fmt.args, name);
}

bool rule_set_has_sizes(const struct rule_set *rules)
{
	const struct rule *rule = rules->first;

	while (rule && (rule->meaning.role != ROLE_ALLOC || rule->size))
		rule = rule->next;
	return !rule;
}
