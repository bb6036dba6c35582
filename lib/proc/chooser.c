// SPDX-License-Identifier: GPL-2.0
/*
 * A look lists /proc, and examines only the processes that are chosen, those that are new, and a
 * share of the others in turn. Of those, it mostly passes over the ones that have not run, since
 * they cannot have changed their program. A pid that has been reused shows by the new inode of its
 * folder.
 */
#include "chooser.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proc.h"
#include "util/array.h"
#include "util/base.h"
#include "util/clock.h"
#include "util/hashmap.h"
#include "util/slurp.h"

/* A new process is examined at this many looks in a row, since it may be about to exec. */
#define YOUNG_LOOKS 3
/* At each look, about this many old processes have their turn, and at least one in MAX_TURN. */
#define OLD_PER_LOOK 100
#define MAX_TURN 5
/* Another process can move a sleeping one to a cgroup, so about this many are examined anyway. */
#define SLEEPERS_PER_LOOK 20
/* We remember the names of this many targets that have no process. */
#define MAX_VACANT 256
#define MAX_ANCESTORS 64
/* These are the kernel's, among the flags of a task. */
#define TASK_IS_EXITING 0x4
#define TASK_IS_KERNEL_THREAD 0x200000

struct process_stat {
	char comm[64];
	pid_t parent;
	uint64_t start_time; /* in ticks of the clock since the boot */
	uint64_t code_end; /* An exec changes this. */
	bool is_kernel_thread;
};

struct known_target {
	struct chosen_target shown;
	size_t pid_capacity;
	char base[TARGET_NAME_SIZE]; /* the name before a number was added */
	uint64_t fingerprint; /* This tells it from other targets with the same base. */
	uint64_t last_seen; /* the last look at which it had a process */
};

struct known_process {
	pid_t pid;
	ino_t inode;
	uint64_t first_seen, last_seen; /* These are numbers of looks. */
	uint64_t cpu_time; /* when it last had its turn */
	struct process_stat stat;
	struct choice_match *match; /* NULL unless it is chosen */
	struct known_target *target; /* NULL until it has been placed in one */
};

struct process_list {
	struct known_process **items;
	size_t count, capacity;
};

struct chooser {
	const struct choice *choice;
	struct choice_rules *rules;
	uint64_t look, generation;
	struct hashmap processes; /* by pid */
	struct process_list members, gone;
	struct known_target **targets;
	size_t target_count, target_capacity;
	const struct chosen_target **shown;
	size_t shown_capacity;
	bool *matched;
};

int chooser_open(struct chooser **result, const struct choice *choice, struct error *error)
{
	struct chooser *chooser = calloc(1, sizeof(*chooser));
	int err;

	if (!chooser)
		return -ENOMEM;
	chooser->choice = choice;
	chooser->matched = calloc(choice_count(choice) + 1, sizeof(bool));
	err = chooser->matched ? choice_rules_new(&chooser->rules, choice, error) : -ENOMEM;
	if (err)
		chooser_close(chooser);
	else
		*result = chooser;
	return err;
}

static void free_process(void *item)
{
	struct known_process *process = item;

	free(process->match);
	free(process);
}

static void free_target(struct known_target *target)
{
	free(target->shown.pids);
	free(target);
}

void chooser_close(struct chooser *chooser)
{
	if (!chooser)
		return;
	hashmap_clear(&chooser->processes, free_process);
	for (size_t i = 0; i < chooser->target_count; i++)
		free_target(chooser->targets[i]);
	choice_rules_free(chooser->rules);
	free(chooser->members.items);
	free(chooser->gone.items);
	free(chooser->targets);
	free(chooser->shown);
	free(chooser->matched);
	free(chooser);
}

static int list_add(struct process_list *list, struct known_process *process)
{
	return ARRAY_PUSH(list->items, list->count, list->capacity, process);
}

/* Returns false if the process has ended. The first thread's file is quicker than that of all. */
static bool read_stat(pid_t pid, struct process_stat *stat)
{
	char *text = slurp(AT_FDCWD, NULL, "/proc/%d/task/%d/stat", pid, pid);
	const char *start = text ? strchr(text, '(') : NULL,
		   *end = text ? strrchr(text, ')') : NULL;
	unsigned int flags = 0, threads = 0;
	bool is_read =
		start && end &&
		sscanf(end,
		       ") %*c %d %*s %*s %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s "
		       "%u %*s %" SCNu64 " %*s %*s %*s %*s %" SCNu64,
		       &stat->parent, &flags, &threads, &stat->start_time, &stat->code_end) == 5;

	if (is_read)
		snprintf(stat->comm, sizeof(stat->comm), "%.*s", (int)(end - start - 1), start + 1);
	stat->is_kernel_thread = flags & TASK_IS_KERNEL_THREAD;
	free(text);
	return is_read && (!(flags & TASK_IS_EXITING) || threads > 1);
}

