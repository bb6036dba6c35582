// SPDX-License-Identifier: GPL-2.0
/* Matches one process against a choice. It reads only those files of /proc that the items need. */
#include "choice.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cgroup_path.h"
#include "proc.h"
#include "unit_name.h"
#include "util/array.h"
#include "util/base.h"
#include "util/hash.h"
#include "util/slurp.h"
#include "util/str.h"

#define PROGRAM_NAME "perf-prof"
#define CGROUP_MOUNT "/sys/fs/cgroup"
#define DELETED " (deleted)"
/* The kernel cuts the name of a process off at this length. */
#define COMM_LENGTH 15
#define SHORT_CONTAINER_ID 12
#define SHORT_POD_ID 8

#define FIELD(name) offsetof(struct choice, name)

static const struct option_spec specs[] = {
	{ "name", 0, OPTION_LIST, FIELD(names), "GLOB", "the processes of this program" },
	{ "unit", 0, OPTION_LIST, FIELD(units), "UNIT", "the processes of this systemd unit" },
	{ "container", 0, OPTION_LIST, FIELD(containers), "ID",
	  "the processes of the container whose id starts with this" },
	{ "cgroups", 0, OPTION_LIST, FIELD(cgroups), "CGROUPS", "the processes in these cgroups" },
	{ 0 },
};

const struct option_group choice_group = { "Which running processes", specs,
					   sizeof(struct choice) };

/* This is one of the names that --cgroups lists. It is a path, or else an expression. */
struct cgroup_rule {
	size_t item;
	char *path; /* with no slash at either end */
	regex_t pattern;
	bool has_pattern;
};

/* This is one --unit. The two names differ only if the user has given an alias. */
struct unit_rule {
	char given[NAME_MAX + 1], resolved[NAME_MAX + 1];
};

struct choice_rules {
	const struct choice *choice;
	struct unit_rule *units;
	struct cgroup_rule *cgroups;
	size_t cgroup_count, cgroup_capacity;
	char our_file[PATH_MAX];
};

/* This is what has been read of the process that is being judged. */
struct examined_process {
	pid_t pid;
	char program[NAME_MAX + 1]; /* the name that it was started by */
	char file[PATH_MAX]; /* the path of its executable, or "" */
	char *cgroups; /* the text of /proc/PID/cgroup */
	char cgroup[PATH_MAX];
	struct cgroup_owners owners;
};

static const struct option_list *list_of(const struct choice *choice,
					 const struct option_spec *spec)
{
	return (const void *)((const char *)choice + spec->offset);
}

size_t choice_count(const struct choice *choice)
{
	return choice->names.count + choice->units.count + choice->containers.count +
	       choice->cgroups.count;
}

void choice_describe(const struct choice *choice, size_t item, char text[TARGET_NAME_SIZE])
{
	const struct option_spec *spec = specs;

	for (; item >= list_of(choice, spec)->count; spec++)
		item -= list_of(choice, spec)->count;
	snprintf(text, TARGET_NAME_SIZE, "--%s %s", spec->name, list_of(choice, spec)->items[item]);
}

/* Skips the mount in a full path. Under version 1, that includes the folder of a controller. */
static const char *below_mount(const char *path)
{
	struct stat mount, folder;
	char first[PATH_MAX];

	if (!str_starts_with(path, CGROUP_MOUNT) || !strchr("/", path[strlen(CGROUP_MOUNT)]))
		return path;
	path += strlen(CGROUP_MOUNT);
	path += strspn(path, "/");
	snprintf(first, sizeof(first), CGROUP_MOUNT "/%.*s", (int)strcspn(path, "/"), path);
	if (!stat(CGROUP_MOUNT, &mount) && !stat(first, &folder) && mount.st_dev != folder.st_dev)
		path += strcspn(path, "/");
	return path;
}

static int add_cgroup_rule(struct choice_rules *rules, size_t item, const char *name)
{
	struct cgroup_rule *rule =
		ARRAY_APPEND(rules->cgroups, rules->cgroup_count, rules->cgroup_capacity);
	size_t length;

	if (!rule)
		return -ENOMEM;
	name = below_mount(name);
	name += strspn(name, "/");
	for (length = strlen(name); length && name[length - 1] == '/';)
		length--;
	rule->item = item;
	rule->path = strndup(name, length);
	if (!rule->path)
		return -ENOMEM;
	rule->has_pattern = !regcomp(&rule->pattern, rule->path, REG_EXTENDED);
	return 0;
}

