// SPDX-License-Identifier: GPL-2.0
/* Compares each new path with all before it. Any number may read a file that nobody writes. */
#include "path_conflicts.h"

#include <stdlib.h>
#include <string.h>

#include "util/array.h"
#include "util/outfile.h"

struct used_path {
	const char *path;
	enum path_use kind;
};

static bool share_a_stream(const char *a, const char *b)
{
	return (!strcmp(a, b) && strcmp(a, "/dev/null") != 0) ||
	       (outfile_is_stdout(a) && outfile_is_stdout(b));
}

static int check_outputs(const char *a, const char *b, struct error *error)
{
	if (!share_a_stream(a, b) && !outfile_replaces(a, b) && !outfile_replaces(b, a))
		return 0;
	if (outfile_is_stdout(b))
		b = outfile_is_stdout(a) ? "stdout" : a;
	return error_usage(error, "two outputs would both go to %s\n  give each its own file", b);
}

static int check(struct used_path a, struct used_path b, struct error *error)
{
	const char *input = a.kind == PATH_READ ? a.path : b.path;
	const char *output = a.kind == PATH_READ ? b.path : a.path;

	if (a.kind == b.kind)
		return a.kind == PATH_READ ? 0 : check_outputs(a.path, b.path, error);
	if (!outfile_replaces(output, input))
		return 0;
	return error_usage(error,
			   "writing %s would destroy the input %s\n  give the output another name",
			   output, input);
}

int path_conflicts_add(struct path_conflicts *paths, const char *path, enum path_use kind,
		       struct error *error)
{
	struct used_path new = { path, kind };

	for (size_t i = 0; i < paths->count; i++) {
		int err = check(paths->items[i], new, error);

		if (err)
			return err;
	}
	return ARRAY_PUSH(paths->items, paths->count, paths->capacity, new);
}

void path_conflicts_release(struct path_conflicts *paths)
{
	free(paths->items);
	*paths = (struct path_conflicts){ 0 };
}
