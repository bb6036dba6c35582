// SPDX-License-Identifier: GPL-2.0
/*
 * Hooks the calls by which a program restricts itself, in ways that would make the library fatal to
 * it, or that the library's memory would make fail.
 */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/connection.h"
#include "agent/loaded_objects.h"
#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "seccomp/seccomp_filter.h"
#include "trampoline.h"
#include "util/base.h"

#define ANY ANY_ARGUMENT

static const struct filtered_call recording_calls[] = {
	{ .number = SYS_futex, { ANY, FUTEX_WAIT, ANY, ANY } },
	{ .number = SYS_futex, { ANY, FUTEX_WAKE, 1 } },
	{ .number = SYS_gettid },
	{ .number = SYS_nanosleep, { ANY } },
	{ .number = SYS_rt_sigprocmask, { (uint32_t)-1, ANY, 0, sizeof(uint64_t) } },
	{ .number = SYS_getpid },
	{ .number = SYS_prctl, { PR_GET_NAME, ANY }, .only_for = ABI_WANTS_COMMS },
	{ .number = SYS_getrusage, { RUSAGE_SELF, ANY }, .only_for = ABI_WANTS_RSS },
};

/* The library makes these calls after a fork, and before and after an exec. */
static const struct filtered_call connecting_calls[] = {
	{ .number = SYS_socket, { AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC } },
	{ .number = SYS_connect, { ANY, ANY, ANY } },
	{ .number = SYS_sendto, { ANY, ANY, ANY, MSG_NOSIGNAL } },
	{ .number = SYS_recvmsg, { ANY, ANY, MSG_CMSG_CLOEXEC } },
	{ .number = SYS_getpid },
	{ .number = SYS_close, { ANY } },
	{ .number = SYS_mmap, { 0, ANY, PROT_READ | PROT_WRITE, MAP_SHARED, ANY } },
	{ .number = SYS_madvise, { ANY, ANY, MADV_DONTFORK } },
	{ .number = SYS_madvise, { ANY, ANY, MADV_DONTDUMP } },
	{ .number = SYS_faccessat, { ANY, ANY, ANY } },
	{ .number = SYS_getsockopt, { ANY, SOL_SOCKET, SO_PEERCRED, ANY, ANY } },
	{ .number = SYS_prctl, { PR_SET_PTRACER, ANY } },
};

static void *_Atomic next_prctl, *_Atomic next_syscall, *_Atomic next_mlockall;

void sandbox_resolve(void)
{
	real_cached(&next_prctl, "prctl");
	real_cached(&next_syscall, "syscall");
	real_cached(&next_mlockall, "mlockall");
}

/* The kernel has accepted the filter, so it can be read. NULL stands for the strict mode. */
static void obey_seccomp(const struct sock_fprog *filter)
{
	uint32_t flags = control ? control->flags : 0;

	if (atomic_load(&attachment->area))
		forgo_forbidden_calls(filter);
	if (!filter || seccomp_filter_find_forbidden(filter, connecting_calls,
						     ARRAY_SIZE(connecting_calls), flags))
		connection_forbidden = true;
	if (!filter || seccomp_filter_find_forbidden(filter, recording_calls,
						     ARRAY_SIZE(recording_calls), flags))
		connection_abandon(ABI_SANDBOXED);
}

/* The vDSO reads the cycle counter. */
static int clock_by_kernel(clockid_t clock, struct timespec *time)
{
	return (int)raw_syscall(SYS_clock_gettime, clock, time);
}

static long set_restriction(long option, long mode, long third, long fourth, long fifth)
{
	long result;

	if ((int)option == PR_SET_TSC && mode == PR_TSC_SIGSEGV && real_ready()) {
		cycles_forbidden = true;
		real.clock_gettime = clock_by_kernel;
	}
	result = raw_syscall(SYS_prctl, option, mode, third, fourth, fifth);
	if (!result && (int)option == PR_SET_SECCOMP)
		obey_seccomp(mode == SECCOMP_MODE_FILTER ? (void *)third : NULL);
	return with_errno(result);
}

static bool is_restriction(int option)
{
	return option == PR_SET_SECCOMP || option == PR_SET_TSC;
}

static long set_seccomp(unsigned int operation, unsigned int flags, void *argument)
{
	long result = raw_syscall(SYS_seccomp, operation, flags, argument);
	/* A positive result is a descriptor, or else a thread that could not take the filter. */
	bool is_set = !result || (result > 0 && flags & SECCOMP_FILTER_FLAG_NEW_LISTENER);

	if (is_set && operation <= SECCOMP_SET_MODE_FILTER)
		obey_seccomp(operation == SECCOMP_SET_MODE_FILTER ? argument : NULL);
	return with_errno(result);
}

