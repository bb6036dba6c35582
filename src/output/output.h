/* SPDX-License-Identifier: GPL-2.0 */
/*
 * From a profile to what the user asked for: suppressions, the text report, files, and the gate.
 * Every command that reports goes through here, so an option means the same in all of them.
 */
#pragma once

#include "cli/option_parser.h"
#include "path_conflicts.h"
#include "profile.h"

struct output;
struct view;

extern const struct option_group output_show_group; /* --at, --by, --than, --comm, ... */
extern const struct option_group output_files_group; /* -o, --flame-graph, --json, ... */
extern const struct option_group output_gate_group; /* --fail-over, --fail-on, --baseline */

/* What the options ask of whoever makes the profiles. */
struct output_needs {
	struct profile_request request;
	bool has_moment; /* --at was given */
	enum moment moment;
	uint64_t moment_time;
	bool stacks; /* a picture of call stacks was asked for */
	bool comms;
	bool gates_on_verdicts; /* --fail-on growing or unreachable */
	bool gates_on_unreachable;
	bool verdicts; /* such a gate was set, or --verdict was given */
	const struct option_list *debug_dirs;
	const struct suppressions *suppressions;
	bool caches; /* slab caches are shown even in a run with --alloc */
};

/* Checks the options, reads the suppressions and the baseline, and tries each output path. */
int output_open(struct output **result, const struct arguments *arguments, struct error *error);
void output_close(struct output *output);

/* Tells of another file that the command uses, and refuses it if it clashes with an output. */
int output_register_path(struct output *output, const char *path, enum path_use kind,
			 struct error *error);

const struct output_needs *output_needs(const struct output *output);
/* Returns what --top, --allocator and the like have asked for. */
const struct view *output_view(const struct output *output);

/* Says that the profile to report will be a difference. Call it before output_admit(). */
void output_expect_difference(struct output *output);

/*
 * Refuses what evidence of this origin cannot serve. With `list_objects` the text report shows
 * each object, and the needs grow to match.
 */
int output_admit(struct output *output, const struct origin *origin, bool list_objects,
		 struct error *error);

/* Finishes a fresh profile, and applies the suppressions. All below take prepared profiles. */
int output_prepare(const struct output *output, struct profile *profile);

/*
 * Returns the stream, stdout or -o, for what a run prints before its final report. This may wait
 * for the stream, so once the worker has a job that prints, only the worker may call it.
 */
FILE *output_stream(const struct output *output);
/* Writes the text report alone, and flushes it. */
int output_write_text(struct output *output, const struct profile *profile, struct error *error);

/*
 * Writes the text report and every file, and tries the rest even if one fails. Returns the gate's
 * exit status, having said why on stderr if that is not EXIT_OK; or a negative errno.
 */
int output_finish(struct output *output, const struct profile *profile, struct error *error);
