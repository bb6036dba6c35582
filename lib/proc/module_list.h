/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's modules, as /proc/modules lists them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct loaded_module {
	char name[64];
	uint64_t base; /* This is where its code starts, or 0 if the kernel hides that. */
	bool is_live; /* Its init code has run, and it is not being removed. */
	/* These are the references to it, without those of the modules that use its symbols. */
	int references;
};

/* A zeroed list is empty. */
struct module_list {
	struct loaded_module *items;
	size_t count, capacity;
};

/* A kernel without modules gives an empty list. Free `items` even after a failure. */
int module_list_read(struct module_list *list);
/* Returns NULL if the list has no such module. */
const struct loaded_module *module_list_find(const struct module_list *list, const char *name);
