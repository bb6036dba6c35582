// SPDX-License-Identifier: GPL-2.0
/* A process waits at its exit, with its heap intact, until it has been scanned. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/connection.h"
#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "glibc_only.h"
#include "util/base.h"

static __typeof__(&_exit) real_exit;
static void *_Atomic next_exit;
static const char *is_single_threaded; /* glibc's variable, from 2.32 on; or NULL */
/* This is the complement of the block in which libc has noted begin_exit_of_main(). */
static uintptr_t own_note;

static void begin_exit(void)
{
	if (!is_single_threaded || !*is_single_threaded)
		wait_at_exit(ABI_EXIT_BEGINS);
}

/* libc frees its note next, and the tracer has never heard of that block. */
static void begin_exit_of_main(void *unused UNUSED)
{
	begin_exit();
	self.deleting = own_note;
}

/* A return from main() does not pass our exit(), but runs the thread's destructors first of all. */
static void watch_main(void)
{
	struct agent_thread before = self;

	self.inside = 0;
	self.until_sample = UINT64_MAX;
	__cxa_thread_atexit_impl(begin_exit_of_main, NULL, &real_exit);
	own_note = self.last_block;
	self = before;
}

static void before_exit(void)
{
	scrub_if_scanned();
	wait_at_exit(ABI_EXIT_ENDS);
}

static void wait_on_exit(int status UNUSED, void *context UNUSED)
{
	before_exit();
}

void exit_prepare(void)
{
	real_exit = (__typeof__(real_exit))real_symbol("_exit", false);
	real_cached(&next_exit, "exit");
	if (!connection_area())
		return;
	/* Unlike a handler of atexit(), this one runs after the destructors of every library. */
	on_exit(wait_on_exit, NULL);
	__cxa_at_quick_exit(before_exit, NULL);
	is_single_threaded = real_symbol_in(NULL, "__libc_single_threaded");
	watch_main();
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

EXPORT void exit(int status)
{
	__typeof__(&exit) next = (__typeof__(next))real_cached(&next_exit, "exit");

	begin_exit();
	next(status);
	__builtin_unreachable();
}

EXPORT void _exit(int status)
{
	before_exit();
	if (real_exit)
		real_exit(status);
	for (;;)
		raw_syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status)
{
	_exit(status);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
