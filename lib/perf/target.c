// SPDX-License-Identifier: GPL-2.0
/* Parses and checks targets. */
#include "target.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/array.h"
#include "util/base.h"
#include "util/slurp.h"

#define MAX_ID (1L << 22)
#define MAX_RANGE 16384
#define TRACER_NICENESS (-15)
#define SPACES " \t\n"

int id_list_add(struct id_list *list, int id)
{
	return ARRAY_PUSH(list->ids, list->count, list->capacity, id);
}

bool id_list_has(const struct id_list *list, int id)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->ids[i] == id)
			return true;
	}
	return false;
}

int id_list_include(struct id_list *list, int id)
{
	return id_list_has(list, id) ? 0 : id_list_add(list, id);
}

bool id_list_drop(struct id_list *list, bool (*is_dropped)(void *context, int id), void *context)
{
	size_t count = list->count;

	list->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!is_dropped(context, list->ids[i]))
			list->ids[list->count++] = list->ids[i];
	}
	return list->count < count;
}

void id_list_release(struct id_list *list)
{
	free(list->ids);
	*list = (struct id_list){ 0 };
}

/* Returns the id at *text and moves past it; or returns -1 if there is none. */
static long parse_id(const char **text)
{
	char *end;
	long id;

	if (!isdigit((unsigned char)**text))
		return -1;
	id = strtol(*text, &end, 10);
	*text = end;
	return id > MAX_ID ? -1 : id;
}

int id_list_parse(struct id_list *list, const char *text, const char *what, struct error *error)
{
	const char *rest = text + strspn(text, SPACES);

	for (;;) {
		size_t spaces;
		long first = parse_id(&rest), last = first;

		if (*rest == '-') {
			rest++;
			last = parse_id(&rest);
		}
		spaces = strspn(rest, SPACES);
		rest += spaces;
		if (first < 0 || last < first || last - first > MAX_RANGE ||
		    (*rest && *rest != ',' && !spaces))
			return error_usage(error,
					   "%s takes a list of numbers such as 1,4-6, not \"%s\"",
					   what, text);
		for (int id = (int)first; id <= last; id++) {
			if (id_list_include(list, id))
				return -ENOMEM;
		}
		if (!*rest)
			return 0;
		if (*rest == ',')
			rest += 1 + strspn(rest + 1, SPACES);
	}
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

int target_add_pids(struct target *target, const char *text, struct error *error)
{
	int err = id_list_parse(&target->pids, text, "--pids", error);

	for (size_t i = 0; !err && i < target->pids.count; i++) {
		pid_t pid = target->pids.ids[i], process = thread_process(pid);

		if (process_has_ended(pid))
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
		if (thread_has_ended(target->tids.ids[i]))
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

static int add_thread(void *threads, pid_t tid)
{
	return id_list_add(threads, tid);
}

int target_list_threads(const struct target *target, struct id_list *threads)
{
	int err = 0;

	for (size_t i = 0; !err && i < target->pids.count; i++) {
		err = threads_visit(target->pids.ids[i], add_thread, threads);
		err = err == -ESRCH ? 0 : err;
	}
	for (size_t i = 0; !err && i < target->tids.count; i++)
		err = id_list_add(threads, target->tids.ids[i]);
	return err;
}

bool target_is_gone(const struct target *target)
{
	for (size_t i = 0; i < target->pids.count; i++) {
		if (!process_has_ended(target->pids.ids[i]))
			return false;
	}
	for (size_t i = 0; i < target->tids.count; i++) {
		if (!thread_has_ended(target->tids.ids[i]))
			return false;
	}
	return target_has_tasks(target);
}

void tracer_raise_priority(void)
{
	setpriority(PRIO_PROCESS, (id_t)gettid(), TRACER_NICENESS);
}
