/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Has a stopped thread finish its system call by another one, and return to the program as if from
 * the first. It needs nothing more from us. x86-64 only.
 */
#pragma once

#include <stddef.h>

#include "call_kinds.h"

/* This is the kernel's own result for "restart, unless a signal handler runs". */
#define ERESTARTNOHAND 514

/* The data lies this far above the stack pointer of a continued call. */
#define CONTINUATION_FRAME_SIZE 96

struct continuation {
	struct system_call call;
	uint64_t done; /* what the first call has returned, which is added to the result; or 0 */
	/*
	 * Unless this is 0, `call` is a ppoll() that stands in for the timeout of the first call.
	 * The first call is made again if its file becomes ready. Otherwise it returns this value.
	 */
	int64_t expired;
	/* These go onto the thread's stack, where continuation_place() says. */
	const void *data;
	size_t data_size;
};

/* Returns the address of room for our few instructions, in the unused end of the vdso; or 0. */
uint64_t continuation_find_room(pid_t tid, uint64_t vdso_start, uint64_t vdso_end);
/* Tells whether a thread at this address is in a continued call. */
bool continuation_holds(uint64_t room, uint64_t pc);
uint64_t continuation_place(uint64_t stack_pointer, size_t data_size);
/* Sets the thread up for the next call. Returns false if the thread has been left as it was. */
bool continuation_start(pid_t tid, uint64_t room, const struct continuation *continuation);
