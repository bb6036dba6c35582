// SPDX-License-Identifier: GPL-2.0
/* Follows the tracepoints module:module_load and module:module_free. */
#include "kernel_modules.h"

#include <event-parse.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "perf/evlist.h"
#include "sysfs_folders.h"
#include "util/clock.h"

#define RING_PAGES 4
#define HIGHEST_PRIORITY (-20)
#define CPU_CHECK_PERIOD (5 * SECOND)

struct change {
	const char *event;
	bool loaded;
	struct field name;
};

struct kernel_modules {
	struct kallsyms *kallsyms;
	struct target system_wide;
	struct evlist *evlist;
	struct change changes[2];
	struct sysfs_folders removed; /* the folders of modules that are on their way out */
	uint64_t next_cpu_check;
	bool any_loaded;
};

static int watch(struct kernel_modules *modules, struct change *change,
		 const struct tracefs *tracefs, struct tep_handle *parser, struct error *error)
{
	struct tep_event *format;
	int err = tracefs_load_format(tracefs, parser, change->event, &format, error);

	if (err)
		return err;
	field_find(&change->name, format, "name");
	return evlist_subscribe(modules->evlist,
				&(struct evlist_event_options){ .name = change->event,
								.tracepoint = (uint64_t)format->id,
								.cookie = change },
				NULL, error);
}

int kernel_modules_open(struct kernel_modules **result, const struct tracefs *tracefs,
			struct tep_handle *parser, struct kallsyms *kallsyms, struct error *error)
{
	struct kernel_modules *modules;
	int err;

	*result = NULL;
	if (!tracefs_has(tracefs, "events/module/module_load"))
		return 0;
	modules = malloc(sizeof(*modules));
	if (!modules)
		return -ENOMEM;
	*modules = (struct kernel_modules){
		.kallsyms = kallsyms,
		.changes = { { "module:module_load", true }, { "module:module_free", false } },
	};
	err = evlist_open(&modules->evlist,
			  &(struct evlist_options){ &modules->system_wide, RING_PAGES }, error);
	for (size_t i = 0; i < 2 && !err; i++)
		err = watch(modules, &modules->changes[i], tracefs, parser, error);
	if (!err)
		err = evlist_start(modules->evlist, false, error);
	if (err) {
		kernel_modules_close(modules);
		return err;
	}
	kallsyms_expect_modules(kallsyms, true);
	*result = modules;
	return 0;
}

void kernel_modules_close(struct kernel_modules *modules)
{
	if (!modules)
		return;
	evlist_close(modules->evlist);
	sysfs_folders_release(&modules->removed);
	free(modules);
}

void kernel_modules_unpin(struct kernel_modules *modules)
{
	if (modules)
		sysfs_folders_unpin(&modules->removed);
}

bool kernel_modules_any_loaded(const struct kernel_modules *modules)
{
	return modules && modules->any_loaded;
}

int kernel_modules_fd(const struct kernel_modules *modules)
{
	return modules ? evlist_fd(modules->evlist) : -1;
}

static int take_change(void *context, void *cookie, const struct sample *sample)
{
	struct kernel_modules *modules = context;
	const struct change *change = cookie;
	struct raw_record field = field_array(&change->name, sample->raw);
	char name[64];

	snprintf(name, sizeof(name), "%.*s", (int)field.size, field.bytes);
	modules->any_loaded |= change->loaded;
	if (change->loaded)
		return kallsyms_module_loaded(modules->kallsyms, name, sample->time);
	kallsyms_module_removed(modules->kallsyms, name, sample->time);
	return sysfs_folders_add(&modules->removed, "/sys/module", name);
}

/*
 * The second of several modules may need all of /proc/kallsyms to be read. A test that shares our
 * CPU would have removed it by then, so we run at the highest priority meanwhile.
 */
int kernel_modules_update(struct kernel_modules *modules)
{
	int err, usual_priority;

	if (!modules ||
	    (!evlist_has_records(modules->evlist) && clock_now() < modules->next_cpu_check))
		return 0;
	modules->next_cpu_check = clock_now() + CPU_CHECK_PERIOD;
	usual_priority = getpriority(PRIO_PROCESS, (id_t)gettid());
	setpriority(PRIO_PROCESS, (id_t)gettid(), HIGHEST_PRIORITY);
	err = evlist_drain(modules->evlist, true,
			   &(struct evlist_handler){ .sample = take_change, .context = modules });
	if (!err)
		err = kallsyms_read_new_modules(modules->kallsyms);
	setpriority(PRIO_PROCESS, (id_t)gettid(), usual_priority);
	return err;
}
