// SPDX-License-Identifier: GPL-2.0
/* Runs dot with no shell. It reads and writes files in memory, so it never sees a user's path. */
#include "graphviz.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model/calls.h"
#include "util/base.h"

static const struct format {
	const char *extension;
	const char *option; /* of dot; NULL for DOT itself */
} formats[] = {
	{ ".dot", NULL },   { ".gv", NULL },	 { ".svg", "-Tsvg" },
	{ ".ps", "-Tps2" }, { ".pdf", "-Tpdf" },
};

/* A name with no extension, such as "-", gets DOT. Returns NULL if the extension is unknown. */
static const struct format *format_of(const char *path)
{
	const char *extension = strrchr(path_base(path), '.');

	for (size_t i = 0; extension && i < ARRAY_SIZE(formats); i++) {
		if (!strcasecmp(extension, formats[i].extension))
			return &formats[i];
	}
	return extension ? NULL : &formats[0];
}

static FILE *open_scratch(void)
{
	int fd = memfd_create("call-graph", MFD_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

/* Returns 0 or a positive errno, as posix_spawn() does. */
static int spawn_dot(const struct format *format, FILE *in, FILE *out, pid_t *pid)
{
	char *const argv[] = { "dot", (char *)format->option, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;
	int code;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	code = posix_spawn_file_actions_adddup2(&actions, fileno(in), STDIN_FILENO);
	if (!code)
		code = posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
	if (!code)
		code = posix_spawnp(pid, argv[0], &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code;
}

static int run_dot(const char *path, FILE *in, FILE *out, struct error *error)
{
	int code, status = 0;
	pid_t pid;

	if (fseek(in, 0, SEEK_SET))
		return error_system(error, "cannot hand %s to Graphviz: %m", path);
	code = spawn_dot(format_of(path), in, out, &pid);
	if (code)
		return error_set(error, -code,
				 "%s needs Graphviz, and its program \"dot\" cannot run: %s\n"
				 "  install the package graphviz, or end the name with .dot",
				 path, strerror(code));
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
		continue;
	if (status || lseek(fileno(out), 0, SEEK_END) <= 0)
		return error_set(
			error, -EIO,
			"Graphviz could not draw %s\n  end the name with .dot to get its input",
			path);
	return 0;
}

/* With no profile, draws an empty graph and throws it away. */
static int draw(const char *path, const struct profile *profile, const struct view *view, FILE *out,
		struct error *error)
{
	FILE *graph = open_scratch(), *picture = open_scratch();
	char block[BUFSIZ];
	int err = 0;

	if (!graph || !picture)
		err = error_system(error, "cannot make room to draw %s: %m", path);
	else if (profile)
		err = report_call_graph(profile, view, graph);
	else
		fputs("digraph {}\n", graph);
	if (!err)
		err = run_dot(path, graph, picture, error);
	if (!err && profile) {
		rewind(picture);
		for (size_t size; (size = fread(block, 1, sizeof(block), picture)) > 0;)
			fwrite(block, 1, size, out);
		err = ferror(picture) ? -EIO : 0;
	}
	if (graph)
		fclose(graph);
	if (picture)
		fclose(picture);
	return err;
}

int graphviz_check(const char *path, struct error *error)
{
	const struct format *format = format_of(path);

	if (!format)
		return error_usage(error,
				   "--call-graph-file cannot tell the format of %s\n"
				   "  end the name with .dot, .svg, .ps or .pdf",
				   path);
	return format->option ? draw(path, NULL, NULL, NULL, error) : 0;
}

int graphviz_write(const char *path, const struct profile *profile, const struct view *view,
		   FILE *out, struct error *error)
{
	if (!format_of(path)->option)
		return report_call_graph(profile, view, out);
	return draw(path, profile, view, out, error);
}
