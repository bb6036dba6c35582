// SPDX-License-Identifier: GPL-2.0
/* Preloaded into the tracer, it passes the kernel off as one whose return probes seccomp kills. */
#include <sys/utsname.h>

int uname(struct utsname *name)
{
	*name = (struct utsname){ .release = "6.11.0" };
	return 0;
}
