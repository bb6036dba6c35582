/*
 * Stops processes with ptrace, and lets them go on as if nothing had happened. However we end, the
 * kernel resumes them, and no signal is lost. A process that was stopped before stays stopped.
 *
 * All calls must come from one thread, since ptrace belongs to it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct freezer;

/* `child` is the launched command, whose exit status is left for the run loop; or 0. */
struct freezer *freezer_new(pid_t child);
/* Detaches from every thread. */
void freezer_free(struct freezer *freezer);

/*
 * Stops every thread. Fails with -ESRCH if the process is gone, -ETIMEDOUT if a thread will not
 * stop, or what ptrace says. Call freezer_thaw() whatever the result.
 */
int freezer_freeze(struct freezer *freezer, pid_t pid);
void freezer_thaw(struct freezer *freezer, pid_t pid);

/* A visitor returns 0 to go on; anything else ends the walk, and is its result. */
int freezer_visit_threads(const struct freezer *freezer, pid_t pid,
			  int (*visit)(void *context, pid_t tid), void *context);

/* Seizes one thread that is about to call exec. freezer_freeze_after_exec() must come next. */
int freezer_follow_exec(struct freezer *freezer, pid_t pid, pid_t tid);
/*
 * Holds the new program before its first instruction. Fails with -ECANCELED once `has_failed` says
 * that there will be none. Call freezer_thaw() whatever the result.
 */
int freezer_freeze_after_exec(struct freezer *freezer, pid_t pid,
			      bool (*has_failed)(const void *context), const void *context);

/* Follows a process with one thread, and all its descendants, to hold each of them at its exit. */
int freezer_follow(struct freezer *freezer, pid_t pid);
/* Finds a followed process that is held at its exit, until freezer_resume_exit(). */
bool freezer_find_exiting(struct freezer *freezer, pid_t *pid, pid_t *tid);
void freezer_resume_exit(struct freezer *freezer, pid_t pid);

/* Passes on signals, and resumes threads that have stopped late. Due after each SIGCHLD. */
int freezer_serve(struct freezer *freezer);
