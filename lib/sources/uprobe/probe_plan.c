// SPDX-License-Identifier: GPL-2.0
/* Chooses where each entry is probed, and how its result is seen. */
#include "probe_plan.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/array.h"
#include "util/base.h"
#include "util/str.h"

struct planner {
	struct probe_plan *plan;
	struct elf_file file;
	const struct probe_plan_options *options;
};

static int add_exits(struct planner *planner, const struct probe_points *exits)
{
	struct probe_plan *plan = planner->plan;
	uint64_t offset;

	if (ARRAY_RESERVE(plan->exits, plan->exit_capacity, plan->exit_count + exits->count))
		return -ENOMEM;
	for (size_t i = 0; i < exits->count; i++) {
		bool is_new = elf_file_offset(&planner->file, exits->addresses[i], &offset);

		for (size_t j = 0; j < plan->exit_count && is_new; j++)
			is_new = plan->exits[j] != offset;
		if (is_new)
			plan->exits[plan->exit_count++] = offset;
	}
	return 0;
}

static int plan_return(struct planner *planner, struct probe_site *site)
{
	bool is_new = site->function->action == HEAP_NEWS;
	struct probe_plan *plan = planner->plan;
	struct probe_points exits;

	if (heap_function_releases(site->function) || probe_site_hides_frees(site) ||
	    (is_new && !allocator_has_own_operators(&plan->file.found))) {
		site->returns = RETURN_UNSEEN;
		return 0;
	}
	if (site->returns == RETURN_PROBED && !planner->options->avoids_return_probes)
		return 0;
	site->returns = RETURN_BY_EXITS;
	if (!probe_points_find_exits(&planner->file, &site->code, &exits)) {
		snprintf(plan->flaw_text, sizeof(plan->flaw_text),
			 "has returns of %s that cannot be probed safely",
			 heap_function_label(site->function));
		plan->file.found.flaw = plan->flaw_text;
	}
	return add_exits(planner, &exits);
}

static int plan_site(struct planner *planner, const struct allocator_entry *entry)
{
	struct probe_plan *plan = planner->plan;
	struct probe_site site = { entry->function, entry->code,
				   .returns = entry->may_throw ? RETURN_BY_EXITS : RETURN_PROBED };
	int err;

	if (!allocator_has_own_operators(&plan->file.found) &&
	    !strcmp(site.function->name, "_Znwm")) {
		plan->plain_new = site.code;
		return 0;
	}
	site.is_glibc = str_equal(plan->file.found.allocator, "glibc") &&
			!heap_function_maps(site.function);
	site.entry = probe_points_find_entry(&planner->file, &site.code,
					     heap_function_arguments(site.function));
	if (!elf_file_offset(&planner->file, site.entry.address, &site.offset))
		return 0;
	err = plan_return(planner, &site);
	return err ? err : ARRAY_PUSH(plan->sites, plan->site_count, plan->site_capacity, site);
}

static int make_plan(void *context, struct file_plan *file, int fd, pid_t pid)
{
	struct probe_plan_options *options = context;
	struct allocator_search wanted = { fd, file->path, pid, &options->places,
					   options->wants_mmap };
	struct planner planner = { container_of(file, struct probe_plan, file),
				   .options = options };
	int err = allocator_search(&wanted, &planner.file, &file->found);

	for (size_t i = 0; i < file->found.entry_count && !err; i++)
		err = plan_site(&planner, &file->found.entries[i]);
	elf_file_release(&planner.file);
	planner.plan->fd = planner.plan->site_count ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	/*
	 * A program is planned before its libc, whose mmap() shows when a dormant allocator wakes.
	 */
	options->wants_mmap |= file->found.dormant_until && !options->has_begun;
	return err;
}

static void release_plan(struct file_plan *file)
{
	struct probe_plan *plan = container_of(file, struct probe_plan, file);

	if (plan->fd >= 0)
		close(plan->fd);
	free(plan->sites);
	free(plan->exits);
}

/* Probes belong to an inode. A second plan for a file with a new mtime would report calls twice. */
const struct plan_type probe_plan_type = { sizeof(struct probe_plan), false, make_plan,
					   release_plan };
