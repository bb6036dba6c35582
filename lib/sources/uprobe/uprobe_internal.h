/* What the files of the uprobe engine share. All of it belongs to the thread that drains. */
#pragma once

#include "code/sample_unwind.h"
#include "overhead.h"
#include "perf/evlist.h"
#include "perf/tasks.h"
#include "probe_plan.h"
#include "probes/uprobe_define.h"
#include "uprobe_source.h"
#include "util/hashmap.h"

/* Files that are found together share one event of each kind, which is its samples' cookie. */
enum probe_event_kind {
	PROBE_EVENT_RELEASES,
	PROBE_EVENT_ENTRIES,
	PROBE_EVENT_RETURNS,
	PROBE_EVENT_EXITS,
	PROBE_EVENT_KINDS
};

struct probe_event {
	struct probe_event *next;
	enum probe_event_kind kind;
	struct probe_name event;
	uint32_t fields; /* where struct entry_fields lies in a record */
};

/* What a probe on a function's entry fetches. One on a free stops after two arguments. */
struct entry_fields {
	uint64_t site; /* an index */
	uint64_t arguments[HEAP_ARGUMENTS];
	uint64_t stack_pointer, return_address;
};

struct uprobe {
	struct source source;
	struct uprobe_options options;
	const struct arch *arch;
	struct target target;
	struct tracefs tracefs;
	struct dynevents dynevents;
	struct evlist *evlist;
	struct dsos *dsos;
	struct tasks *tasks;
	const struct sink *sink; /* during a drain */

	struct probe_plan_options plan_options;
	struct probe_plan **plans;
	size_t plan_count, plan_capacity;
	size_t plans_probed; /* those before this index */
	struct hashmap plan_by_module;
	struct hashmap warned; /* the plans that a warning has named */
	const struct probe_site **sites;
	size_t site_count, site_capacity;
	struct probe_event *probe_events;

	struct hashmap callers; /* by tid */
	struct unwinder *unwinder;
	struct unwound unwound;
	struct overhead overhead;
	uint64_t stacks_taken, stacks_cut;
	uint64_t unread; /* allocations that have been missed, and not yet made a gap */

	struct hashmap processes; /* by pid, which is also the item */
	struct hashmap execed; /* the same, for those whose program is yet to be mapped */
};

/* target_files.c */
/* Plans probes for what the target has mapped or will start with. Fails if none can allocate. */
int files_find(struct uprobe *uprobe, struct error *error);
/* Plans probes for what a process has mapped since, and warns of what has been missed. */
int files_notice(struct uprobe *uprobe, const struct mappings *mappings, pid_t pid,
		 uint64_t address, bool is_program);
int files_notice_all(struct uprobe *uprobe, const struct process *process);
/* The plan for the code at an address, with the bias of its file; or NULL. */
const struct probe_plan *files_at(const struct uprobe *uprobe, const struct mappings *mappings,
				  uint64_t address, uint64_t *bias);
void files_release(struct uprobe *uprobe);

/* probe_events.c */
/* Probes the files that have been planned since the last call. */
int probe_events_open(struct uprobe *uprobe, struct error *error);
void probe_events_release(struct uprobe *uprobe);

/* call_pairing.c */
int calls_take(void *context, void *cookie, const struct sample *sample);
/* Forgets the calls under way. Returns whether one of them may have freed something. */
bool calls_forget_all(struct uprobe *uprobe);
bool calls_is_resizing(const struct uprobe *uprobe, uint32_t tid, uint64_t *old);

/* call_stacks.c */
/* The stack of uprobe->unwound from the frame `first` outwards. NULL if memory runs out. */
const struct stack *stacks_find(struct uprobe *uprobe, struct mappings *mappings,
				const struct heap_function *function, uint32_t first);
