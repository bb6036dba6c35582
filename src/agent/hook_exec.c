/*
 * Tells the tracer of each exec, and changes nothing about it. A new program that loads the library
 * connects by itself; this is how the tracer learns of one that does not.
 *
 * These may run in a child of vfork(), so they write to no variable of ours.
 */
#include <alloca.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

#include "agent.h"
#include "connection.h"
#include "real_functions.h"

static struct {
	_Atomic bool ready;
	__typeof__(&execve) execve, execvpe;
	__typeof__(&fexecve) fexecve;
	__typeof__(&posix_spawn) posix_spawn, posix_spawnp;
	__typeof__(&execv) execv, execvp;
} real_exec;

void exec_resolve(void)
{
	if (real_exec.ready)
		return;
#define RESOLVE(name) (real_exec.name = (__typeof__(real_exec.name))real_symbol(#name, false))
	RESOLVE(execve);
	RESOLVE(execvpe);
	RESOLVE(fexecve);
	RESOLVE(posix_spawn);
	RESOLVE(posix_spawnp);
	RESOLVE(execv);
	RESOLVE(execvp);
	real_exec.ready = true;
}

/* The kernel answers a null path with an error, where we would crash. */
static __attribute__((noinline)) void announce(const char *volatile path)
{
	exec_resolve();
	connection_notify(ABI_EXEC, 0, path ? path : "");
}

static int failed(int result)
{
	connection_notify(ABI_EXEC_FAILED, 0, "");
	return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	announce(path);
	return failed(real_exec.execve(path, argv, envp));
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	announce(file);
	return failed(real_exec.execvpe(file, argv, envp));
}

EXPORT int execv(const char *path, char *const argv[])
{
	announce(path);
	return failed(real_exec.execv(path, argv));
}

EXPORT int execvp(const char *file, char *const argv[])
{
	announce(file);
	return failed(real_exec.execvp(file, argv));
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	announce("a program without a name");
	return failed(real_exec.fexecve(fd, argv, envp));
}

enum listed {
	LISTED_PATH,
	LISTED_SEARCH,
	LISTED_ENVIRONMENT
};

static int exec_listed(enum listed how, const char *path, const char *first, va_list rest)
{
	size_t count = 1;
	va_list again;
	char **argv;

	va_copy(again, rest);
	for (const char *word = first; word; word = va_arg(again, const char *))
		count++;
	va_end(again);
	argv = alloca(count * sizeof(*argv));
	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(rest, char *);
	announce(path);
	if (how == LISTED_ENVIRONMENT)
		return failed(real_exec.execve(path, argv, va_arg(rest, char *const *)));
	return failed(how == LISTED_SEARCH ? real_exec.execvp(path, argv) :
					     real_exec.execv(path, argv));
}

#define DEFINE_LISTED(name, how)                                  \
	EXPORT int name(const char *path, const char *first, ...) \
	{                                                         \
		va_list rest;                                     \
		int result;                                       \
                                                                  \
		va_start(rest, first);                            \
		result = exec_listed(how, path, first, rest);     \
		va_end(rest);                                     \
		return result;                                    \
	}

DEFINE_LISTED(execl, LISTED_PATH)
DEFINE_LISTED(execlp, LISTED_SEARCH)
DEFINE_LISTED(execle, LISTED_ENVIRONMENT)

#define DEFINE_SPAWN(name)                                                                       \
	EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, \
			const posix_spawnattr_t *attributes, char *const argv[],                 \
			char *const envp[])                                                      \
	{                                                                                        \
		pid_t unused_pid, *child = pid ? pid : &unused_pid;                              \
		int failure;                                                                     \
                                                                                                 \
		exec_resolve();                                                                  \
		failure = real_exec.name(child, path, actions, attributes, argv, envp);          \
		if (!failure)                                                                    \
			connection_notify(ABI_SPAWNED, *child, path);                            \
		return failure;                                                                  \
	}

DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
