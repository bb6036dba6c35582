/* What process_target.c and process_scan.c share. All of it belongs to the tracing thread. */
#pragma once

#include <bsd/sys/queue.h>

#include "freed_map.h"
#include "process_target.h"
#include "ptrace/freezer.h"
#include "scan/image/process_files.h"
#include "scan/mark.h"

/* One that has allocated. Its record outlasts it until the end of the drain. */
struct scanned_process {
	TAILQ_ENTRY(scanned_process) link;
	uint32_t space;
	pid_t pid;
	struct freed_map freed_map;
	/* The first bytes of the blocks that the latest pass found lost, and that pass's time. */
	struct range_list suspects;
	uint64_t suspects_time;
	uint64_t resumed; /* when that pass let it go */
	uint64_t announced; /* the size of copy that the user has been told of */
	bool had_last_scan;
	enum runtime_state runtime_state; /* as the last EVENT_RUNTIME_STATE had it */
	bool exited, replaced;
	bool unproven; /* the latest scan failed, or had to leave blocks out */
};

struct process_target {
	struct scan_target target;
	struct scanner *scanner;
	const struct engine_hooks *hooks;
	enum scan_demand demand;
	struct freezer *freezer; /* NULL if there is only the runtime to look at */
	struct file_cache files;
	bool launched;
	TAILQ_HEAD(process_list, scanned_process) processes;
	struct hashmap by_space;
	struct scanned_process *latest; /* of the latest allocation; or NULL */
	uint64_t allocations;
	uint64_t gap_end; /* until then, a freed block may have been reused unseen */
	bool announced; /* a later pause is announced only if it is a notable one */
	uint64_t unscanned; /* processes that have ended unproven */
	uint64_t warning_count;
	uint64_t last_warning; /* its hash */
};

/* process_target.c */
void scan_warn(struct process_target *scan, const struct scanned_process *process, const char *why);
/* Lets a process that waits at its exit go on. */
void scan_resume_exit(struct process_target *scan, uint32_t space, pid_t pid);

/* process_scan.c */
bool process_has_blocks(struct process_target *scan, const struct scanned_process *process);
void process_set_runtime_state(struct process_target *scan, struct scanned_process *process,
			       enum runtime_state state);
/* Only tells which blocks the runtime keeps. */
void process_scan_runtime(struct process_target *scan, struct scanned_process *process);
/* Both deliver their verdicts, or warn that there are none. */
void process_scan_running(struct process_target *scan, struct scanned_process *process);
/* Resumes its exit, too. `tid` is the thread that has called exit(), or 0. */
void process_scan_exiting(struct process_target *scan, struct scanned_process *process, pid_t tid);
