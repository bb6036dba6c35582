/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of the heap's inspector share. All of it belongs to the tracing thread. */
#pragma once

#include <bsd/sys/queue.h>

#include "heap_inspector.h"
#include "ptrace/freezer.h"
#include "scan/image/process_files.h"
#include "scan/process/freed_map.h"
#include "util/held_log.h"

/* A process that has allocated. Its record outlasts it until the end of the drain. */
struct inspected_process {
	TAILQ_ENTRY(inspected_process) link;
	uint32_t space;
	pid_t pid;
	const char *program; /* or NULL */
	bool exited, replaced;
	bool is_left_out; /* An EVENT_RESTART has taken it back. */
	bool had_last_inspection;
	/* The last EVENT_RUNTIME_STATE has given this. */
	enum runtime_state runtime_state;

	/* The rest is for scans. */
	struct freed_map freed_map;
	/* The first bytes of the blocks that the latest pass found lost, and that pass's time. */
	struct range_list suspects;
	uint64_t suspects_time;
	uint64_t resumed; /* That pass let the process go at this time. */
	uint64_t announced; /* The user has been told of a copy of this size. */
	bool unproven; /* The latest scan has failed, or had to leave blocks out. */
};

/* What the scans of all processes share. */
struct heap_scans {
	enum scan_demand demand;
	/* This is 0 if there is no limit. */
	uint64_t max_pause;
	struct freezer *freezer;
	/* This pass has its process stopped just now; or this is NULL. */
	struct scan_pass *stopped;
	uint64_t allocations;
	/* Until this time, a freed block may have been reused unseen. */
	uint64_t gap_end;
	/* Once a pause has been announced, only notable ones are. */
	bool announced;
	/* This many processes have ended unproven. */
	uint64_t unscanned;
	uint64_t warning_count, last_warning_hash;
	/* The failures wait here while the source is provisional. */
	struct held_log held;
};

struct heap_inspector {
	struct inspector base;
	const struct engine_hooks *hooks;
	struct file_cache files;
	bool launched;
	TAILQ_HEAD(process_list, inspected_process) processes;
	struct hashmap by_space;
	/* The process of the latest allocation; or NULL. */
	struct inspected_process *latest;
	struct heap_scans scans;
};

/* heap_inspector.c */
bool inspected_has_blocks(const struct heap_inspector *inspector,
			  const struct inspected_process *process);
struct event inspected_event(const struct inspected_process *process, enum event_kind kind,
			     uint64_t time);
/* Lets a process that waits at its exit go on. */
void inspected_resume_exit(struct heap_inspector *inspector, uint32_t space, pid_t pid);

/* runtime_blocks.c: tells which blocks a language's runtime keeps. No process is stopped. */

struct runtime_blocks {
	struct heap_inspector *inspector;
	struct inspected_process *process;
	struct range_list found;
	bool was_searched;
	enum runtime_state state;
};

/* The files must have been through runtime_scan_prepare(). */
int runtime_blocks_find(struct runtime_blocks *runtime, const struct process_files *files,
			pid_t tid);
void runtime_blocks_deliver(const struct runtime_blocks *runtime, uint64_t time);
/* Delivers how well the runtime is known now, and releases the blocks. */
void runtime_blocks_finish(struct runtime_blocks *runtime);
/* Does all of that, for a process that is not being scanned. */
void runtime_blocks_inspect(struct heap_inspector *inspector, struct inspected_process *process);
void runtime_state_set(struct heap_inspector *inspector, struct inspected_process *process,
		       enum runtime_state state);

/* process_scan.c: both functions deliver their verdicts, or warn that there are none. */

void process_scan_running(struct heap_inspector *inspector, struct inspected_process *process);
/* This resumes the exit, too. `tid` is the thread that has called exit(), or 0. */
void process_scan_exiting(struct heap_inspector *inspector, struct inspected_process *process,
			  pid_t tid);

/* scan_failures.c */
/* Returns the log in which failures end up. */
const struct log *scan_failure_log(const struct heap_inspector *inspector);
void scan_warn(struct heap_inspector *inspector, const struct inspected_process *process,
	       const char *why);
/* Says why a process has ended before its scan, and the way out. */
const char *scan_explain_early_end(const struct heap_inspector *inspector, pid_t pid);
