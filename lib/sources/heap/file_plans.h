/* SPDX-License-Identifier: GPL-2.0 */
/* A cache of plans, which say how an engine is to trace each file of code. A file is read once. */
#pragma once

#include <sys/stat.h>

#include "allocators/allocator_search.h"
#include "symbols/mappings.h"
#include "util/hashmap.h"

/* An engine's own plan starts with this. */
struct file_plan {
	const char *path;
	struct stat status;
	struct allocator_file found;
	bool is_logged;
};

struct plan_type {
	size_t size; /* the size of the engine's own plan */
	/* Tells whether a file that has been modified since its plan gets a new one. */
	bool heeds_mtime;
	/* Fills in a plan that has its path and status. `pid` has the file mapped, or is 0. */
	int (*make)(void *context, struct file_plan *plan, int fd, pid_t pid);
	/* Releases what `make` has added, even if that has failed. */
	void (*release)(struct file_plan *plan);
};

struct plan_cache {
	const struct plan_type *type;
	void *context;
	struct file_plan **items; /* in the order in which they were made */
	size_t count, capacity;
	struct hashmap by_module;
};

/* Both return the engine's own plan, which they make if need be; or NULL if memory runs out. */
void *plan_of_file(struct plan_cache *plans, int fd, const char *path, pid_t pid);
void *plan_of_code(struct plan_cache *plans, const struct mapped_code *code, pid_t pid);
void plan_cache_release(struct plan_cache *plans);
