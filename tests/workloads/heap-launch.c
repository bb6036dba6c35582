// SPDX-License-Identifier: GPL-2.0
/* heap-launch WAY PROGRAM [ARGUMENT]: starts a program, and exits as that does. */
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

__typeof__(posix_spawn) old_posix_spawn;
#if defined(STATIC)
#define old_posix_spawn posix_spawn
#elif defined(__x86_64__)
__asm__(".symver old_posix_spawn, posix_spawn@GLIBC_2.2.5");
#else
__asm__(".symver old_posix_spawn, posix_spawn@GLIBC_2.17");
#endif

static void execute(const char *way, char **words)
{
	if (!strcmp(way, "execvp"))
		execvp(words[0], words);
	else if (!strcmp(way, "execl"))
		execl(words[0], words[0], words[1], NULL);
	else if (!strcmp(way, "fexecve"))
		fexecve(open(words[0], O_PATH), words, environ);
	else if (!strcmp(way, "execveat"))
		execveat(open(".", O_PATH), words[0], words, environ, 0);
	else if (!strcmp(way, "syscall"))
		syscall(SYS_execve, words[0], words, environ);
	else if (!strcmp(way, "offline") && !unshare(CLONE_NEWNET))
		execv(words[0], words);
	_exit(127);
}

static int launch(const char *way, char **words)
{
	int status = 0, failure = 0;

	/* NOLINTBEGIN(cert-env33-c) */
	if (!strcmp(way, "system"))
		return system(words[0]);
	if (!strcmp(way, "popen"))
		return pclose(popen(words[0], "w"));
	/* NOLINTEND(cert-env33-c) */
	if (!strcmp(way, "spawn"))
		failure = posix_spawnp(NULL, words[0], NULL, NULL, words, environ);
	else if (!strcmp(way, "old-spawn"))
		failure = old_posix_spawn(NULL, words[0], NULL, NULL, words, environ);
	else if (!fork())
		execute(way, words);
	return failure || wait(&status) < 0 ? W_EXITCODE(failure, 0) : status;
}

int main(int argc, char **argv)
{
	int status;

	check(argc > 2);
	if (getenv("CLEAR"))
		environ[0] = NULL;
	status = launch(argv[1], argv + 2);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
