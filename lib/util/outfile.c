// SPDX-License-Identifier: GPL-2.0
/* Writes files by rename. */
#include "outfile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base.h"
#include "clock.h"
#include "units.h"

/* Returns the descriptor of ours that the path stands for, or -1. */
static int named_descriptor(const char *path)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };
	uint64_t number;

	if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (!strcmp(path, "/dev/stderr"))
		return STDERR_FILENO;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		size_t length = strlen(folders[i]);

		if (!strncmp(path, folders[i], length) &&
		    !units_parse_number(path + length, &number) && number <= INT_MAX)
			return (int)number;
	}
	return -1;
}

bool outfile_is_stdout(const char *path)
{
	return named_descriptor(path) == STDOUT_FILENO;
}

/* Returns the length of the folder that a path begins with, its last slash included. */
static int folder_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (int)(slash - path) + 1 : 0;
}

/*
 * Finds the file, and returns "". If it does not exist, finds its folder, and returns its name
 * there. Returns NULL if neither exists.
 */
static const char *locate(const char *path, struct stat *found)
{
	int fd = named_descriptor(path), length = folder_length(path);
	char folder[PATH_MAX];

	if (fd >= 0)
		return fstat(fd, found) ? NULL : "";
	if (!stat(path, found))
		return "";
	snprintf(folder, sizeof(folder), "%.*s.", length, path);
	return path[length] && !stat(folder, found) ? path + length : NULL;
}

bool outfile_replaces(const char *path, const char *other)
{
	struct stat ours, theirs;
	const char *our_name = named_descriptor(path) < 0 ? locate(path, &ours) : NULL;
	const char *their_name = our_name ? locate(other, &theirs) : NULL;

	return their_name && (*our_name || S_ISREG(ours.st_mode)) && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino && !strcmp(our_name, their_name);
}

/* A descriptor that closes on exec was not handed to us: it is some file of our own. */
static int copy_inherited(int fd)
{
	if (!fcntl(fd, F_GETFD))
		return fcntl(fd, F_DUPFD_CLOEXEC, 0);
	errno = EBADF;
	return -1;
}

static int fail(const char *path, struct error *error)
{
	int err = error_system(error, "cannot write %s: %m", strcmp(path, "-") ? path : "stdout");

	if (err == -ENOSPC || err == -EDQUOT || err == -EFBIG)
		error_append(error, "\n  make room, or write somewhere else");
	else if (err == -ENOENT)
		error_append(error, "\n  make its folder first");
	return err;
}

static int open_temporary(struct outfile *file, enum outfile_access access)
{
	int folder = folder_length(file->path), fd;

	if (asprintf(&file->temporary, "%.*s.perf-prof-%d-%" PRIx64, folder, file->path, gettid(),
		     clock_now()) < 0) {
		file->temporary = NULL;
		return -1;
	}
	fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		  access == OUTFILE_PRIVATE ? 0600 : 0666);
	if (fd < 0) {
		free(file->temporary);
		file->temporary = NULL;
	}
	return fd;
}

int outfile_open(struct outfile *file, const char *path, enum outfile_access access,
		 struct error *error)
{
	int fd = named_descriptor(path), err;
	struct stat old;

	*file = (struct outfile){ .path = path };
	if (!*path)
		return error_usage(error, "the name of an output file is empty");
	if (fd >= 0)
		fd = copy_inherited(fd);
	else if (lstat(path, &old) || S_ISREG(old.st_mode))
		fd = open_temporary(file, access);
	else if (S_ISLNK(old.st_mode))
		return error_set(error, -ELOOP,
				 "%s is a symbolic link, and outputs never follow one\n"
				 "  remove it, or name the file that it points to",
				 path);
	else
		fd = open(path, O_WRONLY | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

	file->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (file->stream)
		return 0;
	err = fail(path, error);
	close_if_open(fd);
	outfile_abandon(file);
	return err;
}

int outfile_check(const char *path, struct error *error)
{
	struct outfile file;
	struct stat old;
	int err;

	/* Opening a pipe would wait for its reader, and closing it would send that reader away. */
	if (!lstat(path, &old) && S_ISFIFO(old.st_mode))
		return 0;
	err = outfile_open(&file, path, OUTFILE_PRIVATE, error);
	outfile_abandon(&file);
	return err;
}

int outfile_publish(struct outfile *file, struct error *error)
{
	if (fflush(file->stream) || ferror(file->stream))
		return fail(file->path, error);
	if (file->temporary && (fsync(fileno(file->stream)) || rename(file->temporary, file->path)))
		return fail(file->path, error);
	free(file->temporary);
	file->temporary = NULL;
	return 0;
}

int outfile_commit(struct outfile *file, struct error *error)
{
	int err = outfile_publish(file, error);

	outfile_abandon(file);
	return err;
}

void outfile_abandon(struct outfile *file)
{
	if (file->stream)
		fclose(file->stream);
	if (file->temporary)
		unlink(file->temporary);
	free(file->temporary);
	*file = (struct outfile){ .path = file->path };
}