static void unchoose(struct known_process *process)
{
	free(process->match);
	process->match = NULL;
	process->target = NULL;
}

/* A process keeps its target if it only renames itself, but not if it moves or runs another file.
 */
static int examine(struct chooser *chooser, struct known_process *process)
{
	struct process_stat before = process->stat;
	struct choice_match match;

	if (!read_stat(process->pid, &process->stat) || process->stat.is_kernel_thread ||
	    !choice_rules_match(chooser->rules, process->pid, process->stat.comm, &match,
				chooser->matched)) {
		unchoose(process);
		return 0;
	}
	if (process->match && (process->stat.start_time != before.start_time ||
			       match.cgroup != process->match->cgroup ||
			       (process->stat.code_end != before.code_end &&
				strcmp(match.name, process->match->name) != 0)))
		unchoose(process);
	if (!process->match)
		process->match = malloc(sizeof(match));
	if (!process->match)
		return -ENOMEM;
	*process->match = match;
	return list_add(&chooser->members, process);
}

/* Returns 0 if the process is gone. */
static uint64_t cpu_time_of(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &time))
		return 0;
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static bool has_run(struct known_process *process)
{
	uint64_t before = process->cpu_time;

	process->cpu_time = cpu_time_of(process->pid);
	return !process->cpu_time || process->cpu_time != before;
}

/* `count` is the number of processes at the last look. */
static bool is_due(const struct chooser *chooser, struct known_process *process, size_t count)
{
	uint64_t place = hash_number((uint64_t)process->pid) + chooser->look;

	if (process->stat.is_kernel_thread)
		return false;
	if (process->match ||
	    (process->first_seen > 1 && chooser->look - process->first_seen < YOUNG_LOOKS))
		return true;
	if (place % (count / SLEEPERS_PER_LOOK + 1) == 0)
		return true;
	return place % MIN(count / OLD_PER_LOOK + 1, MAX_TURN) == 0 && has_run(process);
}

static int list_processes(struct chooser *chooser, struct error *error)
{
	size_t count = chooser->processes.count;
	DIR *folder = opendir("/proc");
	const struct dirent *entry;
	int err = 0;

	if (!folder)
		return error_system(error, "cannot list the processes in /proc: %m");
	while (!err && (entry = readdir(folder))) {
		uint64_t pid = strtoull(entry->d_name, NULL, 10);
		struct known_process *process;

		if (!pid)
			continue;
		process = hashmap_obtain(&chooser->processes, pid, sizeof(*process));
		if (!process) {
			err = -ENOMEM;
			break;
		}
		if (!process->pid || process->inode != entry->d_ino) {
			process->pid = (pid_t)pid;
			process->inode = entry->d_ino;
			process->first_seen = chooser->look;
			process->cpu_time = cpu_time_of(process->pid);
		}
		process->last_seen = chooser->look;
		if (process->first_seen == chooser->look || is_due(chooser, process, count))
			err = examine(chooser, process);
	}
	closedir(folder);
	return err;
}

static int forget_ended(struct chooser *chooser)
{
	struct known_process *process;

	chooser->gone.count = 0;
	HASHMAP_FOREACH(process, &chooser->processes) {
		if (process->last_seen != chooser->look && list_add(&chooser->gone, process))
			return -ENOMEM;
	}
	for (size_t i = 0; i < chooser->gone.count; i++)
		free_process(
			hashmap_take(&chooser->processes, (uint64_t)chooser->gone.items[i]->pid));
	return 0;
}

static struct known_target *target_of_ancestor(const struct chooser *chooser,
					       const struct known_process *process)
{
	const struct known_process *ancestor = process;

	for (int i = 0; i < MAX_ANCESTORS; i++) {
		ancestor = hashmap_get(&chooser->processes, (uint64_t)ancestor->stat.parent);
		if (!ancestor)
			break;
		if (ancestor->target && ancestor->match->cgroup == process->match->cgroup)
			return ancestor->target;
	}
	return NULL;
}

/* Two services are told apart by their units, and other servers by their arguments. */
static uint64_t fingerprint_of(const struct known_process *process)
{
	char *arguments;
	uint64_t hash;

	if (!process->match->is_named_by_program)
		return 0;
	arguments = process_arguments(process->pid);
	hash = hash_bytes(arguments ? arguments : "", arguments ? strlen(arguments) : 0,
			  process->match->unit);
	free(arguments);
	return hash;
}

static struct known_target *target_called(const struct chooser *chooser, const char *name)
{
	for (size_t i = 0; i < chooser->target_count; i++) {
		if (!strcmp(chooser->targets[i]->shown.name, name))
			return chooser->targets[i];
	}
	return NULL;
}

static struct known_target *add_target(struct chooser *chooser, const char *name)
{
	struct known_target *target = calloc(1, sizeof(*target));

