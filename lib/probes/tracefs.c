// SPDX-License-Identifier: GPL-2.0
/* Finds or mounts tracefs, and reads its events. All access is relative to one descriptor. */
#include "tracefs.h"

#include <dirent.h>
#include <event-parse.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "perf/evsel.h"
#include "util/base.h"
#include "util/slurp.h"

#define DEFAULT_PLACE "/sys/kernel/tracing"

/* Returns a descriptor, or a negative errno: -ENOENT if what is there is not tracefs. */
static int open_root(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs kind;

	if (fd < 0)
		return error_from_errno();
	if (!fstatfs(fd, &kind) && kind.f_type == TRACEFS_MAGIC)
		return fd;
	close(fd);
	return -ENOENT;
}

static int find_mounted(struct tracefs *tracefs)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *entry;
	int fd = -ENOENT;

	while (fd < 0 && mounts && (entry = getmntent(mounts))) {
		if (strcmp(entry->mnt_type, "tracefs") != 0)
			continue;
		fd = open_root(entry->mnt_dir);
		if (fd >= 0)
			tracefs->path = strdup(entry->mnt_dir);
	}
	if (mounts)
		endmntent(mounts);
	return fd;
}

/*
 * Runs on a thread of its own, whose mount namespace ends with it. The descriptor keeps the
 * mount alive, and neither we nor a launched command have left the usual namespace.
 */
