/* SPDX-License-Identifier: GPL-2.0 */
/* The program and its libraries, and which of them the tracer has opened. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

struct loaded {
	uintptr_t start, size;
	const void *unwind_index; /* its .eh_frame_hdr; or NULL */
	const void *eh_frame; /* set only for a module without an index */
	size_t eh_frame_size;
	bool may_go_unnoticed; /* dlclose() may unmap it before we hear of that */
};

/*
 * A set holds the starts of modules, with 0 in free places. modules_review() drops those that have
 * been unloaded.
 */
struct module_set {
	_Atomic uintptr_t starts[4096];
	_Atomic uint32_t end;
};

extern struct module_set rebound_modules;

/* The modules that the start of the program, or one dlopen(), has brought in. */
struct module_load {
	const char *path; /* what dlopen() was asked for; or NULL */
	bool deep; /* RTLD_DEEPBIND */
};

struct dl_phdr_info;

/* These are empty until modules_locate() has run. */
extern struct loaded own_module, program_module, loader_module, libc_module, allocator_module;

void modules_locate(void);
bool module_find(uintptr_t address, struct loaded *module);

/*
 * Returns once the tracer has opened the module's file, after which the file may go away. Finds the
 * .eh_frame of a module that has no index, by an address in its code, and sets `may_go_unnoticed`.
 */
void module_announce(struct loaded *module, uintptr_t address);

/* Call this when the loader allocates, as it does before it maps any library. */
void modules_review(void);

bool module_set_has(const struct module_set *set, uintptr_t start);
void module_set_add(struct module_set *set, uintptr_t start);

/* hook_loader.c: rebinds the modules that are new, and has the tracer open them. */
void loader_catch_up(void);

/* rebind.c */
void rebind_module(const struct dl_phdr_info *module, const struct module_load *load);
bool rebind_knows(const char *name);
/* Returns what to call in place of a function that has been found by this name. */
void *rebind_function(const char *name, void *function);
/*
 * Returns the address at which a module defines this name, 0 if it does not, or 1 for an ifunc.
 * `within` is any address in the module, or 0 for the first one that has the name.
 */
uintptr_t module_definition(uintptr_t within, const char *name);

#pragma GCC visibility pop

static inline bool module_holds(const struct loaded *module, uintptr_t address)
{
	return address - module->start < module->size;
}