static long restrict_or_exec(long number, long a, long b, long c, long d, long e)
{
	if (number == SYS_execve)
		return exec_by_kernel(AT_FDCWD, (void *)a, (void *)b, (void *)c, 0);
	if (number == SYS_execveat)
		return exec_by_kernel((int)a, (void *)b, (void *)c, (void *)d, (int)e);
	if (number == SYS_mlockall)
		return mlockall((int)a);
	return number == SYS_prctl ? set_restriction(a, b, c, d, e) :
				     set_seccomp((unsigned int)a, (unsigned int)b, (void *)c);
}

CHOOSER choose_prctl(int option)
{
	return is_restriction(option) ? (void *)set_restriction : real_cached(&next_prctl, "prctl");
}

CHOOSER choose_syscall(long number, int first)
{
	if (number == SYS_execve || number == SYS_execveat || number == SYS_seccomp ||
	    number == SYS_mlockall || (number == SYS_prctl && is_restriction(first)))
		return (void *)restrict_or_exec;
	return real_cached(&next_syscall, "syscall");
}

TRAMPOLINE(prctl, choose_prctl);
TRAMPOLINE(syscall, choose_syscall);

/*
 * Locks the program's own part of a range, unless `flags` is negative. Returns the size of that
 * part.
 */
static size_t lock_range(uintptr_t start, uintptr_t end, int flags)
{
	uintptr_t mask = (uintptr_t)getpagesize() - 1;
	const struct loaded ours[] = {
		own_module,
		{ (uintptr_t)atomic_load(&attachment->area), sizeof(struct abi_area) },
	};
	size_t size = 0;

	while (start < end) {
		uintptr_t next = end;
		bool is_ours = false;

		for (size_t i = 0; i < ARRAY_SIZE(ours); i++) {
			uintptr_t first = ours[i].start & ~mask;
			uintptr_t last = (ours[i].start + ours[i].size + mask) & ~mask;

			is_ours |= first <= start && start < last;
			if (start < last)
				next = MIN(next, start < first ? first : last);
		}
		if (flags >= 0 && is_ours)
			raw_syscall(SYS_munlock, start, next - start);
		else if (flags >= 0)
			raw_syscall(SYS_mlock2, start, next - start, flags);
		size += is_ours ? 0 : next - start;
		start = next;
	}
	return size;
}

/* Does the same for every line of /proc/self/maps, which starts with "START-END ". */
static size_t lock_mappings(int maps, int flags)
{
	uintptr_t bounds[2] = { 0 };
	size_t field = 0, size = 0;
	char text[512] = "";
	long length;

	raw_syscall(SYS_lseek, maps, 0, SEEK_SET);
	while ((length = raw_syscall(SYS_read, maps, text, sizeof(text))) > 0) {
		for (const char *at = text; at < text + length; at++) {
			if (*at == '\n') {
				size += lock_range(bounds[0], bounds[1], flags);
				bounds[0] = bounds[1] = field = 0;
			} else if (*at == '-' || *at == ' ') {
				field++;
			} else if (field < ARRAY_SIZE(bounds)) {
				bounds[field] =
					bounds[field] << 4 |
					(uintptr_t)(*at <= '9' ? *at - '0' : *at - 'a' + 10);
			}
		}
	}
	return size;
}

/* The rings alone exceed the usual limit on locked memory, so they are left out. */
EXPORT int mlockall(int flags)
{
	__typeof__(&mlockall) next = (__typeof__(next))real_cached(&next_mlockall, "mlockall");
	struct rlimit limit = { 0 };
	long result;
	int maps;

	if (!(flags & MCL_CURRENT) || !control || connection_forbidden ||
	    (maps = (int)raw_syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_CLOEXEC)) < 0)
		return next(flags);
	/* This touches no page, and tells whether the program is exempt from the limit. */
	result = raw_syscall(SYS_mlockall, flags | MCL_ONFAULT);
	if (result == -ENOMEM && !raw_syscall(SYS_prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit) &&
	    lock_mappings(maps, -1) <= limit.rlim_cur)
		result = 0;
	if (!result)
		lock_mappings(maps, flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
	if (!result && flags & MCL_FUTURE)
		result = raw_syscall(SYS_mlockall, flags & ~MCL_CURRENT);
	raw_syscall(SYS_close, maps);
	return (int)with_errno(result);
}
