/* Where reports go: the text's stream, and the files of the Files options. */
#pragma once

#include "cli/option_parser.h"
#include "path_conflicts.h"
#include "reports/view.h"

struct files;

/* Tries every path now, and leaves existing files as they are. Close even after a failure. */
int files_open(struct files **result, const struct arguments *arguments, struct claims *claims,
	       struct error *error);
void files_close(struct files *files);

struct files_needs {
	bool objects, stacks, dead_stacks;
};

struct files_needs files_needs(const struct files *files);

/* The text's stream, for early words. From now on the file of -o can be followed as it grows. */
FILE *files_stream(struct files *files);
/* `change` is the difference from the baseline, which follows the text; or NULL. */
int files_write_text(struct files *files, const struct profile *profile,
		     const struct profile *change, const struct view *view, struct error *error);

/* The text and every file. The first failure is returned, and later ones are said on stderr. */
int files_write(struct files *files, const struct profile *profile, const struct profile *change,
		const struct view *view, struct error *error);
