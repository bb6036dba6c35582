/* What the files of the scan share. All of it belongs to the thread that drains. */
#pragma once

#include <bsd/sys/queue.h>

#include "freed_map.h"
#include "ptrace/freezer.h"
#include "scan/mark.h"
#include "scan/scanner.h"

/* One that has allocated. Its record outlasts it until the end of the drain. */
struct scanned_process {
	TAILQ_ENTRY(scanned_process) link;
	uint32_t space;
	pid_t pid;
	struct freed_map freed_map;

	struct block *suspects; /* what the latest look found lost, in order */
	size_t suspect_count;
	uint64_t resumed; /* when that look let it go */
	uint64_t announced; /* the size of copy that the user has been told of */
	bool scanned_at_exit; /* it has had its last scan */
	bool exited, replaced;
	bool unproven; /* the latest scan failed, or had to leave blocks out */
};

struct scan {
	struct source source;
	struct source *engine;
	struct scan_options options;
	struct freezer *freezer;

	TAILQ_HEAD(process_list, scanned_process) processes;
	struct hashmap by_space;
	struct scanned_process *latest; /* of the latest allocation; or NULL */
	uint64_t allocations;
	uint64_t gap_end; /* until then, a freed block may have been reused unseen */

	/* Those of the drain that is under way. */
	const struct sink *sink;
	struct error *error;
	int failure; /* of the engine or the sink, which ends the run */

	bool announced, ending;
	uint64_t unscanned; /* processes that have ended unproven */
	uint64_t warning_count;
	uint64_t last_warning; /* its hash */
};

/* scanner.c */
/* Drains the engine. Returns scan->failure. */
int scan_pump(struct scan *scan, enum drain how);
void scan_warn(struct scan *scan, const struct scanned_process *process, const char *why);
/* Lets a process that waits at its exit go on. */
void scan_resume_exit(struct scan *scan, uint32_t space, pid_t pid);

/* process_scan.c */
bool process_has_blocks(struct scan *scan, const struct scanned_process *process);
/* Both deliver their verdicts, or warn that there are none. */
void process_scan_running(struct scan *scan, struct scanned_process *process);
/* Dismisses it, too. `tid` is the thread that has called exit(), or 0. */
void process_scan_exiting(struct scan *scan, struct scanned_process *process, pid_t tid);
