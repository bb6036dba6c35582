/* SPDX-License-Identifier: GPL-2.0 */
/* From files to profiles, for the commands that read captures instead of tracing. */
#pragma once

#include "output/output.h"

extern const struct option_group load_group; /* --input-format */

/* What `report` and `diff` both work with. */
struct loader {
	const struct arguments *arguments;
	struct stack_table *stacks;
	struct output *output;
	struct dsos *dsos;
	const struct reader *format; /* NULL: the content of each file tells */
	bool stdin_read;
	const char *sized, *unsized; /* the name of a file with byte counts, and of one without */
	const char *census, *trace; /* the name of a file of each of these kinds */
	const char *of_kernel, *of_process; /* the name of a census of each of these */
};

/* Close the loader even after a failure, and only after its profiles are freed. */
int loader_open(struct loader *loader, const struct arguments *arguments, struct error *error);
void loader_close(struct loader *loader);

/*
 * Reads the profile of a file, or of stdin for "-", at the moment that the options ask for. It is
 * not prepared yet. Set `alone` if it will be reported as it is, and not combined with others.
 */
int loader_read(struct loader *loader, const char *path, bool alone, struct profile **profile,
		struct error *error);

/*
 * Writes the reports, frees the profile, and returns the exit status. A NULL profile gives -ENOMEM.
 */
int loader_report(struct loader *loader, struct profile *profile, struct error *error);
