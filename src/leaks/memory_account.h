/* SPDX-License-Identifier: GPL-2.0 */
/* Sets the change in the targets' resident size beside what traced blocks explain. */
#pragma once

#include "run/run.h"

struct memory_account;

/* Returns NULL if memory runs out. */
struct memory_account *memory_account_new(struct run *run);
/* Call this once the worker has ended. */
void memory_account_free(struct memory_account *account);

void memory_account_add_process(struct memory_account *account, pid_t pid);
/* Forgets the processes so far, at an EVENT_RESTART. */
void memory_account_restart(struct memory_account *account);
/*
 * Delivers an EVENT_MEMORY for each part that has changed, and has the worker measure again now
 * and then. Once the source has stopped, it measures here. `block` is the address of a recent heap
 * block, or 0: it shows which mappings are the allocator's.
 */
int memory_account_update(struct memory_account *account, uint64_t block, uint64_t now);
