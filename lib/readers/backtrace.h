/* SPDX-License-Identifier: GPL-2.0 */
/* One line of a backtrace, as SystemTap, the kernel and bcc print them. */
#pragma once

#include "stack_builder.h"

enum backtrace_dialect {
	BACKTRACE_SYSTEMTAP,
	BACKTRACE_KERNEL,
	BACKTRACE_BCC,
};

/* Pushes the frame on this line. Fails with -EINVAL if the line is no frame. */
int backtrace_push(struct stack_builder *builder, enum backtrace_dialect dialect, const char *text,
		   size_t length);
