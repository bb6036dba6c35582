// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded into perf-prof, this counts the steps by which it changes a process: each ptrace
 * request and each write to its memory. It sends itself STEP_SIGNAL just before step number STEP,
 * and at its exit prints how many there were.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long steps;
static pid_t tracer;

/* The tracer's guardian must not count. */
__attribute__((constructor)) static void note_tracer(void)
{
	tracer = getpid();
}

static void step(void)
{
	if (getpid() == tracer && ++steps == atol(getenv("STEP") ?: "0"))
		kill(getpid(), atoi(getenv("STEP_SIGNAL") ?: "9"));
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

long syscall(long number, ...)
{
	static long (*real)(long number, ...);
	va_list arguments;
	long given[6];

	if (!real)
		real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		given[i] = va_arg(arguments, long);
	va_end(arguments);
	if (number == SYS_ptrace || number == SYS_pwrite64)
		step();
	return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
	return syscall(SYS_pwrite64, (long)fd, bytes, size, offset);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

__attribute__((destructor)) static void tell(void)
{
	fprintf(stderr, "steps: %ld\n", steps);
}
