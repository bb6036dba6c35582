/* SPDX-License-Identifier: GPL-2.0 */
/* These are the few helpers that every part uses. */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX, roundup */
#include <sys/syscall.h>
#include <unistd.h>

/* glibc 2.28 and its kernel headers lack these. */
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 30
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define UNUSED __attribute__((unused))

#define container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Gives -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline void close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

/* gcc drops the call of a function that does nothing but prefetch, unless it has a side effect. */
static inline void prefetch_line(const void *address)
{
	__builtin_prefetch(address);
	__asm__ volatile("");
}
