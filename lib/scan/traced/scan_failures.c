// SPDX-License-Identifier: GPL-2.0
/* Tells the user why a process was not scanned. */
#include <string.h>
#include <sys/wait.h>

#include "proc/proc.h"
#include "traced_internal.h"

#define MAX_WARNINGS 10
#define MAX_REMARKS 2

const struct log *scan_failure_log(const struct heap_inspector *inspector)
{
	return inspector->scans.demand == SCAN_REQUIRED ? inspector->base.warnings :
							  inspector->base.notes;
}

/* A failure is of no interest if its process is left out in the end. */
static const struct log *present_log(const struct heap_inspector *inspector)
{
	return inspector->base.pump->source->is_provisional ? &inspector->scans.held.log :
							      scan_failure_log(inspector);
}

/* The user has not asked for this scan, so its cause takes one line and has no advice. */
static void remark(struct heap_inspector *inspector, const struct inspected_process *process,
		   const char *why)
{
	const struct log *notes = present_log(inspector);

	if (inspector->scans.warning_count < MAX_REMARKS)
		log_printf(notes, "%s was not fully scanned: %.*s",
			   process_label(process->pid, process->program).text,
			   (int)strcspn(why, "\n"), why);
	else if (inspector->scans.warning_count == MAX_REMARKS)
		log_printf(notes,
			   "more processes were not fully scanned; --scan gives the reasons");
	inspector->scans.warning_count++;
}

/* Each snapshot may fail alike, and so may each of a thousand commands in a script. */
void scan_warn(struct heap_inspector *inspector, const struct inspected_process *process,
	       const char *why)
{
	uint64_t hash = hash_bytes(why, strlen(why), process->space);

	if (process->is_left_out)
		return;
	if (inspector->scans.demand != SCAN_REQUIRED) {
		remark(inspector, process, why);
		return;
	}
	if (hash == inspector->scans.last_warning_hash ||
	    inspector->scans.warning_count > MAX_WARNINGS)
		return;
	inspector->scans.last_warning_hash = hash;
	if (inspector->scans.warning_count++ < MAX_WARNINGS)
		log_missing(present_log(inspector), MISSING_SCAN, "cannot scan %s: %s",
			    process_label(process->pid, process->program).text, why);
	else
		log_missing(present_log(inspector), MISSING_SCAN,
			    "more scans have failed, and go unmentioned");
}

/* Only the launched command is our child. It stays a zombie until the run loop collects it. */
const char *scan_explain_early_end(const struct heap_inspector *inspector, pid_t pid)
{
	siginfo_t end = { 0 };

	if (!inspector->launched && !inspector->hooks->find_exiting)
		return "it ended before its scan\n"
		       "  uprobes do not hold it at its exit: end the run first, or use --engine inject";
	waitid(P_PID, (id_t)pid, &end, WEXITED | WNOHANG | WNOWAIT);
	if (!inspector->launched)
		return "it ended before its scan, by a signal or without calling exit()\n"
		       "  end the run first, with --duration or a signal to perf-prof";
	if (end.si_code == CLD_KILLED || end.si_code == CLD_DUMPED)
		return "it ended before its scan, by a signal\n"
		       "  end the run first, with --duration; --engine uprobe --scan scans at a crash too";
	if (end.si_code == CLD_EXITED)
		return "it ended before its scan, without calling exit(), as Go programs do\n"
		       "  --engine uprobe --scan scans at every kind of exit";
	return "it ended before its scan, by a signal or without calling exit()\n"
	       "  Go programs and daemon() skip exit(); --engine uprobe --scan scans at every kind of exit";
}
