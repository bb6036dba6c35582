// SPDX-License-Identifier: GPL-2.0
/* Runs a command, and tells its largest resident size on standard error. */
#include <err.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	pid_t child = argc > 1 ? fork() : -1;
	struct rusage usage;
	int status;

	if (!child)
		execvp(argv[1], argv + 1);
	if (child <= 0 || wait4(child, &status, 0, &usage) != child)
		err(127, "the command cannot be run");
	fprintf(stderr, "peak: %ld KB\n", usage.ru_maxrss);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
