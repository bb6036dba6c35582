// SPDX-License-Identifier: GPL-2.0
/* Judges a command by its files, before it runs. */
#include <fcntl.h>
#include <unistd.h>

#include "elf/needed_libs.h"
#include "inject_internal.h"

struct command_files {
	struct heap_source *heap;
	struct error *error;
	size_t files;
};

/*
 * Refuses a file that we could not patch. The user had better hear of that before the command runs.
 */
static int check_command_file(void *context, int fd, const char *path)
{
	struct command_files *check = context;
	struct patch_plan *plan = plan_of_file(&check->heap->plans, fd, path, 0);

	if (!plan)
		return -ENOMEM;
	if (!check->files++ &&
	    (plan->file.found.is_foreign ||
	     (plan->file.found.is_self_contained && !plan->file.found.allocator)))
		return allocator_refuse(&plan->file.found, path, check->error);
	for (size_t i = 0; i < plan->site_count; i++) {
		const struct patch_site *site = &plan->sites[i];

		if (site->obstacle && site->function && !heap_function_maps(site->function))
			return error_set(check->error, -ENOTSUP,
					 "cannot trace %s: the entry of %s %s\n" INJECT_ADVICE,
					 path, site->name, site->obstacle);
	}
	heap_log_plan(check->heap, &plan->file, check->heap->options.notes);
	return 0;
}

int command_check(struct heap_source *heap, const char *command, struct error *error)
{
	struct command_files check = { heap, error };
	const char *hazard = NULL;
	char path[PATH_MAX];

	if (command_locate(command, path))
		hazard = hazard_of_exec(getpid(), AT_FDCWD, path);
	if (hazard)
		return error_set(error, -EPERM, "cannot trace %s: it %s\n  run perf-prof as root",
				 command, hazard);
	return command_files_visit(command, check_command_file, &check);
}
