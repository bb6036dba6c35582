/* Judges a command by its files, before it runs. */
#include <fcntl.h>
#include <unistd.h>

#include "elf/needed_libs.h"
#include "inject_internal.h"

struct command_files {
	struct inject *inject;
	struct error *error;
	size_t files;
};

/* What would keep us from a command's files is better said before it runs. */
static int check_command_file(void *context, int fd, const char *path)
{
	struct command_files *check = context;
	struct inject *inject = check->inject;
	struct patch_plan *plan = plan_of_file(inject, fd, path, 0);

	if (!plan)
		return -ENOMEM;
	if (!check->files++ &&
	    (plan->found.is_foreign || (plan->found.is_self_contained && !plan->found.allocator)))
		return allocator_refuse(&plan->found, path, check->error);
	for (size_t i = 0; i < plan->site_count; i++) {
		const struct patch_site *site = &plan->sites[i];

		if (site->obstacle && site->function && !heap_function_maps(site->function))
			return error_set(check->error, -ENOTSUP,
					 "cannot trace %s: the entry of %s %s\n" INJECT_ADVICE,
					 path, site->name, site->obstacle);
	}
	if (!plan->is_logged)
		allocator_log(&plan->found, path, inject->options.notes,
			      inject->reader.options.warnings);
	plan->is_logged = true;
	return 0;
}

int command_check(struct inject *inject, const char *command, struct error *error)
{
	struct command_files check = { inject, error };
	const char *hazard = NULL;
	char path[PATH_MAX];

	if (command_locate(command, path))
		hazard = hazard_of_exec(getpid(), AT_FDCWD, path);
	if (hazard)
		return error_set(error, -EPERM, "cannot trace %s: it %s\n  run perf-prof as root",
				 command, hazard);
	return command_files_visit(command, check_command_file, &check);
}
