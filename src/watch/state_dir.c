// SPDX-License-Identifier: GPL-2.0
/* We may be root, so below the state folder no link is followed, and only our own files go. */
#include "state_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "formats/snapshot.h"
#include "proc/proc.h"
#include "served_name.h"
#include "util/array.h"
#include "util/base.h"
#include "util/outfile.h"
#include "util/str.h"
#include "util/units.h"

#define SNAPSHOT_PATTERN "perf-prof-????????T??????.??????Z*.json"
#define TEMPORARY_PREFIX ".perf-prof-"
/* This file marks a folder as a target's, since the user may keep others beside it. */
#define MARK ".watched"
/* Each container has a name of its own, so only this many folders may be without a tracer. */
#define MAX_UNUSED_FOLDERS 100
/* The ends of each kind may take this share of the snapshots that are kept. */
#define ENDS_SHARE 4

static const char *const suffixes[OCCASIONS] = {
	[OCCASION_ROUTINE] = ".json",
	[OCCASION_END] = "-ended.json",
	[OCCASION_OOM_KILL] = "-oom-killed.json",
};

char *state_dir_default(void)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	char *path;

	if (geteuid() == 0)
		return strdup("/var/lib/perf-prof");
	if (str_starts_with(state, "/"))
		return asprintf(&path, "%s/perf-prof", state) < 0 ? NULL : path;
	return !home || asprintf(&path, "%s/.local/state/perf-prof", home) < 0 ? NULL : path;
}

/* A failure shows when the last folder is opened. */
static int make_folders(const char *path)
{
	char part[PATH_MAX];

	for (const char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
		snprintf(part, sizeof(part), "%.*s", (int)(slash - path), path);
		if (slash[1])
			mkdir(part, 0755);
	}
	return mkdir(path, 0700) && errno != EEXIST ? -1 : 0;
}

int state_dir_open(const char *path, struct error *error)
{
	int fd = make_folders(path) ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), err;

	if (fd >= 0 && !faccessat(fd, ".", W_OK | X_OK, AT_EACCESS))
		return fd;
	err = error_system(
		error, "cannot keep snapshots in %s: %m\n  give --state-dir another folder", path);
	close_if_open(fd);
	return err;
}

