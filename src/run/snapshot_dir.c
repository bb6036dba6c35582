/*
 * Names, writes and prunes snapshots. It removes only files that this run wrote, never its first,
 * and only once a newer one is safely on disk.
 */
#include "snapshot_dir.h"

#include <bsd/sys/queue.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/snapshot.h"
#include "util/clock.h"
#include "util/outfile.h"

struct page {
	STAILQ_ENTRY(page) link;
	char *path;
};

struct album {
	const char *folder;
	uint64_t keep, count;
	STAILQ_HEAD(, page) removable; /* oldest first */
};

struct album *album_new(const char *folder, uint64_t keep)
{
	struct album *album = malloc(sizeof(*album));

	if (album) {
		*album = (struct album){ folder, keep };
		STAILQ_INIT(&album->removable);
	}
	return album;
}

static void forget_oldest(struct album *album)
{
	struct page *page = STAILQ_FIRST(&album->removable);

	STAILQ_REMOVE_HEAD(&album->removable, link);
	free(page->path);
	free(page);
}

void album_free(struct album *album)
{
	while (album && !STAILQ_EMPTY(&album->removable))
		forget_oldest(album);
	free(album);
}

/* In UTC, since local time goes backwards once a year. NULL if memory runs out. */
static char *path_at(const struct album *album, uint64_t wall_time)
{
	bool has_slash = album->folder[strlen(album->folder) - 1] == '/';
	time_t seconds = (time_t)(wall_time / SECOND);
	char date[32], *path;
	struct tm parts;

	strftime(date, sizeof(date), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &parts));
	if (asprintf(&path, "%s%sperf-prof-%s.%06" PRIu64 "Z.json", album->folder,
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

int album_open(struct album *album, struct error *error)
{
	char *path = path_at(album, clock_read(CLOCK_REALTIME));
	int err = path ? make_folders(path, error) : -ENOMEM;

	if (!err && (err = outfile_check(path, error)))
		error_write(
			error, false,
			"cannot write snapshots in %s: %s\n  give --snapshot-dir another folder",
			album->folder, strerror(-err));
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

/* A snapshot that its user has taken away meanwhile is no failure. */
static int prune(struct album *album, struct error *error)
{
	const char *path;
	int err = 0;

	if (album->count <= album->keep)
		return 0;
	path = STAILQ_FIRST(&album->removable)->path;
	if (unlink(path) && errno != ENOENT)
		err = error_system(error, "cannot remove %s for --snapshot-keep: %m", path);
	forget_oldest(album);
	album->count--;
	return err;
}

int album_add(struct album *album, const struct profile *profile, const struct notes *notes,
	      struct error *error)
{
	char *path = path_at(album, profile->time + (uint64_t)profile->origin.wall_offset);
	struct page *page = malloc(sizeof(*page));
	int err = path && page ? write_snapshot(path, profile, error) : -ENOMEM;

	if (!err)
		notes_say(notes, "wrote the snapshot %s", path);
	if (err || !album->count++ || !album->keep) {
		free(path);
		free(page);
		return err;
	}
	page->path = path;
	STAILQ_INSERT_TAIL(&album->removable, page, link);
	return prune(album, error);
}
