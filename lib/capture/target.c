/* Parses and checks targets, and looks at their tasks in /proc. */
#include "capture/target.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/array.h"
#include "util/slurp.h"

#define LARGEST_ID (1L << 22)
#define LONGEST_RANGE 16384
#define STAT_FIELDS_FROM_STATE_TO_THREADS 17

int id_list_add(struct id_list *list, int id)
{
	int *last = ARRAY_APPEND(list->ids, list->count, list->capacity);

	if (!last)
		return -ENOMEM;
	*last = id;
	return 0;
}

bool id_list_has(const struct id_list *list, int id)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->ids[i] == id)
			return true;
	}
	return false;
}

void id_list_release(struct id_list *list)
{
	free(list->ids);
	*list = (struct id_list){ 0 };
}

/* -1 if no id stands here. */
static long parse_id(const char **text)
{
	char *end;
	long id;

	if (!isdigit((unsigned char)**text))
		return -1;
	id = strtol(*text, &end, 10);
	*text = end;
	return id > LARGEST_ID ? -1 : id;
}

int id_list_parse(struct id_list *list, const char *text, const char *what, struct error *error)
{
	const char *rest = text;

	do {
		long first = parse_id(&rest), last = first;

		if (*rest == '-') {
			rest++;
			last = parse_id(&rest);
		}
		rest += strspn(rest, "\n");
		if (first < 0 || last < first || last - first > LONGEST_RANGE ||
		    (*rest && *rest != ','))
			return error_usage(error,
					   "%s takes a list of numbers such as 1,4-6, not \"%s\"",
					   what, text);
		for (int id = (int)first; id <= last; id++) {
			if (!id_list_has(list, id) && id_list_add(list, id))
				return -ENOMEM;
		}
	} while (*rest++);
	return 0;
}

int cpus_list(struct id_list *cpus, const char *state, struct error *error)
{
	char *text = slurp(AT_FDCWD, NULL, "/sys/devices/system/cpu/%s", state);
	int err = text ? id_list_parse(cpus, text, state, error) :
			 error_system(error, "cannot list the CPUs in /sys: %m");

	free(text);
	return err;
}

int target_add_cpus(struct id_list *cpus, const char *text, const char *what, struct error *error)
{
	struct id_list online = { 0 };
	int err = id_list_parse(cpus, text, what, error);

	if (!err)
		err = cpus_list(&online, "online", error);
	for (size_t i = 0; !err && i < cpus->count; i++) {
		if (id_list_has(&online, cpus->ids[i]))
			continue;
		err = error_usage(error,
				  "CPU %d is not online (in %s)\n  those that are:", cpus->ids[i],
				  what);
		for (size_t j = 0; j < online.count; j++)
			error_append(error, " %d", online.ids[j]);
	}
	id_list_release(&online);
	return err;
}

pid_t thread_process(pid_t tid)
{
	char *status = slurp(AT_FDCWD, NULL, "/proc/%d/status", tid);
	const char *line = status ? strstr(status, "\nTgid:") : NULL;
	pid_t pid = line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : -1;

	free(status);
	return pid;
}

/* The first thread of a process stays a zombie for as long as the others run. */
static bool has_ended(pid_t tid, bool whole_process)
{
	char *stat = slurp(AT_FDCWD, NULL, "/proc/%d/task/%d/stat", tid, tid);
	const char *field = stat ? strrchr(stat, ')') : NULL;
	bool ended = field ? field[2] == 'Z' || field[2] == 'X' : errno == ENOENT || errno == ESRCH;

	if (field && ended && whole_process) {
		for (int i = 0; field && i <= STAT_FIELDS_FROM_STATE_TO_THREADS; i++)
			field = strchr(field + 1, ' ');
		ended = !field || strtol(field, NULL, 10) <= 1;
	}
	free(stat);
	return ended;
}

int target_add_pids(struct target *target, const char *text, struct error *error)
{
	int err = id_list_parse(&target->pids, text, "--pids", error);

	for (size_t i = 0; !err && i < target->pids.count; i++) {
		pid_t pid = target->pids.ids[i], process = thread_process(pid);

		if (has_ended(pid, true))
			return error_set(
				error, -ESRCH,
				"there is no process %d\n  \"pgrep -a NAME\" finds one by its name",
				pid);
		if (process > 0 && process != pid)
			return error_usage(error, "%d is a thread of process %d\n  use -p %d", pid,
					   process, process);
	}
	return err;
}

int target_add_tids(struct target *target, const char *text, struct error *error)
{
	int err = id_list_parse(&target->tids, text, "--tids", error);

	for (size_t i = 0; !err && i < target->tids.count; i++) {
		if (has_ended(target->tids.ids[i], false))
			return error_set(
				error, -ESRCH,
				"there is no thread %d\n  \"ps -T -p PID\" lists those of a process",
				target->tids.ids[i]);
	}
	return err;
}

void target_release(struct target *target)
{
	for (size_t i = 0; i < target->cgroup_fds.count; i++)
		close(target->cgroup_fds.ids[i]);
	id_list_release(&target->cpus);
	id_list_release(&target->pids);
	id_list_release(&target->tids);
	id_list_release(&target->cgroup_fds);
}

static int list_threads_of(pid_t pid, struct id_list *threads)
{
	const struct dirent *entry;
	char path[32];
	DIR *folder;
	int err = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	folder = opendir(path);
	if (!folder)
		return errno == ENOENT || errno == ESRCH ? 0 : error_from_errno();
	while (!err && (entry = readdir(folder))) {
		if (entry->d_name[0] != '.')
			err = id_list_add(threads, (int)strtol(entry->d_name, NULL, 10));
	}
	closedir(folder);
	return err;
}

int target_list_threads(const struct target *target, struct id_list *threads)
{
	int err = 0;

	for (size_t i = 0; !err && i < target->pids.count; i++)
		err = list_threads_of(target->pids.ids[i], threads);
	for (size_t i = 0; !err && i < target->tids.count; i++)
		err = id_list_add(threads, target->tids.ids[i]);
	return err;
}

bool target_is_gone(const struct target *target)
{
	for (size_t i = 0; i < target->pids.count; i++) {
		if (!has_ended(target->pids.ids[i], true))
			return false;
	}
	for (size_t i = 0; i < target->tids.count; i++) {
		if (!has_ended(target->tids.ids[i], false))
			return false;
	}
	return target_has_tasks(target);
}
