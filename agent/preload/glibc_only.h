/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What only glibc has. A static program passes our variables on to any program that it starts, and
 * musl's loader would refuse that one for a missing symbol. So these are weak, and where they are
 * missing the library only passes each call on. It names nothing of glibc's loader at all.
 */
#pragma once

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdbool.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* pthread_atfork() and at_quick_exit() are linked in, and would refer to these two strongly. */
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
		      void *module);
int __cxa_at_quick_exit(void (*handler)(void), void *module);
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *module);

#pragma weak __register_atfork
#pragma weak __cxa_at_quick_exit
#pragma weak __cxa_thread_atexit_impl
#pragma weak dlvsym
#pragma weak gnu_get_libc_version
#pragma weak on_exit

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static inline bool runs_on_glibc(void)
{
	return gnu_get_libc_version != NULL;
}
