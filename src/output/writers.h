/* SPDX-License-Identifier: GPL-2.0 */
/* Where reports go: the text's stream, and the files of the Files options. */
#pragma once

#include "cli/option_parser.h"
#include "path_conflicts.h"
#include "reports/view.h"

struct writers;

/* Tries every path now, and leaves existing files as they are. Close even after a failure. */
int writers_open(struct writers **result, const struct arguments *arguments,
		 struct path_conflicts *paths, struct error *error);
void writers_close(struct writers *writers);

struct writers_needs {
	bool objects, stacks, dead_stacks, processes;
};

struct writers_needs writers_needs(const struct writers *writers);

/* Tells whether the text goes to stdout, where -o has not sent it. */
bool writers_text_is_on_stdout(const struct writers *writers);
/* Returns the text's stream, for output before the final report. The file of -o appears now. */
FILE *writers_stream(struct writers *writers);
/* `change` is the difference from the baseline, which follows the text; or NULL. */
int writers_write_text(struct writers *writers, const struct profile *profile,
		       const struct profile *change, const struct view *view, struct error *error);

/* Writes the text and every file. It returns the first failure, and says later ones on stderr. */
int writers_write(struct writers *writers, const struct profile *profile,
		  const struct profile *change, const struct view *view, struct error *error);