static int add_cgroup_rules(struct choice_rules *rules, size_t item, const char *text,
			    struct error *error)
{
	char *copy = strdup(text), *rest = copy;
	int err = copy ? 0 : -ENOMEM;

	while (rest && !err) {
		const char *name = strsep(&rest, ",");

		if (*name)
			err = add_cgroup_rule(rules, item, name);
		else
			err = error_usage(error, "--cgroups has an empty name in \"%s\"", text);
	}
	free(copy);
	return err;
}

static int check_items(const struct choice *choice, struct error *error)
{
	for (const struct option_spec *spec = specs; spec->name; spec++) {
		for (size_t i = 0; i < list_of(choice, spec)->count; i++) {
			if (!*list_of(choice, spec)->items[i])
				return error_usage(error, "--%s is empty", spec->name);
		}
	}
	for (size_t i = 0; i < choice->containers.count; i++) {
		const char *id = choice->containers.items[i];

		if (id[strspn(id, "0123456789abcdef")] || strlen(id) > CONTAINER_ID_LENGTH)
			return error_usage(
				error,
				"--container takes the start of a container's id, not \"%s\"\n"
				"  \"docker ps\", \"podman ps\" and \"crictl ps\" list the ids",
				id);
	}
	return 0;
}

static void read_file_name(pid_t pid, char file[PATH_MAX])
{
	char link[32];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	length = readlink(link, file, PATH_MAX - 1);
	file[MAX(length, 0)] = '\0';
	/* An upgrade replaces the file of a server that is running. */
	length -= (ssize_t)strlen(DELETED);
	if (length > 0 && !strcmp(file + length, DELETED))
		file[length] = '\0';
}

int choice_rules_new(struct choice_rules **result, const struct choice *choice, struct error *error)
{
	size_t first = choice_count(choice) - choice->cgroups.count;
	struct choice_rules *rules = calloc(1, sizeof(*rules));
	int err = rules ? check_items(choice, error) : -ENOMEM;

	if (!err && !(rules->units = calloc(choice->units.count + 1, sizeof(*rules->units))))
		err = -ENOMEM;
	for (size_t i = 0; i < choice->units.count && !err; i++)
		unit_name_complete(choice->units.items[i], rules->units[i].given);
	for (size_t i = 0; i < choice->cgroups.count && !err; i++)
		err = add_cgroup_rules(rules, first + i, choice->cgroups.items[i], error);
	if (err) {
		choice_rules_free(rules);
		return err;
	}
	rules->choice = choice;
	read_file_name(getpid(), rules->our_file);
	*result = rules;
	return 0;
}

void choice_rules_free(struct choice_rules *rules)
{
	if (!rules)
		return;
	for (size_t i = 0; i < rules->cgroup_count; i++) {
		if (rules->cgroups[i].has_pattern)
			regfree(&rules->cgroups[i].pattern);
		free(rules->cgroups[i].path);
	}
	free(rules->cgroups);
	free(rules->units);
	free(rules);
}

void choice_rules_resolve(struct choice_rules *rules, const bool *matched)
{
	for (size_t i = 0; i < rules->choice->units.count; i++) {
		struct unit_rule *rule = &rules->units[i];

		if (matched[rules->choice->names.count + i])
			continue;
		memcpy(rule->resolved, rule->given, sizeof(rule->resolved));
		unit_name_resolve(rule->resolved);
	}
}

