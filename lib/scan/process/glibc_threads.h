/* SPDX-License-Identifier: GPL-2.0 */
/* Walks glibc's lists of threads, which also have the threads that have ended. */
#pragma once

#include "scan/image/process_files.h"
#include "scan/mark.h"

enum glibc_thread_state {
	GLIBC_THREAD_RUNNING, /* or about to */
	GLIBC_THREAD_ENDED, /* its result waits for pthread_join() */
	GLIBC_THREAD_CACHED, /* its stack waits for a new thread */
};

struct glibc_thread {
	enum glibc_thread_state state;
	struct address_range descriptor; /* struct pthread */
	bool owns_stack; /* glibc has made the stack. */
	/* This is glibc's stack, with all else of the thread. It is empty if it is unknown. */
	struct address_range stack;
	/*
	 * These are the addresses of two fields: the pointer to the thread-local blocks, and the
	 * routine's argument.
	 */
	uint64_t dtv_field, argument_field;
};

/* A visitor may change the thread's memory. Returns whether all the lists were found. */
bool glibc_threads_visit(const struct process_files *files, const struct memory *memory,
			 void (*visit)(void *context, const struct glibc_thread *thread),
			 void *context);
