// SPDX-License-Identifier: GPL-2.0
/* The preload engine as a source. lib/abi/preload_abi.h describes the protocol. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preflight.h"
#include "preload_internal.h"
#include "util/base.h"

/* LD_PRELOAD has no way to quote these, and the loader expands what follows a dollar. */
#define SPECIAL_CHARACTERS " :$"

/*
 * These are relative to our own program: one is for the build folder, and one for an installed
 * prefix.
 */
static const char *const library_folders[] = { "", "../lib/perf-prof/" };

static struct preload *preload_of(struct source *source)
{
	return container_of(source, struct preload, reader.heap.source);
}

/*
 * Tells whether the path is, or has been made, a folder that all can read and only we can change.
 */
static bool make_own_folder(const char *path)
{
	struct stat folder;

	if (!mkdir(path, 0755))
		return !chmod(path, 0755);
	return !lstat(path, &folder) && S_ISDIR(folder.st_mode) && folder.st_uid == geteuid() &&
	       !(folder.st_mode & (S_IWGRP | S_IWOTH));
}

/*
 * Replaces a path that LD_PRELOAD cannot hold by that of a link. The link is left for later runs,
 * since the command may go on starting programs after we have gone.
 */
static int link_library(char library[PATH_MAX], struct error *error)
{
	const char *temporary = getenv("TMPDIR");
	char folder[PATH_MAX / 2], link[PATH_MAX], target[PATH_MAX];

	if (!temporary || *temporary != '/' || strpbrk(temporary, SPECIAL_CHARACTERS))
		temporary = "/tmp";
	snprintf(folder, sizeof(folder), "%s/perf-prof-%u-%016" PRIx64, temporary, geteuid(),
		 hash_bytes(library, strlen(library), 0));
	snprintf(link, sizeof(link), "%s/" ABI_LIBRARY, folder);
	if (!make_own_folder(folder) || (symlink(library, link) && errno != EEXIST) ||
	    !realpath(link, target) || strcmp(target, library) != 0)
		return error_set(
			error, -EINVAL,
			"LD_PRELOAD cannot name %s, and we cannot keep a link to it in %s\n"
			"  set TMPDIR to a folder that you can write to",
			library, folder);
	memcpy(library, link, sizeof(link));
	return 0;
}

static int find_library(char library[PATH_MAX], struct error *error)
{
	char program[PATH_MAX], *name;

	if (!realpath("/proc/self/exe", program))
		return error_system(error, "cannot find " ABI_LIBRARY " without /proc: %m\n"
					   "  mount -t proc proc /proc");
	name = strrchr(program, '/') + 1;
	*name = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(library_folders); i++) {
		char path[2 * PATH_MAX];

		snprintf(path, sizeof(path), "%s%s" ABI_LIBRARY, program, library_folders[i]);
		if (!realpath(path, library))
			continue;
		return strpbrk(library, SPECIAL_CHARACTERS) ? link_library(library, error) : 0;
	}
	return error_set(error, -ENOENT,
			 "cannot find " ABI_LIBRARY " in %s or %s%s\n"
			 "  \"make install\" puts it in place",
			 program, program, library_folders[1]);
}

/* Our library comes first, so that an allocator that the user preloads is called by it. */
static int make_library_list(struct preload *preload, struct error *error)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char library[PATH_MAX], *list;
	int err = find_library(library, error);

	if (err)
		return err;
	if (asprintf(&list, "%s%s%s", library, *others ? ":" : "", others) < 0)
		return -ENOMEM;
	preload->library_list = list;
	return 0;
}

static void prepare_child(struct source *source)
{
	struct preload *preload = preload_of(source);
	char setting[sizeof(preload->setting) + 1] = "";

	memcpy(setting, &preload->setting, sizeof(preload->setting));
	setenv("LD_PRELOAD", preload->library_list, true);
	setenv(ABI_VARIABLE, setting, true);
}

static int start(struct source *source, pid_t child, const struct live_view *live,
		 struct error *error)
{
	struct preload *preload = preload_of(source);
	int err = descendants_await(preload, child, preload->reader.heap.options.command[0], NULL);

	ring_reader_start(&preload->reader, live);
	return err ? err : control_page_start(&preload->reader.control_page, error);
}

static int drain(struct source *source, enum drain how, const struct sink *sink,
		 struct error *error)
{
	struct preload *preload = preload_of(source);
	int urgent = clients_gather(preload), err;

	if (urgent == -EMFILE || urgent == -ENFILE)
		return error_set(error, urgent,
				 "too many open files to follow another process\n"
				 "  raise the limit with ulimit -n");
	if (urgent < 0)
		return urgent;
	err = ring_reader_drain(&preload->reader, how == DRAIN_READY && !urgent, sink);
	return err ? err : clients_serve(preload, sink);
}

static bool awaits_descendants(struct source *source)
{
	return descendants_linger(preload_of(source));
}

static int stop(struct source *source, const struct sink *sink, struct error *error)
{
	struct preload *preload = preload_of(source);
	/*
	 * The targets are released only afterwards, so that no free before the end goes unwritten.
	 */
	int err = drain(source, DRAIN_ALL, sink, error);

	control_page_stop(&preload->reader.control_page);
	if (!err)
		err = descendants_conclude(preload, sink);
	clients_release(preload);
	return err;
}

static void close_source(struct source *source)
{
	struct preload *preload = preload_of(source);

	control_page_stop(&preload->reader.control_page);
	clients_release(preload);
	hashmap_clear(&preload->connected, NULL);
	hashmap_clear(&preload->inspected, NULL);
	free(preload->pending);
	free(preload->library_list);
	ring_reader_free(&preload->reader);
}

static int prepare(struct heap_source *heap, struct error *error)
{
	struct preload *preload = preload_of(&heap->source);
	int err = ring_reader_init(&preload->reader);

	preload->listener = -1;
	TAILQ_INIT(&preload->awaited);
	if (!err)
		err = make_library_list(preload, error);
	if (!err)
		err = ring_reader_listen(&preload->reader, error);
	return err ? err : clients_listen(preload, error);
}

static const struct engine_type engine = {
	.size = sizeof(struct preload),
	.prepare = prepare,
	.ops.prepare_child = prepare_child,
	.ops.start = start,
	.ops.drain = drain,
	.ops.awaits_descendants = awaits_descendants,
	.ops.stop = stop,
	.ops.list_stacks = clients_list_stacks,
	.ops.release_files = clients_release_files,
	.ops.close = close_source,
};

int preload_open(struct source **source, const struct engine_options *options, struct error *error)
{
	const char *reason = preflight_check(options->command[0]);

	if (reason)
		return error_set(error, -ENOEXEC, "cannot trace %s: %s\n" PRELOAD_WAY_OUT,
				 options->command[0], reason);
	return heap_source_open(source, &engine, options, error);
}
