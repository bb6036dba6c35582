// SPDX-License-Identifier: GPL-2.0
/*
 * A program may leave the only pointer to a signal stack with the kernel, which shows it to no
 * other process. So this is the one plain pointer to a block that the library keeps. Like the
 * kernel's, it goes with its thread and is inherited by a forked child.
 */
#include <signal.h>

#include "agent/raw_syscall.h"
#include "agent/real_functions.h"

static __thread void *volatile signal_stack __attribute__((tls_model("initial-exec")));
static void *_Atomic next_sigaltstack;

/* A signal handler may make the first call, and could not ask the loader. */
__attribute__((constructor)) static void resolve_sigaltstack(void)
{
	real_cached(&next_sigaltstack, "sigaltstack");
}

/* The kernel is asked afterwards, since the caller may have had `stack` overwritten as `old`. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
	__typeof__(&sigaltstack) next = real_cached(&next_sigaltstack, "sigaltstack");
	int result = next(stack, old);
	volatile stack_t now = { 0 };

	if (!result && stack && !raw_syscall(SYS_sigaltstack, NULL, &now))
		signal_stack = now.ss_sp;
	now.ss_sp = NULL;
	return result;
}
