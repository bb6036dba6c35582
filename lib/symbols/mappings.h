/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Tracks the code that one process has mapped, as of the event being handled.
 *
 * Symbols belong to the moment of allocation: an address becomes (module, offset) when it is seen,
 * and the file stays open until it is named, so that its names survive an unload, a deletion or an
 * exit.
 */
#pragma once

#include <sys/types.h>

#include "elf/elf_file.h"
#include "error.h"
#include "proc/maps_file.h"
#include "stack.h"

/*
 * This holds every executable and library seen in a run. It must outlive the frames that point into
 * it.
 */
struct dsos;
struct mappings;

/* The folders and the notes are borrowed. */
struct dsos *dsos_new(const char *const *debug_dirs, size_t debug_dir_count,
		      const struct log *notes);
void dsos_free(struct dsos *dsos);
/* From now on, modules get their `loaded_as`. That takes a look into the memory of each process. */
void dsos_want_load_names(struct dsos *dsos);

/*
 * Returns the module of a file on this machine, for stack_table_frame(): an offset in it is the ELF
 * address that a call returns to. Returns NULL if it is no ELF file, or lacks the build id, if one
 * is given.
 */
struct module *dsos_module(struct dsos *dsos, const char *path, const char *build_id);

struct mappings *mappings_new(struct dsos *dsos, pid_t pid);
struct mappings *mappings_fork(const struct mappings *parent, pid_t pid);
void mappings_free(struct mappings *mappings);

/* Adds a mapping in place of whatever it overlaps, unless it is a copy of a file's code there. */
int mappings_add(struct mappings *mappings, const struct mapping *mapping);
/* Adds what /proc/PID/maps lists now. */
int mappings_load(struct mappings *mappings);

/*
 * Returns a key for caches of raw stacks. It changes whenever an address may have changed its
 * meaning, and mappings that differ never share it.
 */
uint64_t mappings_generation(const struct mappings *mappings);
bool mappings_contain(const struct mappings *mappings, uint64_t address);

/* This describes the file behind an address. */
struct mapped_code {
	struct module *module;
	int fd; /* borrowed from the dso */
	uint64_t bias; /* An address less this is the ELF address. */
	/* All who use these dsos share it. It has a handle only if it is for this processor. */
	struct elf_file *file;
};

/* Returns false if no file that we could open is mapped there. */
bool mappings_code(const struct mappings *mappings, uint64_t address, struct mapped_code *code);

/*
 * Takes a descriptor that the caller has found for the file that a process knew by `path`, and sets
 * all but the bias. Fails with -ENOEXEC unless it is an ELF file.
 */
int dsos_adopt(struct dsos *dsos, const char *path, int fd, struct mapped_code *code);
const struct debug_places *dsos_places(const struct dsos *dsos);

/*
 * Returns the frame of a return address. One that is in no code has no module. Returns NULL if
 * memory runs out.
 */
struct frame *mappings_frame(struct mappings *mappings, struct stack_table *stacks,
			     uint64_t address);