	if (!target ||
	    ARRAY_PUSH(chooser->targets, chooser->target_count, chooser->target_capacity, target)) {
		free(target);
		return NULL;
	}
	memcpy(target->shown.name, name, TARGET_NAME_SIZE);
	return target;
}

static struct known_target *target_of_same_server(const struct chooser *chooser,
						  const struct known_process *process)
{
	uint64_t fingerprint = fingerprint_of(process);

	for (size_t i = 0; i < chooser->target_count; i++) {
		struct known_target *target = chooser->targets[i];

		if (target->fingerprint == fingerprint &&
		    !strcmp(target->base, process->match->name))
			return target;
	}
	return NULL;
}

/* Takes the first of NAME, NAME-2 and so on that no running process has. */
static struct known_target *vacant_target(struct chooser *chooser,
					  const struct known_process *process)
{
	const char *base = process->match->name;
	struct known_target *target = target_called(chooser, base);
	char name[TARGET_NAME_SIZE];

	memcpy(name, base, sizeof(name));
	for (unsigned int number = 2; target && target->last_seen == chooser->look; number++) {
		snprintf(name, sizeof(name), "%.240s-%u", base, number);
		target = target_called(chooser, name);
	}
	if (!target)
		target = add_target(chooser, name);
	if (target) {
		memcpy(target->base, base, sizeof(target->base));
		target->fingerprint = fingerprint_of(process);
	}
	return target;
}

/* Places a process with those that it is related to. With `may_found`, it can start a target. */
static int place(struct chooser *chooser, struct known_process *process, bool may_found)
{
	if (!process->target)
		process->target = target_of_ancestor(chooser, process);
	if (!process->target) {
		process->target = target_of_same_server(chooser, process);
		if (!process->target && !may_found)
			return 0;
		if (!process->target)
			process->target = vacant_target(chooser, process);
		if (!process->target)
			return -ENOMEM;
		process->target->shown.generation = ++chooser->generation;
	}
	process->target->last_seen = chooser->look;
	return 0;
}

/* Two processes may start in one tick of the clock. The parent comes first even then. */
static int by_age(const void *left, const void *right)
{
	const struct known_process *a = *(struct known_process *const *)left;
	const struct known_process *b = *(struct known_process *const *)right;

	if (a->stat.start_time != b->stat.start_time)
		return COMPARE(a->stat.start_time, b->stat.start_time);
	return COMPARE(a->pid, b->pid);
}

/* The servers that we know claim their names first, so that no newcomer takes one of those. */
static int place_members(struct chooser *chooser)
{
	struct process_list *members = &chooser->members;
	int err = 0;

	ARRAY_SORT(members->items, members->count, by_age);
	for (size_t i = 0; i < chooser->target_count; i++)
		chooser->targets[i]->shown.pid_count = 0;
	for (size_t i = 0; i < members->count && !err; i++)
		err = place(chooser, members->items[i], false);
	for (size_t i = 0; i < members->count && !err; i++) {
		struct known_target *target;

		err = place(chooser, members->items[i], true);
		target = members->items[i]->target;
		if (!err)
			err = ARRAY_PUSH(target->shown.pids, target->shown.pid_count,
					 target->pid_capacity, members->items[i]->pid);
	}
	return err;
}

static int by_last_seen_and_name(const void *left, const void *right)
{
	const struct known_target *a = *(struct known_target *const *)left;
	const struct known_target *b = *(struct known_target *const *)right;

	if (a->last_seen != b->last_seen)
		return COMPARE(b->last_seen, a->last_seen);
	return strcmp(a->shown.name, b->shown.name);
}

static int show_targets(struct chooser *chooser, struct chosen *chosen)
{
	size_t count = 0;

	ARRAY_SORT(chooser->targets, chooser->target_count, by_last_seen_and_name);
	if (ARRAY_RESERVE(chooser->shown, chooser->shown_capacity, chooser->target_count + 1))
		return -ENOMEM;
	for (; count < chooser->target_count && chooser->targets[count]->shown.pid_count; count++)
		chooser->shown[count] = &chooser->targets[count]->shown;
	while (chooser->target_count > count + MAX_VACANT)
		free_target(chooser->targets[--chooser->target_count]);
	*chosen = (struct chosen){ chooser->shown, count, chooser->matched };
	return 0;
}

int chooser_look(struct chooser *chooser, struct chosen *chosen, struct error *error)
{
	int err;

	chooser->look++;
	chooser->members.count = 0;
	choice_rules_resolve(chooser->rules, chooser->matched);
	memset(chooser->matched, 0, choice_count(chooser->choice) * sizeof(bool));
	err = list_processes(chooser, error);
	if (!err)
		err = forget_ended(chooser);
	if (!err)
		err = place_members(chooser);
	return err ? err : show_targets(chooser, chosen);
}
