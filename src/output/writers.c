// SPDX-License-Identifier: GPL-2.0
/* The table of output files. A new format is one line in it, and one option. */
#include "writers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/console.h"
#include "formats/snapshot.h"
#include "graphviz.h"
#include "model/measured.h"
#include "output.h"
#include "util/base.h"
#include "util/outfile.h"

struct writers_options {
	const char *text, *flame_graph, *json, *html, *pprof, *call_graph, *csv, *junit;
	const char *suppressions;
};

#define FIELD(name) offsetof(struct writers_options, name)

static const struct option_spec specs[] = {
	{ "output", 'o', OPTION_TEXT, FIELD(text), "FILE", "write the text here, not to stdout" },
	{ "flame-graph", 0, OPTION_TEXT, FIELD(flame_graph), "NAME",
	  "write NAME.folded and NAME.svg" },
	{ "json", 0, OPTION_TEXT, FIELD(json), "FILE", "write a snapshot" },
	{ "html", 0, OPTION_TEXT, FIELD(html), "FILE", "write a page that works offline" },
	{ "pprof", 0, OPTION_TEXT, FIELD(pprof), "FILE", "write a heap profile for pprof" },
	{ "call-graph-file", 0, OPTION_TEXT, FIELD(call_graph), "FILE",
	  "draw a call graph: .dot, .svg, .ps or .pdf" },
	{ "csv", 0, OPTION_TEXT, FIELD(csv), "FILE", "list each live object with its time" },
	{ "junit", 0, OPTION_TEXT, FIELD(junit), "FILE", "write the gate as JUnit XML" },
	{ "write-suppressions", 0, OPTION_TEXT, FIELD(suppressions), "FILE",
	  "write lines for --suppress that hide today's findings" },
	{ 0 },
};

const struct option_group output_files_group = { "Files (- is stdout, in place of the text)", specs,
						 sizeof(struct writers_options) };

static int write_snapshot(const struct profile *profile, const struct view *view UNUSED, FILE *out)
{
	return snapshot_write(profile, out);
}

static const struct file_format {
	size_t option; /* the offset of its path */
	const char *suffix; /* added to that path */
	bool addresses; /* it holds them even where every frame has a name */
	bool is_drawn; /* it shows what --measure counts, in place of what is live */
	report_fn *write;
	/* A format that depends on the file's name has these two in place of `write`. */
	int (*check)(const char *path, struct error *error);
	int (*write_as)(const char *path, const struct profile *profile, const struct view *view,
			FILE *out, struct error *error);
} formats[] = {
	{ FIELD(json), "", true, false, write_snapshot },
	{ FIELD(csv), "", true, false, report_csv },
	{ FIELD(flame_graph), ".folded", false, true, report_folded },
	{ FIELD(flame_graph), ".svg", false, true, report_flame_graph },
	{ FIELD(html), "", false, true, report_html },
	{ FIELD(junit), "", false, false, report_junit },
	{ FIELD(suppressions), "", false, false, report_suppressions },
	{ FIELD(pprof), "", false, false, report_pprof },
	{ FIELD(call_graph), "", false, true, NULL, graphviz_check, graphviz_write },
};

struct writers {
	struct writers_options options;
	char *paths[ARRAY_SIZE(formats)]; /* NULL where not asked for */
	struct outfile text; /* closed if a file has taken its place on stdout */
};

static bool takes_stdout(const struct writers *writers)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (writers->paths[i] && outfile_is_stdout(writers->paths[i]))
			return true;
	}
	return false;
}

static int add_path(struct writers *writers, size_t index, struct path_conflicts *paths,
		    struct error *error)
{
	const struct file_format *format = &formats[index];
	const char *name = *(const char **)(void *)((char *)&writers->options + format->option);
	char *path;
	int err;

	/* If an option writes two files, stdout gets only the first. */
	if (!name || (outfile_is_stdout(name) && index && format[-1].option == format->option))
		return 0;
	if (asprintf(&path, "%s%s", name, outfile_is_stdout(name) || !*name ? "" : format->suffix) <
	    0)
		return -ENOMEM;
	writers->paths[index] = path;
	err = outfile_check(path, error);
	if (!err)
		err = path_conflicts_add(paths, path, PATH_WRITE, error);
	return err || !format->check ? err : format->check(path, error);
}

int writers_open(struct writers **result, const struct arguments *arguments,
		 struct path_conflicts *paths, struct error *error)
{
	const struct writers_options *options = arguments_of(arguments, &output_files_group);
	struct writers *writers = calloc(1, sizeof(*writers));
	const char *text;
	int err = 0;

	*result = writers;
	if (!writers)
		return -ENOMEM;
	if (options)
		writers->options = *options;
	for (size_t i = 0; !err && i < ARRAY_SIZE(formats); i++)
		err = add_path(writers, i, paths, error);
	if (err || (!writers->options.text && takes_stdout(writers)))
		return err;
	text = writers->options.text ? writers->options.text : "-";
	err = path_conflicts_add(paths, text, PATH_WRITE, error);
	return err ? err : outfile_open(&writers->text, text, OUTFILE_PRIVATE, error);
}

