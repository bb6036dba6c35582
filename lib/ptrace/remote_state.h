/* SPDX-License-Identifier: GPL-2.0 */
/* What inject_call.c and remote_fds.c share. */
#pragma once

#include <sys/socket.h>
#include <sys/user.h>

#include "inject_call.h"

/*
 * This page lies in the target, at %rbx. The kernel puts each new descriptor where the stub looks.
 */
struct remote_page {
	unsigned char rights[sizeof(struct cmsghdr)];
	int passed[REMOTE_FDS], pair[2];
	uint64_t word;
	struct msghdr message;
};

struct remote {
	struct remote_place place;
	struct user_regs_struct saved;
	uint64_t mask;
	uint64_t page; /* or 0 */
	long last_call;
	bool stub_written, diverted;
	int failure; /* the thread is no longer stopped where we know it to be */
};
