/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the places of the BPF programs in the kernel's BTF. It loads nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "abi/kernel_sampler_abi.h"
#include "error.h"

#define MAX_HOOKS 16
#define NO_POSITION (-1)

/* The programs come in these sets. */
enum hook_set {
	HOOKS_KMALLOC = 1 << 0,
	HOOKS_CACHE_ALLOC = 1 << 1,
	HOOKS_SLAB_FREE = 1 << 2,
	HOOKS_PAGES = 1 << 3,
	HOOKS_TASKS = 1 << 4,
	HOOKS_ALL = (1 << 5) - 1
};

struct hook {
	const char *program;
	const char *place; /* the name of a tracepoint or of a function */
	int8_t positions[HOOK_ARGUMENTS]; /* of the arguments, by role */
	bool is_hot; /* it is a free that the kernel makes all the time */
};

/* The hooks are in the order in which they must be attached: no allocation before its free. */
struct kernel_hooks {
	struct hook items[MAX_HOOKS];
	size_t count;
	uint64_t bulk_result_mask; /* as in the programs' settings */
};

/* The message gives only the cause, and the way out. */
int kernel_hooks_find(struct kernel_hooks *hooks, unsigned int sets, const char *btf_path,
		      struct error *error);
