/* SPDX-License-Identifier: GPL-2.0 */
/* Removes what earlier code has left with a thread that is in a system call of libc. */
#pragma once

#include "scan/image/memory_image.h"

/* Changes only the image and `thread`, and only on x86-64. */
void waiting_thread_scrub(struct memory_image *image, struct thread_regs *thread);
