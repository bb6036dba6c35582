/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Removes the frames of exit() from an image of memory, with the stale pointers in their unused
 * slots.
 */
#pragma once

#include "scan/image/memory_image.h"

/*
 * Leaves the thread's stack and registers as they were when the program called exit() or _exit(),
 * or when main() was called if it has returned. Changes nothing if the thread is in neither.
 */
int exit_frames_remove(struct memory_image *copy, struct thread_regs *thread);
