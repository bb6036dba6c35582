/* For a scan: a process waits at its exit, with its heap intact, until it has been scanned. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent.h"
#include "connection.h"
#include "real_functions.h"
#include "util/base.h"

/* More than the frames of the wait take up. */
#define SCRUBBED_SIZE 512

static __typeof__(&_exit) real_exit;

/* Otherwise stale pointers in the padding of our frames would count as roots. */
static __attribute__((noinline)) void scrub_stack(void)
{
	char room[SCRUBBED_SIZE];

	explicit_bzero(room, sizeof(room));
}

static __attribute__((noinline)) void wait_for_scan(void)
{
	struct abi_area *area = atomic_load(&attachment->area);
	uint32_t exiting;

	/* A child of vfork() has its parent's memory, and that is not about to go. */
	if (!area || !(control->flags & ABI_WANTS_SCAN) || attachment->pid != syscall(SYS_getpid))
		return;
	atomic_store(&area->exiting, (uint32_t)syscall(SYS_gettid));
	do
		exiting = atomic_load(&area->exiting);
	while (exiting && connection_await(&area->exiting, exiting));
}

static void before_exit(void)
{
	int saved_errno = errno;

	scrub_stack();
	wait_for_scan();
	errno = saved_errno;
}

static void scan_on_exit(int status UNUSED, void *context UNUSED)
{
	before_exit();
}

void exit_prepare(void)
{
	real_exit = (__typeof__(real_exit))real_symbol("_exit", false);
	if (!connection_area() || !(control->flags & ABI_WANTS_SCAN))
		return;
	/* Unlike a handler of atexit(), this one runs after the destructors of every library. */
	on_exit(scan_on_exit, NULL);
	at_quick_exit(before_exit);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

EXPORT void _exit(int status)
{
	before_exit();
	if (real_exit)
		real_exit(status);
	for (;;)
		syscall(SYS_exit_group, status);
}

EXPORT void _Exit(int status)
{
	_exit(status);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
