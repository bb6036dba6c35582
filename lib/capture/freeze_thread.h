/* What /proc and ptrace tell of a single thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "error.h"

/* A visitor returns 0 to go on; anything else ends the walk, and is its result. */
int threads_visit(pid_t pid, int (*visit)(void *context, pid_t tid), void *context);

bool thread_has_ended(pid_t tid);
/* Whether the signal would have been dropped unseen, had the thread not been traced. */
bool thread_ignores(pid_t tid, int signal);
/* The number of the system call that it is stopped or asleep in; or -1. */
long thread_system_call(pid_t tid);
/* Of a thread that is stopped at its exit: whether its process goes on without it. */
bool thread_leaves_alone(pid_t pid, pid_t tid);

/* Says why ptrace has refused this process with `code`, and what to do about it. */
int thread_explain_refusal(pid_t pid, int code, struct error *error);

/* How much of a ucontext_t is looked at. */
#define CONTEXT_SIZE 512

/* If these bytes from `address` are a context that libc has saved, its stack pointer; else 0. */
uint64_t context_stack_pointer(const unsigned char *bytes, uint64_t address);

/* The rest need a thread that is stopped. */

/*
 * A few system calls fail with EINTR after any stop. This restarts those that have no timeout; one
 * that has would start counting afresh, and might never run out.
 */
void thread_restart_wait(pid_t tid);

struct registers {
	uint64_t stack_pointer, thread_pointer;
	size_t general_size, size; /* of the bytes: the general registers, then the vectors */
	unsigned char bytes[4096];
};

int thread_read_registers(pid_t tid, struct registers *registers);