static void *mount_privately(void *result)
{
	if (unshare(CLONE_NEWNS) ||
	    (mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) && errno != EINVAL) ||
	    mount("tracefs", DEFAULT_PLACE, "tracefs", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
		*(int *)result = error_from_errno();
	else
		*(int *)result = open_root(DEFAULT_PLACE);
	return NULL;
}

static int refuse(int failure, bool mounted, struct error *error)
{
	if (failure == -EMFILE || failure == -ENOMEM)
		return error_set(error, failure, "cannot open tracefs: %s", strerror(-failure));
	if (failure != -EPERM && failure != -EACCES)
		return error_set(error, failure,
				 "cannot mount tracefs: %s\n"
				 "  the kernel needs CONFIG_FTRACE and CONFIG_EVENT_TRACING",
				 strerror(-failure));
	if (mounted)
		return error_set(error, failure,
				 "no right to read tracefs, where the kernel describes its events\n"
				 "  run as root, or with CAP_DAC_READ_SEARCH and %s",
				 evsel_capability());
	return error_set(
		error, failure,
		"no right to mount tracefs, where the kernel describes its events\n"
		"  run as root, or with CAP_SYS_ADMIN; in a container, bind " DEFAULT_PLACE);
}

int tracefs_open(struct tracefs *tracefs, struct error *error)
{
	pthread_t thread;
	bool mounted;
	int err;

	tracefs->path = NULL;
	tracefs->fd = find_mounted(tracefs);
	mounted = tracefs->fd != -ENOENT;
	if (!mounted) {
		err = pthread_create(&thread, NULL, mount_privately, &tracefs->fd);
		if (err)
			return error_set(error, -err, "cannot start a thread: %s", strerror(err));
		pthread_join(thread, NULL);
	}
	err = tracefs->fd < 0 ? tracefs->fd : 0;
	if (!err && faccessat(tracefs->fd, "events/header_page", R_OK, AT_EACCESS) &&
	    errno == EACCES)
		err = -EACCES;
	if (!err)
		return 0;
	tracefs_close(tracefs);
	return refuse(err, mounted, error);
}

void tracefs_close(struct tracefs *tracefs)
{
	close_if_open(tracefs->fd);
	free(tracefs->path);
	*tracefs = (struct tracefs){ .fd = -1 };
}

bool tracefs_has(const struct tracefs *tracefs, const char *path)
{
	return !faccessat(tracefs->fd, path, F_OK, AT_EACCESS);
}

static int is_subfolder(const struct dirent *entry)
{
	return entry->d_type == DT_DIR && entry->d_name[0] != '.';
}

struct event_walk {
	const struct tracefs *tracefs;
	const char *pattern;
	int (*visit)(void *context, const char *event);
	void *context;
};

/* Visits the events of a system; or, with none, of every system that could match. */
static int walk_folder(const struct event_walk *walk, const char *system)
{
	char path[PATH_MAX], event[2 * NAME_MAX + 2], wanted[NAME_MAX + 1] = "*";
	const char *colon = strchr(walk->pattern, ':');
	struct dirent **entries;
	int count, result = 0;

	if (colon)
		snprintf(wanted, sizeof(wanted), "%.*s", (int)(colon - walk->pattern),
			 walk->pattern);
	snprintf(path, sizeof(path), "events/%s", system ? system : "");
	count = scandirat(walk->tracefs->fd, path, &entries, is_subfolder, alphasort);
	if (count < 0)
		return errno == ENOENT ? 0 : error_from_errno();
	for (int i = 0; i < count; free(entries[i++])) {
		const char *name = entries[i]->d_name;

		if (result)
			continue;
		if (system) {
			snprintf(event, sizeof(event), "%s:%s", system, name);
			if (!fnmatch(walk->pattern, event, 0))
				result = walk->visit(walk->context, event);
		} else if (strcmp(name, "ftrace") != 0 && !fnmatch(wanted, name, 0)) {
			result = walk_folder(walk, name);
		}
	}
	free(entries);
	return result;
}

int tracefs_visit_events(const struct tracefs *tracefs, const char *pattern,
			 int (*visit)(void *context, const char *event), void *context)
{
	return walk_folder(&(struct event_walk){ tracefs, pattern, visit, context }, NULL);
}

char *tracefs_format_text(const struct tracefs *tracefs, const char *event)
{
	int system = (int)strcspn(event, ":");

	return slurp(tracefs->fd, NULL, "events/%.*s/%s/format", system, event,
		     event + system + (event[system] != '\0'));
}

struct tep_handle *tracefs_new_parser(void)
{
	struct tep_handle *parser = tep_alloc();
	enum tep_endian order = tep_is_bigendian() ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN;

	if (!parser)
		return NULL;
	tep_set_loglevel(TEP_LOG_NONE);
	tep_set_long_size(parser, sizeof(long));
	tep_set_page_size(parser, getpagesize());
	tep_set_file_bigendian(parser, order);
	tep_set_local_bigendian(parser, order);
	return parser;
}

int tracefs_load_format(const struct tracefs *tracefs, struct tep_handle *parser, const char *event,
			struct tep_event **format, struct error *error)
{
	char *text = tracefs_format_text(tracefs, event), system[NAME_MAX + 1];
	size_t length = strcspn(event, ":");

	if (!text)
		return error_system(error, "cannot read the format of %s: %m", event);
	snprintf(system, sizeof(system), "%.*s", (int)length, event);
	*format = tep_find_event_by_name(parser, system, event + length + 1);
	/* A print format that libtraceevent cannot parse does not matter: the fields are enough. */
	if (!*format && tep_parse_format(parser, format, text, strlen(text), system)) {
		char *print_format = strstr(text, "print fmt:");

		if (print_format)
			snprintf(print_format, strlen(print_format) + 1, "print fmt: \"\"");
		if (tep_parse_format(parser, format, text, strlen(text), system))
			*format = NULL;
		else
			(*format)->flags |= TEP_EVENT_FL_FAILED;
	}
	free(text);
	return *format ? 0 : error_set(error, -EPROTO, "cannot parse the format of %s", event);
}

int tracefs_append(const struct tracefs *tracefs, const char *file, const char *line)
{
	int fd = openat(tracefs->fd, file, O_WRONLY | O_APPEND | O_CLOEXEC), err;

	if (fd < 0)
		return error_from_errno();
	err = write(fd, line, strlen(line)) < 0 ? error_from_errno() : 0;
	close(fd);
	return err;
}
