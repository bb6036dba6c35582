/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes system calls in another process, on a thread that the freezer holds. x86-64 only.
 *
 * We may be killed between any two steps. The thread then finishes its call, closes and unmaps
 * what it held for us, restores its own signal mask and registers, and goes on where it was. It
 * runs none of the program's code meanwhile, so it does not matter which locks it holds.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The calls need this many bytes of unused, executable memory. */
#define REMOTE_STUB_SIZE 224
#define REMOTE_FDS 3

struct remote;

struct remote_place {
	pid_t pid, tid;
	int memory; /* /proc/PID/mem */
	uint64_t stub;
	uint8_t original[REMOTE_STUB_SIZE]; /* what is left at `stub` afterwards */
};

/* Call remote_end() whatever the result. */
int remote_begin(struct remote **result, const struct remote_place *place);
/* Leaves the thread as the freezer had it. */
int remote_end(struct remote *remote);

/* Returns the result of the call, or -errno. */
int64_t remote_call(struct remote *remote, long number, const uint64_t arguments[6]);
#define REMOTE_CALL(remote, number, ...) \
	remote_call(remote, number, (const uint64_t[6]){ __VA_ARGS__ })

/* Returns the address of a word in the target that a call may write to. */
uint64_t remote_scratch(const struct remote *remote);

/*
 * Gives the process copies of our descriptors, until remote_end(). Call it only once. With
 * `may_send` the process may call sendmsg(), and we can do without pidfd_getfd(). Fails with
 * -EMFILE if it has too few descriptors left, and with -EKEYREJECTED if a security module keeps
 * ours from it.
 */
int remote_pass_fds(struct remote *remote, const int ours[REMOTE_FDS], int theirs[REMOTE_FDS],
		    bool may_send);

/* Tells whether a stub, from this run or another, lies at this address. */
bool remote_stub_is_at(int memory, uint64_t address);

/* Sets the thread pointer of a held thread, unless it has one. */
int remote_default_thread_pointer(pid_t tid, uint64_t pointer);

/* These go through /proc/PID/mem, which ignores protection. They fail with -EFAULT. */
int remote_read(int memory, uint64_t address, void *bytes, size_t size);
int remote_write(int memory, uint64_t address, const void *bytes, size_t size);