/* The rest of a name that was cut off is in the file's, or in that of a link or a script. */
static void read_program(struct examined_process *process, const char *comm)
{
	const char *whole = comm;
	char *arguments = NULL;
	size_t size = 0;

	read_file_name(process->pid, process->file);
	if (strlen(comm) == COMM_LENGTH) {
		if (str_starts_with(basename(process->file), comm))
			whole = basename(process->file);
		else
			arguments = slurp(AT_FDCWD, &size, "/proc/%d/cmdline", process->pid);
	}
	for (size_t at = 0; at < size && whole == comm; at += strlen(arguments + at) + 1) {
		if (str_starts_with(basename(arguments + at), comm))
			whole = basename(arguments + at);
	}
	/* A server that rewrites its arguments puts other words after its name. */
	snprintf(process->program, sizeof(process->program), "%.*s",
		 (int)(strlen(comm) + strcspn(whole + strlen(comm), arguments ? " :" : "")), whole);
	free(arguments);
}

static void read_cgroups(struct examined_process *process)
{
	process->cgroups = slurp(AT_FDCWD, NULL, "/proc/%d/cgroup", process->pid);
	cgroup_path_main(process->cgroups ? process->cgroups : "", process->cgroup);
	process->owners = cgroup_path_owners(process->cgroup);
}

static bool is_in_our_container(const struct cgroup_owners *owners)
{
	struct examined_process self = { .pid = getpid() };

	read_cgroups(&self);
	free(self.cgroups);
	return !strcmp(self.owners.container, owners->container);
}

/* Kubernetes gives a container a new id when it restarts it, but the pod keeps its own. */
static void name_by_program(const struct examined_process *process, const char *program,
			    struct choice_match *match)
{
	const struct cgroup_owners *owners = &process->owners;
	const char *instance = strchr(owners->unit, '@');
	size_t size = sizeof(match->name);

	match->is_named_by_program = true;
	if (*owners->pod && !is_in_our_container(owners))
		snprintf(match->name, size, "%.128s@pod-%.*s", program, SHORT_POD_ID, owners->pod);
	else if (instance && !str_starts_with(owners->unit, "user@"))
		snprintf(match->name, size, "%.128s%.*s", program,
			 (int)MIN(strrchr(instance, '.') - instance, 100), instance);
	else if (*owners->container && !is_in_our_container(owners))
		snprintf(match->name, size, "%.128s@%.*s", program, SHORT_CONTAINER_ID,
			 owners->container);
	else
		snprintf(match->name, size, "%s", program);
}

/* A slice or a cgroup may hold many servers. Each is a target, with the name of its own place. */
static void name_by_place(const struct examined_process *process, const char *cgroup,
			  struct choice_match *match)
{
	const struct cgroup_owners *owners = &process->owners;
	bool is_in_service = str_equal(strrchr(owners->unit, '.'), ".service") &&
			     !str_starts_with(owners->unit, "user@");

	if (*owners->pod || !cgroup[1] || (*owners->container && !is_in_service))
		name_by_program(process, process->program, match);
	else if (is_in_service || str_equal(owners->unit, basename(cgroup)))
		snprintf(match->name, sizeof(match->name), "%s", owners->unit);
	else
		snprintf(match->name, sizeof(match->name), "%.*s", TARGET_NAME_SIZE - 1,
			 cgroup + 1);
}

/* Returns that one of the process's names which matches, or NULL. */
static const char *match_name(const struct examined_process *process, const char *glob)
{
	if (!fnmatch(glob, process->program, 0))
		return process->program;
	if (!*process->file)
		return NULL;
	if (strchr(glob, '/'))
		return fnmatch(glob, process->file, 0) ? NULL : process->program;
	return fnmatch(glob, basename(process->file), 0) ? NULL : basename(process->file);
}

/* A cgroup covers those below it. */
static bool covers(const struct cgroup_rule *rule, const char *cgroup)
{
	char path[PATH_MAX], *slash;
	regmatch_t found;

	snprintf(path, sizeof(path), "%s", cgroup + 1);
	do {
		if (!*rule->path || !strcmp(path, rule->path))
			return true;
		if (rule->has_pattern && *path && !regexec(&rule->pattern, path, 1, &found, 0) &&
		    !found.rm_so && !path[found.rm_eo])
			return true;
		slash = strrchr(path, '/');
		if (slash)
			*slash = '\0';
	} while (slash);
	return false;
}

