/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This is the inside of struct dsos, for the files of this folder. Others include mappings.h.
 *
 * The thread that traces opens dsos, and never changes one that a frame points into. The thread
 * that names frames alone touches `symbolizer`, so the two share no handle of libelf or libdw. The
 * one exception is file_release.c, which runs while no frame is being named.
 */
#pragma once

#include <sys/stat.h>

#include "elf/elf_file.h"
#include "mappings.h"
#include "perf_map.h"
#include "symbolize.h"
#include "util/hashmap.h"

struct dso {
	struct module module;
	struct dsos *dsos;
	struct dso *next;
	/* This is -1 if the file could not be opened. Offsets are then those in the file. */
	int fd;
	int failure; /* why it could not be opened, as a negative errno */
	int root; /* as in struct debug_wanted */
	struct stat status; /* when it was opened */
	struct elf_file elf; /* Its handle is for the thread that traces. */
	bool load_name_is_final; /* for the thread that traces */
	char *load_name; /* what module.loaded_as points to */

	uint64_t last_mapped; /* when a process was last known to have it; or 0 */
	bool is_closed; /* It is unused, and has no descriptor until it is mapped again. */

	struct arena *names; /* what its frames' names point into; or NULL */
	struct symbolizer *symbolizer;
	bool symbolizer_tried;
	unsigned int symbols_dropped; /* how often its symbolizer has been closed */
	uint64_t last_named; /* when that was last used */
	uint64_t reading_time; /* the CPU time that it took to open */
	char path[];
};

struct dsos {
	struct debug_places places;
	struct dso *all;
	struct hashmap by_identity; /* the device and inode, as mappings give them */
	struct hashmap by_path; /* the path and build id of those that have no identity */
	uint64_t generations;
	bool wants_load_names;
	struct perf_maps perf_maps;
	struct dso *kernel_files; /* for the thread that names */
};

/* Opens the file behind a mapping of a process. Returns NULL only if memory runs out. */
struct dso *dsos_open(struct dsos *dsos, pid_t pid, const struct mapping *mapping);

/* Takes the path under which a process has loaded it, if that still leads to the same file. */
void dso_offer_load_name(struct dso *dso, pid_t pid, const char *path);

/* Takes the descriptor, which may be negative, and puts the result at the head of a list. */
struct dso *dso_new(struct dsos *dsos, struct dso **list, const char *path, int fd);
/* Closes its descriptors. All of its frames have names, and it has no symbolizer. */
void dso_close(struct dso *dso);
/* Returns NULL if the file cannot be read. Only the thread that names frames may call this. */
struct symbolizer *dso_symbolizer(struct dso *dso);
