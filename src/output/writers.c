/* The table of output files. A new format is one line in it, and one option. */
#include "writers.h"

#include <stdlib.h>
#include <string.h>

#include "cli/console.h"
#include "formats/snapshot.h"
#include "graphviz.h"
#include "output.h"
#include "util/base.h"
#include "util/outfile.h"

struct writers_options {
	const char *text, *flame_graph, *json, *html, *pprof, *call_graph, *csv;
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
	{ 0 },
};

const struct option_group output_files_group = { "Files (- is stdout, in place of the text)", specs,
						 sizeof(struct writers_options) };

static int write_snapshot(const struct profile *profile, const struct view *view UNUSED, FILE *out)
{
	return snapshot_write(profile, out);
}

static const struct writer {
	size_t option; /* the offset of its path */
	const char *suffix; /* added to that path */
	bool addresses; /* it holds them even where every frame has a name */
	report_fn *write;
	/* For a format that hangs on the file's name, in place of `write`. */
	int (*check)(const char *path, struct error *error);
	int (*write_as)(const char *path, const struct profile *profile, const struct view *view,
			FILE *out, struct error *error);
} writers[] = {
	{ FIELD(json), "", true, write_snapshot },
	{ FIELD(csv), "", true, report_csv },
	{ FIELD(flame_graph), ".folded", false, report_folded },
	{ FIELD(flame_graph), ".svg", false, report_flame_graph },
	{ FIELD(html), "", false, report_html },
	{ FIELD(pprof), "", false, report_pprof },
	{ FIELD(call_graph), "", false, NULL, graphviz_check, graphviz_write },
};

struct writers {
	struct writers_options options;
	char *paths[ARRAY_SIZE(writers)]; /* NULL where not asked for */
	struct outfile text; /* closed if a file has taken its place on stdout */
};

static bool takes_stdout(const struct writers *files)
{
	for (size_t i = 0; i < ARRAY_SIZE(writers); i++) {
		if (files->paths[i] && outfile_is_stdout(files->paths[i]))
			return true;
	}
	return false;
}

static int add_path(struct writers *files, size_t index, struct path_conflicts *paths,
		    struct error *error)
{
	const struct writer *writer = &writers[index];
	const char *name = *(const char **)(void *)((char *)&files->options + writer->option);
	char *path;
	int err;

	/* Of an option with two files, stdout gets the first. */
	if (!name || (outfile_is_stdout(name) && index && writer[-1].option == writer->option))
		return 0;
	if (asprintf(&path, "%s%s", name, outfile_is_stdout(name) || !*name ? "" : writer->suffix) <
	    0)
		return -ENOMEM;
	files->paths[index] = path;
	err = outfile_check(path, error);
	if (!err)
		err = path_conflicts_add(paths, path, PATH_WRITE, error);
	return err || !writer->check ? err : writer->check(path, error);
}

int writers_open(struct writers **result, const struct arguments *arguments,
		 struct path_conflicts *paths, struct error *error)
{
	const struct writers_options *options = arguments_of(arguments, &output_files_group);
	struct writers *files = calloc(1, sizeof(*files));
	const char *text;
	int err = 0;

	*result = files;
	if (!files)
		return -ENOMEM;
	if (options)
		files->options = *options;
	for (size_t i = 0; !err && i < ARRAY_SIZE(writers); i++)
		err = add_path(files, i, paths, error);
	if (err || (!files->options.text && takes_stdout(files)))
		return err;
	text = files->options.text ? files->options.text : "-";
	err = path_conflicts_add(paths, text, PATH_WRITE, error);
	return err ? err : outfile_open(&files->text, text, OUTFILE_PRIVATE, error);
}

void writers_close(struct writers *files)
{
	if (!files)
		return;
	outfile_abandon(&files->text);
	for (size_t i = 0; i < ARRAY_SIZE(writers); i++)
		free(files->paths[i]);
	free(files);
}

struct writers_needs writers_needs(const struct writers *files)
{
	const struct writers_options *options = &files->options;

	return (struct writers_needs){
		.objects = options->csv != NULL,
		.stacks = options->flame_graph || options->call_graph,
		.dead_stacks = options->pprof != NULL,
	};
}

FILE *writers_stream(struct writers *files)
{
	struct error ignored;

	if (!files->text.stream)
		return stderr;
	/* If this fails, so does the final report, which says why. */
	outfile_publish(&files->text, &ignored);
	return files->text.stream;
}

int writers_write_text(struct writers *files, const struct profile *profile,
		       const struct profile *change, const struct view *view, struct error *error)
{
	FILE *out = files->text.stream ? files->text.stream : stderr;
	struct view shown = *view;
	int err;

	shown.colour = console_has_colour(out);
	err = report_text(profile, &shown, out);
	if (!err && change) {
		if (shown.by == BY_COMM)
			shown.by = BY_STACK;
		fputs("\nSINCE THE BASELINE:\n", out);
		err = report_text(change, &shown, out);
	}
	return err || !files->text.stream ? err : outfile_publish(&files->text, error);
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

static int write_file(const struct writer *writer, const char *path, const struct profile *profile,
		      const struct view *view, struct error *error)
{
	bool private = writer->addresses || has_bare_addresses(profile);
	struct outfile file;
	int err = outfile_open(&file, path, private ? OUTFILE_PRIVATE : OUTFILE_SHARED, error);

	if (!err)
		err = writer->write ? writer->write(profile, view, file.stream) :
				      writer->write_as(path, profile, view, file.stream, error);
	if (!err)
		return outfile_commit(&file, error);
	outfile_abandon(&file);
	return err;
}

int writers_write(struct writers *files, const struct profile *profile,
		  const struct profile *change, const struct view *view, struct error *error)
{
	int first =
		files->text.stream ? writers_write_text(files, profile, change, view, error) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(writers); i++) {
		struct error later = { 0 };
		int err;

		if (!files->paths[i])
			continue;
		err = write_file(&writers[i], files->paths[i], profile, view,
				 first ? &later : error);
		if (first && err)
			log_printf(&console_log, "%s", later.text[0] ? later.text : strerror(-err));
		if (!first)
			first = err;
	}
	return first;
}
