// SPDX-License-Identifier: GPL-2.0
/* Makes and removes probes. Each run has a group of its own, named after its process. */
#include "dynevent.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/slurp.h"
#include "util/str.h"

#define GROUP_PREFIX "perf_prof_"
#define MAX_PROBE_NAME 150
/* This many calls may be under way at once. The default runs out as soon as a few of them sleep. */
#define KRETPROBE_INSTANCES "1024"

static const char *const control_files[PROBE_KINDS] = {
	[PROBE_KERNEL] = "kprobe_events",
	[PROBE_USER] = "uprobe_events",
};

static bool is_ours(const struct dynevents *dynevents, const char *name)
{
	size_t length = strlen(dynevents->group);

	return !strncmp(name, dynevents->group, length) && name[length] == '/';
}

/* Its owner may live in another PID namespace, but then the kernel refuses: the probe is busy. */
static bool is_orphan(const struct dynevents *dynevents, const char *name)
{
	pid_t owner;

	if (!str_starts_with(name, GROUP_PREFIX) || is_ours(dynevents, name))
		return false;
	owner = (pid_t)strtol(name + strlen(GROUP_PREFIX), NULL, 10);
	return owner > 0 && (owner == getpid() || (kill(owner, 0) && errno == ESRCH));
}

/*
 * In eventfs, the cached dentries of a removed event keep its records allocated, and their
 * stale pointers would hide leaks from a later scan. A lookup of the group drops those dentries.
 */
static void remove_probe(const struct tracefs *tracefs, enum probe_kind kind, const char *name)
{
	char text[sizeof("events/") + MAX_PROBE_NAME];

	snprintf(text, sizeof(text), "-:%s", name);
	tracefs_append(tracefs, control_files[kind], text);
	snprintf(text, sizeof(text), "events/%.*s", (int)strcspn(name, "/"), name);
	tracefs_has(tracefs, text);
}

static void remove_where(const struct dynevents *dynevents,
			 bool (*chosen)(const struct dynevents *dynevents, const char *name))
{
	for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++) {
		char *text = slurp(dynevents->tracefs->fd, NULL, "%s", control_files[kind]);
		char *rest = text, *line, name[MAX_PROBE_NAME + 1];

		while ((line = strsep(&rest, "\n"))) {
			if (sscanf(line, "%*[^:]:%150s", name) == 1 && chosen(dynevents, name))
				remove_probe(dynevents->tracefs, kind, name);
		}
		free(text);
	}
}

void dynevent_init(struct dynevents *dynevents, const struct tracefs *tracefs)
{
	*dynevents = (struct dynevents){ .tracefs = tracefs };
	snprintf(dynevents->group, sizeof(dynevents->group), GROUP_PREFIX "%d_%" PRIx32, getpid(),
		 (uint32_t)clock_now());
	remove_where(dynevents, is_orphan);
}

void dynevent_remove(struct dynevents *dynevents)
{
	if (dynevents->count)
		remove_where(dynevents, is_ours);
	dynevents->count = 0;
}

int dynevent_available(const struct tracefs *tracefs, enum probe_kind kind)
{
	int fd = openat(tracefs->fd, control_files[kind], O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? -ENOENT : -EACCES;
	close(fd);
	return 0;
}

int dynevent_add(struct dynevents *dynevents, enum probe_kind kind, bool on_return,
		 const char *place, const char *fetch, struct probe_name *name)
{
	const char *return_type = kind == PROBE_KERNEL ? "r" KRETPROBE_INSTANCES : "r";
	char *line;
	int err;

	/* A space or a newline would let the rest be read as something else. */
	if (place[strcspn(place, " \t\n\r#")])
		return -EINVAL;
	/* kprobe_profile shows no groups, so the name alone must tell whose it is. */
	if (!*name->text)
		snprintf(name->text, sizeof(name->text), "%.40s:p%d_%u", dynevents->group, getpid(),
			 dynevents->count++);
	if (asprintf(&line, "%s:%s/%s %s %s", on_return ? return_type : "p", dynevents->group,
		     strchr(name->text, ':') + 1, place, fetch) < 0)
		return -ENOMEM;
	err = tracefs_append(dynevents->tracefs, control_files[kind], line);
	free(line);
	return err;
}

uint64_t dynevent_missed(const struct dynevents *dynevents, const struct probe_name *name)
{
	char *text = slurp(dynevents->tracefs->fd, NULL, "kprobe_profile"), *rest = text, *line;
	const char *wanted = strchr(name->text, ':');
	uint64_t total = 0;

	while (wanted && (line = strsep(&rest, "\n"))) {
		line += strspn(line, " ");
		if (!strcmp(strsep(&line, " "), wanted + 1) && line)
			total += strtoull(strrchr(line, ' ') ? strrchr(line, ' ') : line, NULL, 10);
	}
	free(text);
	return total;
}
