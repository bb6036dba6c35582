/* SPDX-License-Identifier: GPL-2.0 */
/* The soft limit on descriptors is low for the sake of select(), which we never call. */
#pragma once

#include <sys/resource.h>

static inline void raise_descriptor_limit(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files))
		return;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}
