/* For a scan: a process waits at its exit, while its heap is still there, until it is dismissed. */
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

/* Or the holes in our frames would bring the program's dead pointers back to life. */
static __attribute__((noinline)) void scrub_stack(void)
{
	char room[SCRUBBED_SIZE];

	explicit_bzero(room, sizeof(room));
}

static __attribute__((noinline)) void await_dismissal(void)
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

static void leave(void)
{
	int saved_errno = errno;

	scrub_stack();
	await_dismissal();
	errno = saved_errno;
}

static void leave_on_exit(int status UNUSED, void *context UNUSED)
{
	leave();
}

void exit_prepare(void)
{
	real_exit = (__typeof__(real_exit))real_symbol("_exit");
	if (!connection_area() || !(control->flags & ABI_WANTS_SCAN))
		return;
	/* Unlike a handler of atexit(), this one runs after the destructors of every library. */
	on_exit(leave_on_exit, NULL);
	at_quick_exit(leave);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

EXPORT void _exit(int status)
{
	leave();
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
