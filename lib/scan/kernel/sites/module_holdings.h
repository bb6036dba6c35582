/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells what the modules still own that were loaded or pinned during the run. A reference that was
 * never dropped keeps a module loaded, and so keeps all of its objects reachable.
 */
#pragma once

#include "error.h"
#include "proc/module_list.h"
#include "scan/holders.h"
#include "util/hashmap.h"

/* Start with a zeroed one. */
struct module_holdings {
	struct hashmap by_stack;
};

/* Counts a live object that is no leak. */
int module_holdings_count(struct module_holdings *holdings, const struct stack *stack,
			  uint64_t size);
/* Notes the holder of a stack that has been counted. The root's name is borrowed. */
void module_holdings_set_holder(struct module_holdings *holdings, const struct holder_path *path);
/* `before` lists the modules that the run began with. This names frames. */
int module_holdings_tell(const struct module_holdings *holdings, const struct module_list *before,
			 const struct log *log);
void module_holdings_release(struct module_holdings *holdings);
