/* SPDX-License-Identifier: GPL-2.0 */
/* Reads what /proc tells of processes and threads. Any of them may be gone by the time we ask. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The fields of /proc/PID/stat are numbered as in proc(5). */
enum stat_field {
	STAT_FLAGS = 9,
	STAT_CHILD_FAULTS = 11,
	STAT_THREADS = 20,
	STAT_START_TIME = 22,
	STAT_CODE_END = 27,
	STAT_STACK_START = 28,
	STAT_PROCESSOR = 39,
	STAT_WAIT_STATUS = 52,
};

/* This is the kernel's PF_FORKNOEXEC, among the STAT_FLAGS. */
#define FORKED_WITHOUT_EXEC 0x40

#define THREAD_UNINTERRUPTIBLE 'D'
#define THREAD_STOPPED 'T'
#define THREAD_TRACED 't'

/* Returns the letter that ps shows, or 0 if the thread is gone. */
char thread_state(pid_t tid);

/* Each returns 0 if the thread is gone. `name` is as in "\nTgid:". */
uint64_t thread_stat(pid_t tid, enum stat_field field);
uint64_t thread_status(pid_t tid, const char *name, int base);

/* Returns the id that a thread has in its own namespace, or 0 if it is gone. */
pid_t thread_own_id(pid_t tid);
/* Returns the process that a thread belongs to, or -1. */
pid_t thread_process(pid_t tid);
/* Tells whether the thread is gone, or has begun to go and will run none of the program again. */
bool thread_is_ending(pid_t tid);
/*
 * Tells whether the thread is gone or a zombie. A first thread stays a zombie for as long as the
 * others run.
 */
bool thread_has_ended(pid_t tid);
/* Tells whether the signal would have been dropped unseen, had the thread not been traced. */
bool thread_ignores(pid_t tid, int signal);
/* Returns the number of the system call that the thread is stopped or asleep in, or -1. */
long thread_system_call(pid_t tid);

/*
 * A visitor returns 0 to go on; anything else ends the walk, and is its result. Fails with -ESRCH
 * if the process is gone.
 */
int threads_visit(pid_t pid, int (*visit)(void *context, pid_t tid), void *context);

/* Returns the inode of a namespace, whose kind is as in /proc/PID/ns; or 0 if we may not see it. */
ino_t process_namespace(pid_t pid, const char *kind);
/* Tells whether the process is in our namespace of this kind. */
bool process_shares_namespace(pid_t pid, const char *kind);
/* Tells whether we are in the first pid namespace, by whose ids the kernel names processes. */
bool pids_are_the_kernels(void);
bool process_has_ended(pid_t pid);
/* Tells whether the process has been sent SIGKILL, or is gone. */
bool process_is_killed(pid_t pid);
/* Returns 0 if the process is gone, or its parent is outside our namespace. */
pid_t process_parent(pid_t pid);
/* Writes the path of its program. If that cannot be read, it writes a label and returns false. */
bool process_program(pid_t pid, char *text, size_t size);

struct process_label {
	char text[128];
};

/*
 * Returns "process 7 (nginx)", for a message. `program` is a path, or NULL to look the name up. It
 * does not change errno.
 */
struct process_label process_label(pid_t pid, const char *program);
/*
 * Returns the id under which /proc shows a process's memory. That is the pid, unless the first
 * thread has ended.
 */
pid_t process_live_thread(pid_t pid);
/* The caller frees these two. Each is NULL if the process is gone. */
char *process_name(pid_t pid);
/* Joins the arguments with spaces. A kernel thread or a zombie has none, and gives NULL. */
char *process_arguments(pid_t pid);
/* Returns 0 if the process is gone. */
uint64_t process_resident_bytes(pid_t pid);
/* Parses what follows `label` in a file of /proc/PID, as sscanf() does. The label may be "". */
int process_scanf(pid_t pid, const char *name, const char *label, const char *format, ...)
	__attribute__((format(scanf, 4, 5)));
/* Opens a file of /proc/PID. Returns a descriptor that closes on exec, or -errno. */
int process_open(pid_t pid, const char *name, int flags);
/* Returns false unless all of the bytes could be read. */
bool process_read(pid_t pid, uint64_t address, void *bytes, size_t size);
/* Returns false unless all of the bytes could be written. It heeds the protection of the pages. */
bool process_write(pid_t pid, uint64_t address, const void *bytes, size_t size);
