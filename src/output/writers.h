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

/* With no -o. */
bool writers_text_is_on_terminal(const struct writers *writers);
/* The text's stream, for output before the final report. The file of -o appears now. */
FILE *writers_stream(struct writers *writers);
/* `change` is the difference from the baseline, which follows the text; or NULL. */
int writers_write_text(struct writers *writers, const struct profile *profile,
		       const struct profile *change, const struct view *view, struct error *error);

/* The text and every file. The first failure is returned, and later ones are said on stderr. */
int writers_write(struct writers *writers, const struct profile *profile,
		  const struct profile *change, const struct view *view, struct error *error);
