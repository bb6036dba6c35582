// SPDX-License-Identifier: GPL-2.0
/* Finds a file's plan by its module, or else by its inode. */
#include "file_plans.h"

#include <stdlib.h>
#include <string.h>

#include "util/array.h"

static bool is_same_file(const struct plan_type *type, const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       (!type->heeds_mtime || !memcmp(&a->st_mtim, &b->st_mtim, sizeof(a->st_mtim)));
}

static void free_plan(const struct plan_type *type, struct file_plan *plan)
{
	type->release(plan);
	free(plan->found.entries);
	free(plan);
}

void *plan_of_file(struct plan_cache *plans, int fd, const char *path, pid_t pid)
{
	const struct plan_type *type = plans->type;
	struct stat status = { 0 };
	struct file_plan *plan;

	fstat(fd, &status);
	for (size_t i = 0; i < plans->count; i++) {
		if (is_same_file(type, &plans->items[i]->status, &status))
			return plans->items[i];
	}
	plan = calloc(1, type->size + strlen(path) + 1);
	if (!plan)
		return NULL;
	plan->path = memcpy((char *)plan + type->size, path, strlen(path) + 1);
	plan->status = status;
	if (!type->make(plans->context, plan, fd, pid) &&
	    !ARRAY_PUSH(plans->items, plans->count, plans->capacity, plan))
		return plan;
	free_plan(type, plan);
	return NULL;
}

void *plan_of_code(struct plan_cache *plans, const struct mapped_code *code, pid_t pid)
{
	void *plan = hashmap_get(&plans->by_module, (uintptr_t)code->module);

	if (plan)
		return plan;
	plan = plan_of_file(plans, code->fd, code->module->path, pid);
	return !plan || hashmap_put(&plans->by_module, (uintptr_t)code->module, plan) ? NULL : plan;
}

void plan_cache_release(struct plan_cache *plans)
{
	for (size_t i = 0; i < plans->count; i++)
		free_plan(plans->type, plans->items[i]);
	free(plans->items);
	hashmap_clear(&plans->by_module, NULL);
}
