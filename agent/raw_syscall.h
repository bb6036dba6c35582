/* SPDX-License-Identifier: GPL-2.0 */
/*
 * System calls that leave errno alone, are no cancellation points, and pass through no hook.
 * A failure is a negative errno.
 */
#pragma once

#include <errno.h>
#include <sys/syscall.h>

static inline long raw_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef __x86_64__
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#else
	register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
	register long x8 __asm__("x8") = number;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
			 : "memory");
	return x0;
#endif
}

/* Turns the result of a raw system call into libc's: -1, with errno set. */
static inline long with_errno(long result)
{
	if (result >= 0)
		return result;
	errno = (int)-result;
	return -1;
}

#define RAW_SYSCALL(number, a, b, c, d, e, f, ...) \
	raw_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* The arguments that are left out are 0. */
#define raw_syscall(...) RAW_SYSCALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* This one repeats the call if a signal interrupts it. */
#define raw_syscall_retry(...)                              \
	({                                                  \
		long result_;                               \
                                                            \
		do                                          \
			result_ = raw_syscall(__VA_ARGS__); \
		while (result_ == -EINTR);                  \
		result_;                                    \
	})
