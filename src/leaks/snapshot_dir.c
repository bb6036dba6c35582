// SPDX-License-Identifier: GPL-2.0
/*
 * Names, writes and prunes snapshots. It removes only files that this run wrote, never its first,
 * and only once a newer one is safely on disk.
 */
#include "snapshot_dir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/snapshot.h"
#include "util/array.h"
#include "util/clock.h"
#include "util/outfile.h"

void snapshot_dir_release(struct snapshot_dir *dir)
{
	for (size_t i = 0; i < dir->count; i++)
		free(dir->paths[i]);
	free(dir->paths);
}

/*
 * The name is in UTC, since local time goes backwards once a year. It is NULL if memory runs out.
 */
static char *path_at(const struct snapshot_dir *dir, uint64_t wall_time)
{
	bool has_slash = dir->folder[strlen(dir->folder) - 1] == '/';
	time_t seconds = (time_t)(wall_time / SECOND);
	char date[32], *path;
	struct tm parts;

	strftime(date, sizeof(date), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &parts));
	if (asprintf(&path, "%s%sperf-prof-%s.%06" PRIu64 "Z.json", dir->folder,
		     has_slash ? "" : "/", date, wall_time % SECOND / MICROSECOND) < 0)
		return NULL;
	return path;
}

/* Makes the folders that lead to a file. */
static int make_folders(char *path, struct error *error)
{
	int err = 0;

	for (char *slash = path; !err && (slash = strchr(slash + 1, '/')); *slash = '/') {
		struct stat existing;

		*slash = '\0';
		if (stat(path, &existing) && mkdir(path, 0777) && errno != EEXIST)
			err = error_system(
				error,
				"cannot make the folder %s: %m\n  give --snapshot-dir another",
				path);
	}
	return err;
}

int snapshot_dir_open(struct snapshot_dir *dir, struct error *error)
{
	char *path = path_at(dir, clock_read(CLOCK_REALTIME));
	int err = path ? make_folders(path, error) : -ENOMEM;

	if (!err && (err = outfile_check(path, error)))
		error_write(
			error, false,
			"cannot write snapshots in %s: %s\n  give --snapshot-dir another folder",
			dir->folder, strerror(-err));
	free(path);
	return err;
}

static int write_snapshot(const char *path, const struct profile *profile, struct error *error)
{
	struct outfile file;
	int err = outfile_open(&file, path, OUTFILE_PRIVATE, error);

	if (!err)
		err = snapshot_write(profile, file.stream);
	if (!err)
		err = outfile_commit(&file, error);
	outfile_abandon(&file);
	return err;
}

/* Removes the second oldest snapshot. It is no failure if its user has taken it away meanwhile. */
static int prune(struct snapshot_dir *dir, struct error *error)
{
	char *path = dir->paths[1];
	int err = 0;

	if (unlink(path) && errno != ENOENT)
		err = error_system(error, "cannot remove %s for --snapshot-keep: %m", path);
	free(path);
	dir->count--;
	memmove(dir->paths + 1, dir->paths + 2, (dir->count - 1) * sizeof(*dir->paths));
	return err;
}

int snapshot_dir_add(struct snapshot_dir *dir, const struct profile *profile,
		     const struct log *notes, struct error *error)
{
	char *path = path_at(dir, profile->time + (uint64_t)profile->origin.wall_offset);
	int err = path ? ARRAY_RESERVE(dir->paths, dir->capacity, dir->count + 1) : -ENOMEM;

	if (!err)
		err = write_snapshot(path, profile, error);
	if (!err)
		log_printf(notes, "wrote the snapshot %s", path);
	if (err || !dir->keep) {
		free(path);
		return err;
	}
	dir->paths[dir->count++] = path;
	return dir->count > dir->keep ? prune(dir, error) : 0;
}
