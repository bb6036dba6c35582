// SPDX-License-Identifier: GPL-2.0
/*
 * A server that takes orders on stdin, and answers each with a line. It does the things that would
 * make a tracer's own memory grow, and leaves blind spots that end.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define PATH_BITS 20

void *volatile last, *kept;
static unsigned long next_path;
static pid_t helper;

NOINLINE void leak(long count, size_t size)
{
	for (long i = 0; i < count; i++)
		last = calloc(1, size);
	last = NULL;
}

NOINLINE void keep(long count)
{
	for (long i = 0; i < count; i++) {
		void **block = calloc(1, 1000);

		*block = kept;
		kept = block;
	}
}

NOINLINE void leave_behind(long count)
{
	for (long i = 0; i < count; i++)
		last = malloc(100);
}

static void run_children(long children, long blocks)
{
	for (long i = 0; i < children; i++) {
		pid_t pid = fork();

		if (!pid) {
			leave_behind(blocks);
			_exit(0);
		}
		waitpid(pid, NULL, 0);
	}
}

/* Each path has a stack of its own, as each input has in a parser that calls itself. */
NOINLINE void descend(unsigned long path, int bits)
{
	if (!bits) {
		free(last = malloc(4000));
	} else if (path & 1) {
		descend(path >> 1, bits - 1);
		__asm__ volatile("nop");
	} else {
		descend(path >> 1, bits - 1);
		__asm__ volatile("nop; nop");
	}
}

/* Runs a program to its end. With `stays`, it is left to run until "dismiss". */
static void run_program(char *path, int stays)
{
	helper = fork();
	if (!helper) {
		execl(path, path, stays ? "stay" : "once", NULL);
		_exit(1);
	}
	if (!stays)
		waitpid(helper, NULL, 0);
}

static void become_daemon(void)
{
	for (int i = 0; i < 2; i++) {
		if (fork())
			_exit(0);
	}
	helper = getpid();
}

static void leave_zombie(void)
{
	siginfo_t info;

	helper = fork();
	if (!helper) {
		leave_behind(10000);
		_exit(0);
	}
	waitid(P_PID, (id_t)helper, &info, WEXITED | WNOWAIT);
}

static void obey(const char *verb, char *word, long second)
{
	long first = atol(word);

	if (!strcmp(verb, "leak"))
		leak(first, (size_t)second);
	else if (!strcmp(verb, "keep"))
		keep(first);
	else if (!strcmp(verb, "children"))
		run_children(first, second);
	else if (!strcmp(verb, "run") || !strcmp(verb, "hire"))
		run_program(word, *verb == 'h');
	else if (!strcmp(verb, "daemon"))
		become_daemon();
	else if (!strcmp(verb, "zombie"))
		leave_zombie();
	else if (!strcmp(verb, "dismiss") && !kill(helper, SIGKILL))
		waitpid(helper, NULL, 0);
	else if (!strcmp(verb, "worker") && !(helper = fork()))
		pause();
	for (long i = 0; !strcmp(verb, "stacks") && i < first; i++)
		descend(next_path++, PATH_BITS);
}

int main(int argc, char **argv)
{
	char line[4200], verb[32], word[4096];

	if (argc > 1 && !strcmp(argv[1], "once")) {
		leave_behind(1);
		return 0;
	}
	if (argc > 1 && !strcmp(argv[1], "stay"))
		return pause();
	puts("ready");
	while (!fflush(stdout) && fgets(line, sizeof(line), stdin)) {
		long second = 0;

		*word = '\0';
		if (sscanf(line, "%31s %4095s %ld", verb, word, &second) >= 1)
			obey(verb, word, second);
		printf("%d\n", helper);
	}
	return 0;
}
