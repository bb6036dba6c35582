/* Where reports go: the text's stream, and the files of the Files options. */
#pragma once

#include "cli/option_parser.h"
#include "path_conflicts.h"
#include "reports/view.h"

struct writers;

/* Tries every path now, and leaves existing files as they are. Close even after a failure. */
int writers_open(struct writers **result, const struct arguments *arguments,
		 struct path_conflicts *paths, struct error *error);
void writers_close(struct writers *files);

struct writers_needs {
	bool objects, stacks, dead_stacks;
};

struct writers_needs writers_needs(const struct writers *files);

/* The text's stream, for early words. From now on the file of -o can be followed as it grows. */
FILE *writers_stream(struct writers *files);
/* `change` is the difference from the baseline, which follows the text; or NULL. */
int writers_write_text(struct writers *files, const struct profile *profile,
		       const struct profile *change, const struct view *view, struct error *error);

/* The text and every file. The first failure is returned, and later ones are said on stderr. */
int writers_write(struct writers *files, const struct profile *profile,
		  const struct profile *change, const struct view *view, struct error *error);
