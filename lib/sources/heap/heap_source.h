/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the three heap engines share: the target, the table of its processes, the plans of their
 * files, and the warnings about what is not traced. All of it belongs to the thread that drains.
 *
 * An engine's own struct starts with a struct heap_source, and its record of a process starts with
 * a struct traced_process.
 */
#pragma once

#include <bsd/sys/queue.h>

#include "engine_options.h"
#include "file_plans.h"
#include "process_tree.h"
#include "profile.h"
#include "util/held_log.h"

/* One program in one process: from a fork or an exec, to an exec or an exit. */
struct traced_process {
	TAILQ_ENTRY(traced_process) link;
	pid_t pid;
	uint32_t serial; /* for space_id() */
	/* heap_admit() sets the rest. The program's path is NULL until then. */
	const char *program;
	enum left_out_reason left_out;
	/* None of its events is delivered. A tool is not muted while the source is provisional. */
	bool is_muted;
};

/* This belongs to left_out.c. */
struct left_out_state {
	bool has_counted; /* a program has run that is not left out */
	bool has_other; /* such a program has run, or a skipped one that is no tool */
	struct id_list named; /* the processes of -p */
	bool *has_matched; /* for each pattern of --skip */
	struct hashmap listed; /* by the interned path of a program that is left out */
	struct left_out_program *waiting; /* those of them that no event has told of yet */
	size_t waiting_count, waiting_capacity;
	struct held_log held; /* the warnings about tools, while the source is provisional */
};

/* In place of a pid, the first never ends, and the second has ended already. */
#define CAUSE_UNKNOWN 0
#define CAUSE_GONE (-1)

/* This says whom a warning is about. */
struct blame {
	enum left_out_reason whose; /* A program that is left out gets no warning. */
	pid_t cause; /* The blind spot ends with this process. */
};

static inline struct blame blame_on(const struct traced_process *process)
{
	return (struct blame){ process->left_out, process->pid };
}

struct blind_spot {
	pid_t pid;
	enum missing_reason reason;
};

/* This belongs to blind_spots.c. */
struct blind_spots {
	uint32_t given, endless; /* sets of reasons */
	struct blind_spot *causes;
	size_t count, capacity;
};

struct heap_source {
	struct source source;
	struct engine_options options;
	struct target target;
	struct dsos *dsos;
	TAILQ_HEAD(, traced_process) processes; /* oldest first */
	struct plan_cache plans;
	struct hashmap warned; /* by the hash of the message */
	struct left_out_state left_out;
	struct blind_spots blind_spots;
};

struct engine_type {
	size_t size; /* the size of the engine's own struct */
	struct source_ops ops;
	/*
	 * Sets up the rest of that struct, which is zeroed. After a failure, ops.close is called.
	 */
	int (*prepare)(struct heap_source *heap, struct error *error);
};

/* heap_source.c */

int heap_source_open(struct source **result, const struct engine_type *type,
		     const struct engine_options *options, struct error *error);
/* Frees the engine's whole struct. The engine has removed its processes by then. */
void heap_source_free(struct heap_source *heap);

