// SPDX-License-Identifier: GPL-2.0
/* Takes one look with the chooser, and words its result. */
#include "chosen_processes.h"

#include <stdio.h>
#include <string.h>

#include "proc/chooser.h"
#include "sources/heap/process_tree.h"

#define MAX_NAMED_TARGETS 3

static const char *advice_for(const struct choice *choice, size_t item)
{
	if (item < choice->names.count)
		return "\"ps -e -o pid,comm\" lists the names; the whole name must match, or a glob such as 'NAME*'";
	if (item < choice->names.count + choice->units.count)
		return "\"systemctl list-units --state=running\" lists the units";
	if (item < choice_count(choice) - choice->cgroups.count)
		return "\"docker ps\", \"podman ps\" and \"crictl ps\" list the ids";
	return "/proc/PID/cgroup names the cgroup of a process";
}

static int check_matches(const struct choice *choice, const struct chosen *chosen,
			 struct error *error)
{
	char text[TARGET_NAME_SIZE];

	for (size_t item = 0; item < choice_count(choice); item++) {
		if (chosen->matched[item])
			continue;
		choice_describe(choice, item, text);
		return error_set(error, -ESRCH, "%s matches no running process\n  %s", text,
				 advice_for(choice, item));
	}
	return 0;
}

/* `index` counts the names so far. */
static void add_name(char list[TARGET_NAME_SIZE], size_t index, const char *name)
{
	size_t length = strlen(list);

	if (index < MAX_NAMED_TARGETS)
		snprintf(list + length, TARGET_NAME_SIZE - length, "%s%s", index ? ", " : "", name);
	else if (index == MAX_NAMED_TARGETS)
		snprintf(list + length, TARGET_NAME_SIZE - length, " and others");
}

static int add_target(struct chosen_processes *found, const struct chosen_target *target,
		      const struct log *notes)
{
	size_t before = found->pids.count;

	for (size_t i = 0; i < target->pid_count; i++) {
		if (id_list_add(&found->pids, target->pids[i]))
			return -ENOMEM;
	}
	log_printf(
		notes, "%s is %s %s", target->name, target->pid_count > 1 ? "processes" : "process",
		process_tree_names(&(struct id_list){ found->pids.ids + before, target->pid_count })
			.text);
	return 0;
}

int chosen_processes_find(struct chosen_processes *found, const struct choice *choice,
			  const struct log *notes, struct error *error)
{
	struct chooser *chooser = NULL;
	struct chosen chosen = { 0 };
	int err = chooser_open(&chooser, choice, error);

	if (!err)
		err = chooser_look(chooser, &chosen, error);
	if (!err)
		err = check_matches(choice, &chosen, error);
	for (size_t i = 0; !err && i < chosen.count; i++) {
		add_name(found->name, i, chosen.targets[i]->name);
		err = add_target(found, chosen.targets[i], notes);
	}
	chooser_close(chooser);
	return err;
}

void chosen_processes_name(struct chosen_processes *given)
{
	char names[MAX_NAMED_TARGETS + 1][TARGET_NAME_SIZE];
	size_t count = 0;

	for (size_t i = 0; i < given->pids.count && count <= MAX_NAMED_TARGETS; i++) {
		size_t same = 0;

		if (!process_target_name(given->pids.ids[i], names[count]))
			snprintf(names[count], TARGET_NAME_SIZE, "process %d", given->pids.ids[i]);
		while (strcmp(names[same], names[count]) != 0)
			same++;
		if (same < count)
			continue;
		add_name(given->name, count, names[count]);
		count++;
	}
}
