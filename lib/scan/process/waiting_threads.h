/* SPDX-License-Identifier: GPL-2.0 */
/* Removes what earlier code has left with a thread that is in a system call of libc. */
#pragma once

#include "scan/image/memory_image.h"

/* These change only the image and `thread`, and only on x86-64. */

/* Clears the registers that the call does not use, and the red zone. */
void waiting_thread_scrub(struct memory_image *image, struct thread_regs *thread);
/* Clears the frames of the function that waits, and gives its caller's registers back. */
int wait_frames_remove(struct memory_image *image, struct thread_regs *thread);