/* Returns a descriptor, or a negative errno. */
static int open_own_folder(int state, const char *name)
{
	int fd = openat(state, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat folder;

	if (fd < 0)
		return error_from_errno();
	if (!fstat(fd, &folder) && folder.st_uid == geteuid())
		return fd;
	close(fd);
	return -EPERM;
}

struct folder_listing {
	struct dirent **entries; /* They are in the order of their names. */
	int count;
};

static struct folder_listing list_folder(int fd, int (*is_listed)(const struct dirent *entry))
{
	struct folder_listing listing = { 0 };

	listing.count = scandirat(fd, ".", &listing.entries, is_listed, alphasort);
	return listing;
}

static void listing_release(struct folder_listing *listing)
{
	for (int i = 0; i < listing->count; i++)
		free(listing->entries[i]);
	free(listing->entries);
}

static int is_snapshot(const struct dirent *entry)
{
	return !fnmatch(SNAPSHOT_PATTERN, entry->d_name, 0);
}

/* A writer that was killed leaves such a file, whose name has the id of its thread. */
static int is_leftover(const struct dirent *entry)
{
	return str_starts_with(entry->d_name, TEMPORARY_PREFIX) &&
	       thread_has_ended((pid_t)strtol(entry->d_name + strlen(TEMPORARY_PREFIX), NULL, 10));
}

static void remove_files(int fd, int (*is_removed)(const struct dirent *entry))
{
	struct folder_listing listing = list_folder(fd, is_removed);

	for (int i = 0; i < listing.count; i++)
		unlinkat(fd, listing.entries[i]->d_name, 0);
	listing_release(&listing);
}

static bool is_of(const char *name, enum snapshot_occasion occasion)
{
	return str_equal(strrchr(name, 'Z') + 1, suffixes[occasion]);
}

static int is_oom_snapshot(const struct dirent *entry)
{
	return is_snapshot(entry) && is_of(entry->d_name, OCCASION_OOM_KILL);
}

/* Returns a locked descriptor of a target's folder that no tracer uses, or else -1. */
static int open_unused(int state, const char *name)
{
	int fd = *name == '.' ? -1 : open_own_folder(state, name);

	if (fd >= 0 && !faccessat(fd, MARK, F_OK, 0) && !flock(fd, LOCK_EX | LOCK_NB))
		return fd;
	close_if_open(fd);
	return -1;
}

struct unused_folder {
	const char *name;
	bool has_oom_kill;
	time_t changed;
};

/* A burst of short-lived targets must not push out the record of an OOM kill. */
static int most_valuable_first(const void *left, const void *right)
{
	const struct unused_folder *a = left, *b = right;

	if (a->has_oom_kill != b->has_oom_kill)
		return COMPARE(b->has_oom_kill, a->has_oom_kill);
	return COMPARE(b->changed, a->changed);
}

static struct unused_folder describe_folder(int fd, const char *name)
{
	struct folder_listing kills = list_folder(fd, is_oom_snapshot);
	struct stat folder = { 0 };

	fstat(fd, &folder);
	listing_release(&kills);
	return (struct unused_folder){ name, kills.count > 0, folder.st_mtime };
}

static void remove_folder(int state, const char *name)
{
	int fd = open_unused(state, name);

	if (fd < 0)
		return;
	remove_files(fd, is_snapshot);
	remove_files(fd, is_leftover);
	unlinkat(fd, MARK, 0);
	unlinkat(state, name, AT_REMOVEDIR);
	close(fd);
}

static void prune_folders(int state)
{
	struct folder_listing listing = list_folder(state, NULL);
	struct unused_folder *unused = NULL;
	size_t count = 0;

	if (listing.count > MAX_UNUSED_FOLDERS)
		unused = calloc((size_t)listing.count, sizeof(*unused));
	for (int i = 0; unused && i < listing.count; i++) {
		int fd = open_unused(state, listing.entries[i]->d_name);

		if (fd >= 0)
			unused[count++] = describe_folder(fd, listing.entries[i]->d_name);
		close_if_open(fd);
	}
	ARRAY_SORT(unused, count, most_valuable_first);
	for (size_t i = MAX_UNUSED_FOLDERS; i < count; i++)
		remove_folder(state, unused[i].name);
	free(unused);
	listing_release(&listing);
}

void target_folder_close(struct target_folder *folder)
{
	close_if_open(folder->fd);
	folder->fd = -1;
}

/*
 * The folder is looked up each time, since its user may have removed or moved it. Returns whether
 * it had to be made, or a negative errno.
 */
static int reopen(struct target_folder *folder)
{
	struct encoded_name name = served_name_encode(folder->name);
	bool is_new = !mkdirat(folder->state, name.text, 0700);
	int fd = is_new || errno == EEXIST ? open_own_folder(folder->state, name.text) :
					     error_from_errno();

	if (fd < 0)
		return fd;
	flock(fd, LOCK_SH);
	target_folder_close(folder);
	folder->fd = fd;
	mknodat(fd, MARK, S_IFREG | 0600, 0);
	remove_files(fd, is_leftover);
	return is_new;
}

static void name_snapshot(char name[SNAPSHOT_NAME_SIZE], const struct profile *profile,
			  enum snapshot_occasion occasion)
{
	struct units_text time = units_utc(profile_wall_time(profile));
	char *to = time.text;

	for (const char *from = time.text; *from; from++) {
		if (!strchr("-:", *from))
			*to++ = *from;
	}
	*to = '\0';
	snprintf(name, SNAPSHOT_NAME_SIZE, "perf-prof-%.30s%s", time.text, suffixes[occasion]);
}

static int write_snapshot(int folder, const char *name, const struct profile *profile)
{
	char path[sizeof("/proc/self/fd/2147483647/") + SNAPSHOT_NAME_SIZE];
	struct error unused;
	struct outfile file;
	int err;

	snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", folder, name);
	err = outfile_open(&file, path, OUTFILE_PRIVATE, &unused);
	if (!err)
		err = snapshot_write(profile, file.stream);
	if (!err)
		err = outfile_commit(&file, &unused);
	outfile_abandon(&file);
	return err;
}

struct retention {
	struct folder_listing snapshots;
	bool *is_kept;
	uint64_t room;
};

/* Keeps up to `count` more of the latest snapshots whose names match. */
static void keep_latest(struct retention *retention, const char *start, const char *suffix,
			uint64_t count)
{
	char pattern[2 * SNAPSHOT_NAME_SIZE];

	snprintf(pattern, sizeof(pattern), "%s%s", start, suffix);
	for (int i = retention->snapshots.count - 1; i >= 0 && count && retention->room; i--) {
		if (retention->is_kept[i] ||
		    fnmatch(pattern, retention->snapshots.entries[i]->d_name, 0))
			continue;
		retention->is_kept[i] = true;
		retention->room--;
		count--;
	}
}

/* A server that restarts in a loop after an OOM kill must not push out the record of that kill. */
static void prune_snapshots(const struct target_folder *folder)
{
	struct retention retention = { list_folder(folder->fd, is_snapshot), .room = folder->keep };
	uint64_t share = folder->keep / ENDS_SHARE;

	if (retention.snapshots.count > 0)
		retention.is_kept = calloc((size_t)retention.snapshots.count, sizeof(bool));
	if (retention.is_kept) {
		keep_latest(&retention, folder->latest, "", 1);
		keep_latest(&retention, "*", suffixes[OCCASION_OOM_KILL], MAX(share, 1));
		keep_latest(&retention, folder->first, "", 1);
		keep_latest(&retention, "*", suffixes[OCCASION_END], share);
		keep_latest(&retention, "*Z", suffixes[OCCASION_ROUTINE], UINT64_MAX);
		keep_latest(&retention, "*", "", UINT64_MAX);
	}
	for (int i = 0; retention.is_kept && i < retention.snapshots.count; i++) {
		if (!retention.is_kept[i])
			unlinkat(folder->fd, retention.snapshots.entries[i]->d_name, 0);
	}
	free(retention.is_kept);
	listing_release(&retention.snapshots);
}

int target_folder_add(struct target_folder *folder, const struct profile *profile,
		      enum snapshot_occasion occasion)
{
	char name[SNAPSHOT_NAME_SIZE];
	int is_new = reopen(folder), err = MIN(is_new, 0);

	name_snapshot(name, profile, occasion);
	if (!err)
		err = write_snapshot(folder->fd, name, profile);
	if (err)
		return err;
	memcpy(folder->latest, name, sizeof(name));
	if (!*folder->first)
		memcpy(folder->first, name, sizeof(name));
	/* After a power cut, the new name must be there if the old ones are not. */
	fsync(folder->fd);
	prune_snapshots(folder);
	if (is_new) {
		fsync(folder->state);
		prune_folders(folder->state);
	}
	return 0;
}
