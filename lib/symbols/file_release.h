/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Gives back what a long run no longer needs of its files: the symbols and DWARF that no new frame
 * has asked for, and the descriptors of files that no process has mapped. Frames keep their names,
 * and a file that is needed again is opened again.
 */
#pragma once

#include "mappings.h"

/* This is the part of the work that belongs to the thread that names frames. */
struct file_chores;

/* Notes that a process still has these files mapped. Call it for all of them before each plan. */
void mappings_note_use(const struct mappings *mappings, uint64_t now);

/*
 * Closes the files that it can, and lists the other work. No thread may be naming frames. The list
 * is NULL if there is nothing to do.
 */
int dsos_plan_release(struct dsos *dsos, const struct stack_table *stacks, uint64_t now,
		      struct file_chores **result);
/* Does the work, and frees the list. */
void file_chores_do(struct file_chores *chores);
void file_chores_free(struct file_chores *chores);

/* Tells whether dsos_plan_release() would want to close a file. */
bool dsos_have_stale_files(const struct dsos *dsos, uint64_t now);
