/* SPDX-License-Identifier: GPL-2.0 */
/* Tells what a system call does when its thread is stopped in it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <sys/user.h>

#define CALL_ARGUMENT_COUNT 6
/* A transfer with more pieces than this cannot be continued. */
#define MAX_PIECES 64

struct system_call {
	long number;
	uint64_t arguments[CALL_ARGUMENT_COUNT];
};

enum call_shape {
	CALL_WAITS_MILLISECONDS, /* `place` is its timeout */
	CALL_WAITS_TIMESPEC, /* `place` points to its timeout */
	CALL_WAITS_RING, /* io_uring_enter() */
	CALL_WAITS_SOCKET, /* it waits on a socket, and does no work in parts */
	CALL_MOVES_BUFFER, /* `place` is a buffer, and its length follows */
	CALL_MOVES_PIECES, /* `place` is an array of struct iovec, and its length follows */
	CALL_MOVES_MESSAGE, /* `place` is a struct msghdr */
	CALL_MOVES_FILE, /* `place` is a length */
	CALL_MOVES_BATCH, /* it moves several messages, and cannot be continued */
	CALL_LINGERS, /* a close() that waits until its data is sent, and cannot be made again */
	CALL_HOLDS_PARENT, /* it waits until the child of vfork() has called exec */
};

struct call_kind {
	long number;
	const char *name;
	enum call_shape shape;
	uint8_t place; /* the index of an argument */
	uint8_t flags_place; /* the index of the MSG_ flags; or 0 */
	bool receives;
	uint8_t file_place; /* the index of the descriptor that it may block on */
};

static inline bool call_blocks_on_file(const struct call_kind *kind)
{
	return kind->shape >= CALL_WAITS_SOCKET && kind->shape <= CALL_MOVES_BATCH;
}

/* Returns NULL for a call that needs at most to be restarted. */
const struct call_kind *call_kind_of(long number);

/* Tells whether the call has a timeout that is known. If so, sets *timeout in nanoseconds. */
bool call_timeout(pid_t tid, const struct call_kind *kind, const struct system_call *call,
		  uint64_t *timeout);
/* Tells whether the call, if nothing stopped it, would block until all of its work was done. */
bool call_insists(pid_t tid, const struct call_kind *kind, const struct system_call *call);

struct call_pieces {
	struct msghdr message; /* only for CALL_MOVES_MESSAGE */
	struct iovec items[MAX_PIECES];
	size_t count;
};

/*
 * Reads the pieces of a transfer. Returns false if the rest of it could not be asked for in another
 * call.
 */
bool call_read_pieces(pid_t tid, const struct call_kind *kind, const struct system_call *call,
		      struct call_pieces *pieces);

/* io_uring_enter() takes its timeout in this structure. */
struct ring_wait {
	uint64_t signal_mask;
	uint32_t mask_size, least_wait;
	uint64_t timeout; /* the address of a timespec; or 0 */
};

#define RING_WAIT_PLACE 4

#ifdef __x86_64__
#define SYSCALL_LENGTH 2

static inline void call_load_arguments(struct user_regs_struct *registers,
				       const uint64_t arguments[CALL_ARGUMENT_COUNT])
{
	registers->rdi = arguments[0];
	registers->rsi = arguments[1];
	registers->rdx = arguments[2];
	registers->r10 = arguments[3];
	registers->r8 = arguments[4];
	registers->r9 = arguments[5];
}
#endif
