/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Rules say what each kernel event means: which are allocations and which are frees, and where
 * their addresses and sizes are. They are event specs resolved against the running kernel.
 */
#pragma once

#include "perf/target.h"
#include "probes/dynevent.h"
#include "probes/uprobe_resolve.h"
#include "space.h"
#include "spec/event_spec.h"
#include "spec/expr.h"

enum rule_role {
	ROLE_ALLOC,
	ROLE_FREE,
	ROLE_BULK_FREE, /* a kprobe on a function of (anything, count, array of pointers) */
	ROLE_ENTRY, /* notes the arguments of a call, for the rule on its return */
	ROLE_SAMPLE, /* delivered as it is, with no address and no size */
};

static inline bool rule_takes_stack(enum rule_role role)
{
	return role == ROLE_ALLOC || role == ROLE_SAMPLE;
}

/* A bulk free shows its pointers in this many arrays, since a probe's array holds at most 64. */
#define BULK_ARRAYS 2
#define BULK_ARRAY_LENGTH 64

/* What a monitor adds to a spec. */
struct rule_meaning {
	enum rule_role role;
	enum space_kind space;
	bool stack; /* take a stack; for a free, only if its spec asks for one too */
	const char *const *allocators; /* globs for the innermost frames to leave out; or NULL */
	/* If set, the event hands out objects of this slab cache, again and again with no free. */
	const char *recycled_cache;
};

enum slab_event {
	SLAB_NONE,
	SLAB_KMALLOC,
	SLAB_CACHE_ALLOC,
	SLAB_CACHE_FREE
};

/* What the slab allocator's tracepoints tell of the cache. A missing field has size 0. */
struct slab_fields {
	enum slab_event event;
	struct field name, bytes_req, bytes_alloc, gfp_flags, accounted;
};

struct rule {
	struct rule *next;
	struct rule_meaning meaning;
	struct event_spec spec;
	const char *name; /* its name as the user knows it */
	const char *event; /* its name in tracefs */
	struct probe_name probe; /* empty for a tracepoint */
	struct tep_event *format;
	struct id_list cpus;

	const char *kernel_filter;
	const struct expr *filter, *pointer, *size; /* any may be NULL, unless its role needs it */
	struct field call_site; /* its size is 0 if there is none */
	struct slab_fields slab;
	struct field arguments[EXPR_ARGUMENTS]; /* only for an entry probe */
	struct field bulk[BULK_ARRAYS];
	struct rule *entry; /* the rule on the entry, for a return probe that needs one */
	struct field stack_pointer; /* a uprobe's entry and return are paired by this */
	bool has_returned; /* the uprobe fires after the return, and not at the instruction */
	bool frees; /* it is a free, or the entry to one */
	bool is_unused; /* none of its events can concern a chosen cache, so it is not traced */
};

/* Returns what the rule's expressions need, as a set of EXPR_NEEDS flags. */
static inline unsigned int rule_needs(const struct rule *rule)
{
	return expr_needs(rule->filter) | expr_needs(rule->pointer) | expr_needs(rule->size);
}

/* Returns the value that __print_flags() gives a name in the event's format; or 0. */
uint64_t rule_flag_value(const struct rule *rule, const char *name);

struct cache_choice;
struct kallsyms;

/* Tells whether an allocation's frees have no rule. Its function and its cache may each be NULL. */
typedef bool blind_site_test(const struct rule *rule, const char *symbol, const char *cache,
			     const struct kallsyms *kallsyms);

struct rule_set {
	struct tracefs tracefs;
	struct dynevents dynevents;
	struct tep_handle *parser;
	struct arena *arena;
	struct rule *first, **last;
	struct uprobe_scope scope; /* set by the monitor, and valid only while it adds rules */
	blind_site_test *is_blind_site; /* or NULL */
	const struct cache_choice *caches; /* NULL if every slab cache is traced */
	bool has_uprobes;
};

int rule_set_open(struct rule_set *rules, struct error *error);
/* This is harmless on a zeroed set. The perf events of its rules must be closed first. */
void rule_set_close(struct rule_set *rules);

/*
 * Adds a rule for each event that the spec names. Fails with -ENOENT if this kernel has no such
 * event or function, or no such probes. The spec's strings must outlive the set.
 */
int rule_set_add(struct rule_set *rules, const struct event_spec *spec,
		 const struct rule_meaning *meaning, struct error *error);
/* Has each kretprobe's stack taken at the entry to its function. */
int rule_set_move_stacks_to_entries(struct rule_set *rules, struct error *error);
/* Tells whether every allocation has a size. */
bool rule_set_has_sizes(const struct rule_set *rules);
/* Takes back the rules added since rules->last was `mark`. */
void rule_set_rewind(struct rule_set *rules, struct rule **mark);
