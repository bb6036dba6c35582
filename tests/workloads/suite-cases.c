// SPDX-License-Identifier: GPL-2.0
/*
 * A program of a test suite. Its first argument names what it does: "clean" frees all, "two" has
 * two bugs that share a constructor, "direct" loses a block in main(), and "string" one from
 * strdup(). "item" loses what that constructor makes for main(), and "killed" dies with a block
 * live. "parent" has a child that runs the other arguments, and starts one more for each line of
 * stdin.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE __attribute__((noinline, noipa))

static void *volatile last;

CASE void item_new(void)
{
	last = calloc(1, 32);
}

CASE void load(void)
{
	item_new();
	last = NULL;
}

CASE void merge(void)
{
	item_new();
	last = NULL;
}

CASE void tidy(void)
{
	item_new();
	free(last);
	last = NULL;
}

CASE void copy_name(const char *name)
{
	last = strdup(name);
	last = NULL;
}

static pid_t start(char **command)
{
	pid_t child = fork();

	if (!child) {
		execvp(command[0], command);
		_exit(127);
	}
	return child;
}

static void be_parent(char **command)
{
	pid_t child = start(command);
	char line[64];

	setlinebuf(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		tidy();
		if (!strcmp(line, "renew\n")) {
			kill(child, SIGPIPE);
			waitpid(child, NULL, 0);
			child = start(command);
		}
		printf("%d\n", child);
	}
}

int main(int count, char **arguments)
{
	const char *name = count > 1 ? arguments[1] : "clean";

	tidy();
	if (!strcmp(name, "two") || !strcmp(name, "load"))
		load();
	if (!strcmp(name, "two") || !strcmp(name, "merge"))
		merge();
	if (!strcmp(name, "string"))
		copy_name(name);
	if (!strcmp(name, "item"))
		item_new();
	if (!strcmp(name, "direct"))
		last = malloc(48);
	if (!strcmp(name, "killed")) {
		item_new();
		raise(SIGKILL);
	}
	if (!strcmp(name, "exec")) {
		load();
		execvp(arguments[2], arguments + 2);
	}
	if (!strcmp(name, "parent"))
		be_parent(arguments + 2);
	last = NULL;
	return 0;
}
