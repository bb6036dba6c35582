/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tells kallsyms of each kernel module that comes or goes. It has small rings of its own that wake
 * us for every record, because a test may remove its module moments after loading it.
 */
#pragma once

#include "probes/tracefs.h"
#include "symbols/kernel/kallsyms.h"

struct kernel_modules;

/* On a kernel without modules, *result is NULL. The other functions accept that. */
int kernel_modules_open(struct kernel_modules **result, const struct tracefs *tracefs,
			struct tep_handle *parser, struct kallsyms *kallsyms, struct error *error);
void kernel_modules_close(struct kernel_modules *modules);

/* Lets the kernel free what we have read of removed modules in sysfs. Call it at each drain. */
void kernel_modules_unpin(struct kernel_modules *modules);

/* Tells whether a module has come since the start. */
bool kernel_modules_any_loaded(const struct kernel_modules *modules);

/* Returns a descriptor that is readable when a module has come or gone; or -1. */
int kernel_modules_fd(const struct kernel_modules *modules);
/*
 * Tells kallsyms of the changes. This is cheap when no module has come or gone since the last call.
 */
int kernel_modules_update(struct kernel_modules *modules);