/* Leaves the cgroup that matched in `path`. Under version 1 it may be of any hierarchy. */
static bool match_cgroup(const struct examined_process *process, const struct cgroup_rule *rule,
			 char path[PATH_MAX])
{
	const char *text = process->cgroups ? process->cgroups : "";

	while (cgroup_path_next(&text, path)) {
		if (covers(rule, path))
			return true;
	}
	return false;
}

static bool match_unit(const struct examined_process *process, const struct unit_rule *rule)
{
	return cgroup_path_in_unit(process->cgroup, rule->given) ||
	       cgroup_path_in_unit(process->cgroup, rule->resolved);
}

/* A unit is called what the user calls it, which is the same on every distribution. */
static void name_by_unit(const struct examined_process *process, const struct unit_rule *rule,
			 struct choice_match *match)
{
	name_by_place(process, process->cgroup, match);
	if (!strcmp(match->name, rule->resolved))
		snprintf(match->name, sizeof(match->name), "%s", rule->given);
}

/* The first item that matches gives the name. */
static void match_places(const struct choice_rules *rules, const struct examined_process *process,
			 struct choice_match *match, bool *matched)
{
	const struct choice *choice = rules->choice;
	size_t item = choice->names.count;
	char path[PATH_MAX];

	for (size_t i = 0; i < choice->units.count; i++, item++) {
		if (!match_unit(process, &rules->units[i]))
			continue;
		matched[item] = true;
		if (!*match->name)
			name_by_unit(process, &rules->units[i], match);
	}
	for (size_t i = 0; i < choice->containers.count; i++, item++) {
		if (!str_starts_with(process->owners.container, choice->containers.items[i]))
			continue;
		matched[item] = true;
		if (!*match->name)
			snprintf(match->name, sizeof(match->name), "%.*s", SHORT_CONTAINER_ID,
				 process->owners.container);
	}
	for (size_t i = 0; i < rules->cgroup_count; i++) {
		if (!match_cgroup(process, &rules->cgroups[i], path))
			continue;
		matched[rules->cgroups[i].item] = true;
		if (!*match->name)
			name_by_place(process, path, match);
	}
}

static bool is_perf_prof(const struct choice_rules *rules, const struct examined_process *process,
			 const char *comm)
{
	if (process->pid == getpid() || str_equal(comm, PROGRAM_NAME) ||
	    str_equal(comm, GUARDIAN_NAME))
		return true;
	return str_equal(basename(process->file), PROGRAM_NAME) ||
	       (*process->file && !strcmp(process->file, rules->our_file));
}

static bool match_any(const struct choice_rules *rules, struct examined_process *process,
		      struct choice_match *match, bool *matched)
{
	const struct choice *choice = rules->choice;
	const char *program = NULL;

	for (size_t i = 0; i < choice->names.count; i++) {
		const char *name = match_name(process, choice->names.items[i]);

		matched[i] |= name != NULL;
		if (!program)
			program = name;
	}
	if (!program && choice->names.count == choice_count(choice))
		return false;
	read_cgroups(process);
	match_places(rules, process, match, matched);
	if (program && !*match->name)
		name_by_program(process, program, match);
	free(process->cgroups);
	return *match->name != '\0';
}

bool choice_rules_match(const struct choice_rules *rules, pid_t pid, const char *comm,
			struct choice_match *match, bool *matched)
{
	struct examined_process process = { .pid = pid };
	const char *unit = process.owners.unit;

	*match = (struct choice_match){ .name = "" };
	read_program(&process, comm);
	if (is_perf_prof(rules, &process, comm) || !match_any(rules, &process, match, matched))
		return false;
	match->cgroup = hash_bytes(process.cgroup, strlen(process.cgroup), 0);
	if (str_equal(strrchr(unit, '.'), ".service"))
		match->unit = hash_bytes(unit, strlen(unit), 0);
	return true;
}

bool process_target_name(pid_t pid, char name[TARGET_NAME_SIZE])
{
	struct examined_process process = { .pid = pid };
	char *comm = process_name(pid);
	struct choice_match match;

	if (!comm)
		return false;
	read_program(&process, comm);
	read_cgroups(&process);
	name_by_program(&process, process.program, &match);
	memcpy(name, match.name, TARGET_NAME_SIZE);
	free(process.cgroups);
	free(comm);
	return true;
}