/* Warns of missing evidence. A program that runs a thousand times is mentioned once. */
void heap_warn(struct heap_source *heap, enum missing_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* These warn of what concerns one process alone. */
void heap_warn_about(struct heap_source *heap, struct blame blame, enum missing_reason reason,
		     const char *format, ...) __attribute__((format(printf, 4, 5)));
/* `flaw` goes on from the file's name, as in "PATH has ...". `advice` may be NULL. */
void heap_warn_of_flaw(struct heap_source *heap, struct blame blame, const char *path,
		       const char *flaw, const char *advice);
void heap_warn_of_unreadable(struct heap_source *heap, struct blame blame, const char *path);
/* Says which allocator a file has, the first time that it is called for the file. */
void heap_log_plan(const struct heap_source *heap, struct file_plan *plan, const struct log *notes);

/* blind_spots.c */

/* Notes one more cause of a reason that has been given. */
void blind_spot_add(struct heap_source *heap, enum missing_reason reason, pid_t cause);
void blind_spots_add(struct heap_source *heap, enum missing_reason reason,
		     const struct id_list *causes);
/* Notes that a process which lives on is no longer a cause. */
void blind_spot_end(struct heap_source *heap, enum missing_reason reason, pid_t cause);
/* Looks whether the causes have ended. */
void blind_spots_review(struct heap_source *heap);

static inline bool heap_has_blind_spot(const struct heap_source *heap)
{
	return heap->blind_spots.given != heap->source.missing_over;
}

/* left_out.c */

int left_out_open(struct heap_source *heap);
void left_out_release(struct left_out_state *state);
/* Decides whether a new process is left out. `parent` is what it was forked from, or NULL. */
int heap_admit(struct heap_source *heap, struct traced_process *process, const char *path,
	       const struct traced_process *parent);
/*
 * Takes note of a program that cannot be traced, and returns why that may go unsaid. Nothing
 * excuses a tool that could start other programs unseen. `pid` is 0 unless it runs the program.
 */
enum left_out_reason heap_note_untraced(struct heap_source *heap, pid_t pid, const char *path);
/* Tells whether it matters that a process outlives the target. A shell may yet start a program. */
bool heap_minds_survivor(const struct traced_process *process);
/*
 * Tells whether a running process that we do not trace would be left out, and lists it if so. It
 * takes a struct heap_source, and fits id_list_drop().
 */
bool heap_leaves_out(void *heap, pid_t pid);
/* Returns the log for warnings about a program that is left out for this reason; or NULL. */
const struct log *heap_warnings_of(const struct heap_source *heap, enum left_out_reason reason);
/* Delivers what follows from the calls above. It must precede the events of a new process. */
int heap_report_left_out(struct heap_source *heap, uint64_t time, const struct sink *sink);
/* Does so for the last time. If the tools count after all, their warnings are given now. */
int heap_conclude_left_out(struct heap_source *heap, uint64_t time, const struct sink *sink);

/* traced_processes.c */

/* Adds a zeroed record of `size` bytes, and returns it; or returns NULL if memory runs out. */
void *heap_add_process(struct heap_source *heap, size_t size, pid_t pid, uint32_t serial);
/* Returns the oldest record with this pid, or NULL. */
void *heap_find_process(const struct heap_source *heap, pid_t pid);
void heap_remove_process(struct heap_source *heap, struct traced_process *process);

/*
 * Declares `item` as a pointer to each record in turn. The loop may add records, but remove none.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): a name that is declared cannot have parentheses. */
#define PROCESS_FOREACH(type, item, heap) \
	for (type *item = heap_first_process(heap); item; item = heap_next_process(item))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *heap_first_process(const struct heap_source *heap)
{
	return TAILQ_FIRST(&heap->processes);
}

static inline void *heap_next_process(const void *process)
{
	return TAILQ_NEXT((const struct traced_process *)process, link);
}

/* This is the engine_hooks.program_of of every engine. */
const char *heap_program_of(struct source *source, uint32_t space);

/*
 * Delivers the event once for each space of the process, with its space and pid filled in, unless
 * the process is muted.
 */
int heap_deliver(const struct heap_source *heap, const struct traced_process *process,
		 struct event event, const struct sink *sink);
int heap_mark_uncertain(const struct heap_source *heap, const struct traced_process *process,
			enum uncertainty why, uint64_t time, const struct sink *sink);

/*
 * Deals with the target's descendants that exist already, except those for which the optional
 * `is_traced` holds. With `attach` each joins the target, unless that function returns -EPERM;
 * without it they are warned of, or listed as left out. Returns how many were given to `attach`, or
 * -errno.
 */
int heap_take_children(struct heap_source *heap, bool (*is_traced)(void *heap, int pid),
		       int (*attach)(struct heap_source *heap, pid_t pid));
/* The target has ended. Warns of the other processes, and makes their objects uncertain. */
int heap_account_for_survivors(struct heap_source *heap, uint64_t time, const struct sink *sink);
/* `who` names one survivor, or several. */
void heap_warn_of_survivors(struct heap_source *heap, enum left_out_reason whose, const char *who,
			    bool are_several);
