/* A process waits at its exit, with its heap intact, until it has been scanned. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/agent.h"
#include "agent/connection.h"
#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "util/base.h"

static __typeof__(&_exit) real_exit;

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
	if (!connection_area() || !(control->flags & ABI_WAITS_AT_EXIT))
		return;
	/* Unlike a handler of atexit(), this one runs after the destructors of every library. */
	on_exit(wait_on_exit, NULL);
	at_quick_exit(before_exit);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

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