void writers_close(struct writers *writers)
{
	if (!writers)
		return;
	outfile_abandon(&writers->text);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		free(writers->paths[i]);
	free(writers);
}

struct writers_needs writers_needs(const struct writers *writers)
{
	const struct writers_options *options = &writers->options;

	return (struct writers_needs){
		.objects = options->csv != NULL,
		.stacks = options->flame_graph || options->call_graph,
		.dead_stacks = options->pprof || options->suppressions,
		.processes = options->junit != NULL,
	};
}

bool writers_text_is_on_stdout(const struct writers *writers)
{
	return !writers->options.text && writers->text.stream;
}

FILE *writers_stream(struct writers *writers)
{
	struct error ignored;

	if (!writers->text.stream)
		return stderr;
	/* If this fails, so does the final report, which says why. */
	outfile_publish(&writers->text, &ignored);
	return writers->text.stream;
}

/* Tells whether the text goes to a file that does not take stderr too. */
static bool is_kept_apart(FILE *out)
{
	struct stat text, messages;

	if (fstat(fileno(out), &text) || fstat(STDERR_FILENO, &messages))
		return true;
	return S_ISREG(text.st_mode) &&
	       (text.st_dev != messages.st_dev || text.st_ino != messages.st_ino);
}

int writers_write_text(struct writers *writers, const struct profile *profile,
		       const struct profile *change, const struct view *view, struct error *error)
{
	FILE *out = writers->text.stream ? writers->text.stream : stderr;
	struct view shown = *view;
	int err;

	shown.colour = console_has_colour(out);
	shown.gate_is_told_beside = !is_kept_apart(out);
	err = report_text(profile, &shown, out);
	/* The brief style shows the change in place of the run. */
	if (!err && change && shown.style != STYLE_BRIEF) {
		if (shown.by == BY_COMM ||
		    (shown.by == BY_PROCESS && !(change->origin.traits & ORIGIN_PROCESSES)))
			shown.by = BY_STACK;
		fputs("\nSINCE THE BASELINE:\n", out);
		err = report_text(change, &shown, out);
	}
	return err || !writers->text.stream ? err : outfile_publish(&writers->text, error);
}

/* A frame that has no name and no offset is shown by its address. */
static bool has_bare_addresses(const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		const struct stack *stack = profile->rows[i].stack;

		for (uint32_t j = 0; j < stack->depth; j++) {
			const struct frame *frame = stack->frames[j];

			if (!frame_function(frame) && frame->address &&
			    (!frame->module || !frame->offset || frame->offset == frame->address))
				return true;
		}
	}
	return false;
}

static bool has_text_samples(const struct profile *profile)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		if (profile->rows[i].text_sample)
			return true;
	}
	return false;
}

static int write_file(const struct file_format *format, const char *path,
		      const struct profile *profile, const struct view *view, struct error *error)
{
	bool private =
		format->addresses || has_bare_addresses(profile) || has_text_samples(profile);
	struct outfile file;
	int err = outfile_open(&file, path, private ? OUTFILE_PRIVATE : OUTFILE_SHARED, error);

	if (!err)
		err = format->write ? format->write(profile, view, file.stream) :
				      format->write_as(path, profile, view, file.stream, error);
	if (!err)
		return outfile_commit(&file, error);
	outfile_abandon(&file);
	return err;
}

/* The gate judges what is live, whatever is measured. So unless it has passed, that follows. */
static int write_final_text(struct writers *writers, const struct profile *profile,
			    const struct profile *measured, const struct profile *change,
			    const struct view *view, struct error *error)
{
	if (measured) {
		int err = writers_write_text(writers, measured, NULL, view, error);

		if (err || !view->gate)
			return err;
		fputs("NOTE: the gate judges what is left allocated, and not what --measure counts\n",
		      writers->text.stream);
		if (view->gate->outcome == GATE_PASSED)
			return outfile_publish(&writers->text, error);
		fputc('\n', writers->text.stream);
	}
	return writers_write_text(writers, profile, change, view, error);
}

int writers_write(struct writers *writers, const struct profile *profile,
		  const struct profile *change, const struct view *view, struct error *error)
{
	struct profile *measured = view->measure ? profile_measured(profile, view->measure) : NULL;
	int first = 0;

	if (view->measure && !measured)
		return -ENOMEM;
	if (writers->text.stream)
		first = write_final_text(writers, profile, measured, change, view, error);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		struct error later = { 0 };
		int err;

		if (!writers->paths[i])
			continue;
		err = write_file(&formats[i], writers->paths[i],
				 measured && formats[i].is_drawn ? measured : profile, view,
				 first ? &later : error);
		if (first && err)
			log_printf(&console_log, "%s", later.text[0] ? later.text : strerror(-err));
		if (!first)
			first = err;
	}
	profile_free(measured);
	return first;
}
