/* One line of a backtrace, as SystemTap, the kernel and bcc print them. */
#pragma once

#include "stack_builder.h"

enum backtrace_dialect {
	BACKTRACE_SYSTEMTAP,
	BACKTRACE_KERNEL,
	BACKTRACE_BCC,
};

/* Pushes the frame that the line spells. Fails with -EINVAL if it spells none. */
int backtrace_push(struct stack_builder *builder, enum backtrace_dialect dialect, const char *text,
		   size_t length);
