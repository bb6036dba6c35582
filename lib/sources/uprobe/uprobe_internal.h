/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the uprobe engine share. All of it belongs to the thread that drains. */
#pragma once

#include "code/sample_unwind.h"
#include "overhead.h"
#include "perf/evlist.h"
#include "perf/tasks.h"
#include "probe_plan.h"
#include "probes/uprobe_define.h"
#include "sources/heap/heap_source.h"
#include "uprobe_source.h"
#include "util/base.h"
#include "util/hashmap.h"

/* Files that are found together share one event of each kind, which is its samples' cookie. */
enum probe_event_kind {
	PROBE_EVENT_RELEASES,
	PROBE_EVENT_ENTRIES,
	PROBE_EVENT_RETURNS,
	PROBE_EVENT_STRINGS, /* return probes that also fetch the string that is returned */
	PROBE_EVENT_EXITS,
	PROBE_EVENT_KINDS
};

struct probe_event {
	struct probe_event *next;
	enum probe_event_kind kind;
	struct probe_name event;
	uint32_t fields; /* where struct entry_fields, or the string's place, lies in a record */
};

/* A probe on a function's entry fetches these. A probe on a free stops after two arguments. */
struct entry_fields {
	uint64_t site; /* an index into uprobe.sites */
	uint64_t chunk_header; /* glibc's header of the block that is freed or resized; or 0 */
	uint64_t arguments[HEAP_ARGUMENTS];
	uint64_t stack_pointer, return_address;
};

/* A process that is being traced, and has not exited. */
struct probed_process {
	struct traced_process traced;
	bool awaits_program; /* it has called exec, and its program is yet to be mapped */
	bool is_described, is_bypassed;
};

struct uprobe {
	struct heap_source heap;
	const struct arch *arch;
	struct tracefs tracefs;
	struct dynevents dynevents;
	struct evlist *evlist;
	struct tasks *tasks;
	const struct sink *sink; /* during a drain */

	struct probe_plan_options plan_options;
	size_t plans_probed; /* the plans before this index have their probes */
	bool has_unread_program; /* the user has been warned of one */
	const struct probe_site **sites;
	size_t site_count, site_capacity;
	struct probe_event *probe_events;

	struct hashmap callers; /* by tid */
	struct unwinder *unwinder;
	struct unwound unwound;
	struct overhead overhead;
	uint64_t stacks_taken, stacks_cut;
	uint64_t unread; /* allocations that have been missed, and not yet made a gap */
	bool hides_frees; /* some allocator frees blocks in a way that we cannot see */
	bool has_advised; /* the user has been told of a cheaper engine */

	bool has_new_processes;
	/* The serial of the process that processes_is_muted() last found to count; or 0. */
	uint32_t last_counted;
};

static inline struct uprobe *uprobe_of(struct source *source)
{
	return container_of(source, struct uprobe, heap.source);
}

/* probed_processes.c */
/* Follows the target, once its events are on. */
int processes_start(struct uprobe *uprobe, bool launching);
int processes_take_task(void *context, const struct task_record *task);
/* Gives the arguments of the programs that have started since the last call. */
int processes_describe(struct uprobe *uprobe, uint64_t time);
/* At the end of the run, marks as uncertain the objects that cannot be judged. */
int processes_conclude(struct uprobe *uprobe, uint64_t time);
/* Tells whether the calls of this process are to be passed over. */
bool processes_is_muted(struct uprobe *uprobe, const struct process *known);
/* Notes that the process has freed blocks in a way that we cannot follow. */
int processes_take_bypass(struct uprobe *uprobe, const struct process *known,
			  const struct heap_function *function, uint64_t time);
uint64_t processes_resident_bytes(const struct uprobe *uprobe);

/* target_files.c */
/* Plans probes for what the target has mapped or will start with. Fails if none can allocate. */
int files_find(struct uprobe *uprobe, struct error *error);
/* Does the same for a descendant. If that cannot be probed, this warns and returns -EPERM. */
int files_add_child(struct heap_source *heap, pid_t pid);
/* Plans probes for what a process has mapped since, and warns of what has been missed. */
int files_notice(struct uprobe *uprobe, const struct mappings *mappings, pid_t pid,
		 uint64_t address, bool is_program);
int files_notice_all(struct uprobe *uprobe, const struct process *process);
/* Returns the plan for the code at an address, with the bias of its file; or NULL. */
struct probe_plan *files_at(const struct uprobe *uprobe, const struct mappings *mappings,
			    uint64_t address, uint64_t *bias);
/* Code at `caller` has mapped anonymous memory, which may show that an allocator is in use. */
void files_notice_mmap(struct uprobe *uprobe, const struct mappings *mappings, uint64_t caller,
		       uint64_t size);

/* probe_events.c */
/* Probes the files that have been planned since the last call. */
int probe_events_open(struct uprobe *uprobe, struct error *error);
void probe_events_release(struct uprobe *uprobe);

/* call_pairing.c */
int calls_take(void *context, void *cookie, const struct sample *sample);
/* Forgets the calls under way. Returns whether one of them may have freed something. */
bool calls_forget_all(struct uprobe *uprobe);
bool calls_is_resizing(struct source *source, uint32_t space, pid_t tid, uint64_t *old);

/* call_stacks.c */
/*
 * Returns the stack of uprobe->unwound from the frame `first` outwards. Returns NULL if memory runs
 * out.
 */
const struct stack *stacks_find(struct uprobe *uprobe, struct mappings *mappings,
				const struct heap_function *function, uint32_t first);
