/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finds source lines for kernel frames, where the debug info of the kernel or a module is at hand.
 */
#pragma once

#include "symbols/mappings.h"

/* This holds the debug info of the running kernel, or of one of its modules. */
struct kernel_lines;

/*
 * `module` is NULL for the kernel itself. Only a file with this build id (in hex) is accepted.
 * Returns NULL if there is none. The dsos own the result. Only the thread that names frames may
 * call this.
 */
struct kernel_lines *kernel_lines_open(struct dsos *dsos, const char *module, const char *build_id);

/*
 * Adds files, lines and inlined calls to a frame that kallsyms has named: a return address at
 * frame->displacement into frame_function(frame). Leaves it alone where that is ambiguous.
 * If that names a section, such as ".init.text", the frame gets its function too.
 */
void kernel_lines_refine(struct kernel_lines *lines, struct frame *frame);
