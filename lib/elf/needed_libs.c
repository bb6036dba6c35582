// SPDX-License-Identifier: GPL-2.0
/* Only the dynamic loader knows what it will load, so it is asked, as ldd does. */
#include "needed_libs.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "elf_file.h"
#include "program_check.h"
#include "util/str.h"

static bool is_executable(const char *path)
{
	return !access(path, X_OK);
}

bool command_locate(const char *name, char path[PATH_MAX])
{
	char found[PATH_MAX];

	if (strchr(name, '/'))
		return realpath(name, path);
	return program_search(getenv("PATH"), name, found, is_executable) && realpath(found, path);
}

/*
 * Opens the file that the kernel will map, and leaves its path. Returns a negative number if it
 * cannot.
 */
static int open_executable(char path[PATH_MAX])
{
	for (int i = 0; i < MAX_INTERPRETERS; i++) {
		char line[MAX_SCRIPT_LINE] = "";
		const char *name;
		int fd = elf_file_open(AT_FDCWD, "%s", path);

		if (fd < 0 || read(fd, line, sizeof(line) - 1) < 2 ||
		    !(name = program_interpreter(line)))
			return fd;
		close(fd);
		if (!realpath(name, path))
			break;
	}
	return -1;
}

/* Returns the loader's list, or NULL. */
static FILE *ask_loader(const char *loader, const char *program, pid_t *pid)
{
	char *const words[] = { (char *)loader, "--list", (char *)program, NULL };
	posix_spawn_file_actions_t actions;
	FILE *list = NULL;
	int ends[2];

	if (!str_starts_with(basename(loader), "ld-") || pipe2(ends, O_CLOEXEC))
		return NULL;
	posix_spawn_file_actions_init(&actions);
	if (!posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) &&
	    !posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
	    !posix_spawn(pid, loader, &actions, NULL, words, environ))
		list = fdopen(ends[0], "r");
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	if (!list)
		close(ends[0]);
	return list;
}

/* A line is "name => path (address)", or "path (address)". */
static int visit_listed(char *line, command_file_visitor *visit, void *context)
{
	char *arrow = strstr(line, " => "), *end = strrchr(line, '('), path[PATH_MAX];
	char *name = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");
	int fd, result;

	if (!end || end <= name)
		return 0;
	end[-1] = '\0';
	fd = realpath(name, path) ? elf_file_open(AT_FDCWD, "%s", path) : -1;
	if (fd < 0)
		return 0;
	result = visit(context, fd, path);
	close(fd);
	return result;
}

static int visit_libraries(int fd, const char *program, command_file_visitor *visit, void *context)
{
	struct elf_file file;
	const char *loader =
		elf_file_init(&file, fd, arch_native()) ? NULL : elf_file_loader(&file);
	pid_t pid = 0;
	FILE *list = loader ? ask_loader(loader, program, &pid) : NULL;
	char line[2 * PATH_MAX];
	int result = 0;

	elf_file_release(&file);
	while (list && fgets(line, sizeof(line), list))
		result = result ?: visit_listed(line, visit, context);
	if (list)
		fclose(list);
	if (pid)
		waitpid(pid, NULL, 0);
	return result;
}

int command_files_visit(const char *name, command_file_visitor *visit, void *context)
{
	char path[PATH_MAX];
	int fd = command_locate(name, path) ? open_executable(path) : -1, result;

	if (fd < 0)
		return 0;
	result = visit(context, fd, path) ?: visit_libraries(fd, path, visit, context);
	close(fd);
	return result;
}
