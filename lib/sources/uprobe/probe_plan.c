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
	    (is_new && !allocator_has_own_operators(&plan->found))) {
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
		plan->found.flaw = plan->flaw_text;
	}
	return add_exits(planner, &exits);
}

static int plan_site(struct planner *planner, const struct allocator_entry *entry)
{
	struct probe_plan *plan = planner->plan;
	struct probe_site site = { entry->function, entry->code,
				   .returns = entry->may_throw ? RETURN_BY_EXITS : RETURN_PROBED };
	int err;

	if (!allocator_has_own_operators(&plan->found) && !strcmp(site.function->name, "_Znwm")) {
		plan->plain_new = site.code;
		return 0;
	}
	site.is_glibc =
		str_equal(plan->found.allocator, "glibc") && !heap_function_maps(site.function);
	site.entry = probe_points_find_entry(&planner->file, &site.code,
					     heap_function_arguments(site.function));
	if (!elf_file_offset(&planner->file, site.entry.address, &site.offset))
		return 0;
	err = plan_return(planner, &site) ?:
		      ARRAY_RESERVE(plan->sites, plan->site_capacity, plan->site_count + 1);
	if (!err)
		plan->sites[plan->site_count++] = site;
	return err;
}

struct probe_plan *probe_plan_new(int fd, const char *path, pid_t pid,
				  const struct probe_plan_options *options)
{
	struct probe_plan *plan = calloc(1, sizeof(*plan) + strlen(path) + 1);
	struct allocator_search wanted = { fd, path, pid, &options->places, options->wants_mmap };
	struct planner planner = { plan, .options = options };
	int err;

	if (!plan)
		return NULL;
	memcpy(plan->path, path, strlen(path) + 1);
	fstat(fd, &plan->status);
	err = allocator_search(&wanted, &planner.file, &plan->found);
	for (size_t i = 0; i < plan->found.entry_count && !err; i++)
		err = plan_site(&planner, &plan->found.entries[i]);
	elf_file_release(&planner.file);
	plan->fd = plan->site_count ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (!err)
		return plan;
	probe_plan_free(plan);
	return NULL;
}

void probe_plan_free(struct probe_plan *plan)
{
	close_if_open(plan->fd);
	free(plan->found.entries);
	free(plan->sites);
	free(plan->exits);
	free(plan);
}
