// SPDX-License-Identifier: GPL-2.0
/*
 * The part of LeakSanitizer's interface by which a program says that a block is no leak. Programs
 * refer to it by weak symbols, and some take one of the three as a sign of the others.
 */
#include "agent/agent.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

EXPORT void __lsan_ignore_object(const void *address);
EXPORT void __lsan_disable(void);
EXPORT void __lsan_enable(void);

void __lsan_ignore_object(const void *address)
{
	if (address)
		record_ignored(address);
}

void __lsan_disable(void)
{
	self.ignoring++;
}

void __lsan_enable(void)
{
	if (self.ignoring)
		self.ignoring--;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
