/* Tells the user why a process was not scanned. */
#include <string.h>
#include <sys/wait.h>

#include "traced_internal.h"

#define MAX_WARNINGS 10
#define MAX_REMARKS 2

/* The user has not asked for this scan, so its cause takes one line and has no advice. */
static void remark(struct heap_inspector *inspector, const struct inspected_process *process,
		   const char *why)
{
	const struct log *notes = inspector->base.notes;

	if (inspector->scans.warning_count < MAX_REMARKS)
		log_printf(notes, "process %d was not fully scanned: %.*s", process->pid,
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

	if (inspector->scans.demand != SCAN_REQUIRED) {
		remark(inspector, process, why);
		return;
	}
	if (hash == inspector->scans.last_warning_hash ||
	    inspector->scans.warning_count > MAX_WARNINGS)
		return;
	inspector->scans.last_warning_hash = hash;
	if (inspector->scans.warning_count++ < MAX_WARNINGS)
		log_missing(inspector->base.warnings, MISSING_SCAN, "cannot scan process %d: %s",
			    process->pid, why);
	else
		log_missing(inspector->base.warnings, MISSING_SCAN,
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
