/* SPDX-License-Identifier: GPL-2.0 */
/* What ptrace tells of a single thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "error.h"
#include "seccomp/seccomp_filter.h"

/* Makes one ptrace request. Returns its result, or -errno. */
long thread_request(long request, pid_t tid, uintptr_t address, uintptr_t data);
/* Returns the thread that is tracing this one, or 0. */
pid_t thread_tracer(pid_t tid);

/* Tells whether the process goes on without a thread that is stopped at its exit. */
bool thread_exits_alone(pid_t pid, pid_t tid);

/* Says why ptrace has refused this process with `code`, and what to do about it. */
int thread_explain_refusal(pid_t pid, int code, struct error *error);

/* Only this much of a ucontext_t is looked at. */
#define CONTEXT_SIZE 512

/*
 * Looks for a context that libc has saved, in a copy of `size` bytes from `address`. Returns the
 * offset of the first, and sets its stack pointer; or returns `size`.
 */
size_t context_find(const unsigned char *bytes, size_t size, uint64_t address,
		    uint64_t *stack_pointer);

/* The rest need a thread that is stopped. */

/* A visitor returns 0 to go on; a positive result ends the walk, and is its result. */
typedef int filter_visitor(void *context, size_t index, const struct sock_fprog *filter);
/* Fails if its seccomp filters cannot be read. */
int thread_visit_filters(pid_t tid, filter_visitor *visit, void *context);
/* Tells whether it is certain that no seccomp filter of the thread forbids this call. */
bool thread_may_call(pid_t tid, const struct filtered_call *call);

struct thread_regs {
	uint64_t stack_pointer, thread_pointer;
	size_t general_size, size; /* `bytes` has the general registers first, then the vectors */
	unsigned char bytes[4096];
};

int thread_read_registers(pid_t tid, struct thread_regs *registers);

/* Reads up to `size` bytes of a set such as NT_PRSTATUS. Returns how many there were, or 0. */
typedef size_t register_set_reader(void *context, uint32_t set, void *bytes, size_t size);
/* Does the same with no ptrace, since a core file's notes have the same sets. */
int thread_gather_registers(register_set_reader *read_set, void *context,
			    struct thread_regs *registers);
