// SPDX-License-Identifier: GPL-2.0
/*
 * Tells the tracer of each exec. A new program that loads the library connects by itself; this is
 * how the tracer learns of one that does not. One that the library would harm is started without
 * it.
 *
 * These may run in a child of vfork(), so they write to no variable of ours.
 */
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/connection.h"
#include "agent/raw_syscall.h"
#include "agent/real_functions.h"
#include "exec_check.h"

#ifdef __x86_64__
#define SPAWN_VERSION "GLIBC_2.15"
#else
#define SPAWN_VERSION GLIBC_BASE
#endif
#define PIDFD_VERSION "GLIBC_2.39"

/* The first argument is a pid, or a pidfd. */
typedef __typeof__(posix_spawn) spawn_fn;

static struct {
	_Atomic bool ready;
	__typeof__(&execve) execve, execvpe;
	__typeof__(&fexecve) fexecve;
	__typeof__(&system) system;
	__typeof__(&popen) popen;
	spawn_fn *posix_spawn, *posix_spawnp, *old_spawn, *old_spawnp;
} real_exec;

void exec_resolve(void)
{
	if (real_exec.ready)
		return;
#define RESOLVE(name) (real_exec.name = (__typeof__(real_exec.name))real_symbol(#name, false))
	RESOLVE(execve);
	RESOLVE(execvpe);
	RESOLVE(fexecve);
	RESOLVE(system);
	RESOLVE(popen);
	real_exec.posix_spawn = (spawn_fn *)real_versioned("posix_spawn", SPAWN_VERSION);
	real_exec.posix_spawnp = (spawn_fn *)real_versioned("posix_spawnp", SPAWN_VERSION);
	real_exec.old_spawn = (spawn_fn *)real_versioned("posix_spawn", GLIBC_BASE);
	real_exec.old_spawnp = (spawn_fn *)real_versioned("posix_spawnp", GLIBC_BASE);
	real_exec.ready = true;
}

#define ENVIRONMENT_FOR(obstacle, environment)                                                \
	(obstacle_is_harmful(obstacle) ?                                                      \
		 environment_without_us(environment, alloca(environment_size(environment))) : \
		 (environment))

enum exec_call {
	CALL_EXECVE,
	CALL_EXECVPE,
	CALL_FEXECVE,
	CALL_KERNEL,
};

/* The kernel answers a null path with an error, where we would crash. */
static __attribute__((noinline)) int exec(enum exec_call how, int folder, const char *volatile path,
					  char *const argv[], char *const envp[], int flags)
{
	struct launch launch = { folder, path ?: "", how == CALL_EXECVPE, envp };
	enum abi_obstacle obstacle = launch_check(&launch);
	const char *name = launch.path;
	int result;
	bool told;

	if (!*name)
		name = argv && argv[0] ? argv[0] : "a program";
	exec_resolve();
	told = launch_announce(&launch, ABI_EXEC, 0, obstacle, name);
	envp = ENVIRONMENT_FOR(obstacle, envp);
	if (how == CALL_KERNEL && folder == AT_FDCWD && !flags)
		result = (int)with_errno(raw_syscall(SYS_execve, path, argv, envp));
	else if (how == CALL_KERNEL)
		result =
			(int)with_errno(raw_syscall(SYS_execveat, folder, path, argv, envp, flags));
	else if (how == CALL_FEXECVE)
		result = real_exec.fexecve(folder, argv, envp);
	else
		result = (launch.searches ? real_exec.execvpe : real_exec.execve)(path, argv, envp);
	connection_retract_exec(told);
	return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

EXPORT int execve(const char *path, char *const argv[], char *const envp[])
{
	return exec(CALL_EXECVE, AT_FDCWD, path, argv, envp, 0);
}

EXPORT int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return exec(CALL_EXECVPE, AT_FDCWD, file, argv, envp, 0);
}

EXPORT int execv(const char *path, char *const argv[])
{
	return exec(CALL_EXECVE, AT_FDCWD, path, argv, environ, 0);
}

EXPORT int execvp(const char *file, char *const argv[])
{
	return exec(CALL_EXECVPE, AT_FDCWD, file, argv, environ, 0);
}

EXPORT int fexecve(int fd, char *const argv[], char *const envp[])
{
	return exec(CALL_FEXECVE, fd, "", argv, envp, 0);
}

int exec_by_kernel(int folder, const char *path, char *const argv[], char *const envp[], int flags)
{
	return exec(CALL_KERNEL, folder, path, argv, envp, flags);
}

EXPORT __typeof__(exec_by_kernel) exported_execveat __asm__("execveat")
	__attribute__((alias("exec_by_kernel")));

/* With `has_environment`, the environment follows the NULL that ends the arguments. */
static int exec_listed(enum exec_call how, bool has_environment, const char *path,
		       const char *first, va_list rest)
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
	return exec(how, AT_FDCWD, path, argv,
		    has_environment ? va_arg(rest, char *const *) : environ, 0);
}

#define DEFINE_LISTED(name, how, has_environment)                              \
	EXPORT int name(const char *path, const char *first, ...)              \
	{                                                                      \
		va_list rest;                                                  \
		int result;                                                    \
                                                                               \
		va_start(rest, first);                                         \
		result = exec_listed(how, has_environment, path, first, rest); \
		va_end(rest);                                                  \
		return result;                                                 \
	}

DEFINE_LISTED(execl, CALL_EXECVE, false)
DEFINE_LISTED(execlp, CALL_EXECVPE, false)
DEFINE_LISTED(execle, CALL_EXECVE, true)

struct spawn_call {
	spawn_fn *real;
	bool searches, gives_pid;
};

static int spawn(struct spawn_call call, pid_t *result, const char *path,
		 const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
		 char *const argv[], char *const envp[])
{
	struct launch launch = { AT_FDCWD, path ?: "", call.searches, envp };
	enum abi_obstacle obstacle = launch_check(&launch);
	pid_t unused_pid, *child = result || !call.gives_pid ? result : &unused_pid;
	int failure =
		call.real(child, path, actions, attributes, argv, ENVIRONMENT_FOR(obstacle, envp));

	if (!failure)
		launch_announce(&launch, ABI_SPAWNED, call.gives_pid ? *child : 0, obstacle,
				launch.path);
	return failure;
}

/* Each version of a symbol is passed on to the same version: the oldest runs a script with sh. */
#define DEFINE_SPAWN(name, versioned, ...)                                                   \
	EXPORT spawn_fn hook_##name;                                                         \
	__asm__(".symver hook_" #name ", " versioned ", remove");                            \
	int hook_##name(                                                                     \
		pid_t *result, const char *path, const posix_spawn_file_actions_t *actions,  \
		const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]) \
	{                                                                                    \
		exec_resolve();                                                              \
		return spawn((struct spawn_call){ __VA_ARGS__ }, result, path, actions,      \
			     attributes, argv, envp);                                        \
	}

DEFINE_SPAWN(spawn, "posix_spawn@@" SPAWN_VERSION, real_exec.posix_spawn, false, true)
DEFINE_SPAWN(spawnp, "posix_spawnp@@" SPAWN_VERSION, real_exec.posix_spawnp, true, true)
#ifdef __x86_64__
DEFINE_SPAWN(old_spawn, "posix_spawn@" GLIBC_BASE, real_exec.old_spawn, false, true)
DEFINE_SPAWN(old_spawnp, "posix_spawnp@" GLIBC_BASE, real_exec.old_spawnp, true, true)
#endif
/*
 * These are not default versions, so a program finds them only if it was linked to a libc that has
 * them.
 */
DEFINE_SPAWN(pidfd_spawn, "pidfd_spawn@" PIDFD_VERSION,
	     (spawn_fn *)real_versioned("pidfd_spawn", PIDFD_VERSION))
DEFINE_SPAWN(pidfd_spawnp, "pidfd_spawnp@" PIDFD_VERSION,
	     (spawn_fn *)real_versioned("pidfd_spawnp", PIDFD_VERSION), true)

/* libc starts the shell by a call that passes through no hook. */
static void announce_shell(const char *command)
{
	exec_resolve();
	if (command)
		connection_notify(ABI_SPAWNED, 0,
				  launch_check(&(struct launch){ .environment = environ }),
				  command);
}

EXPORT int system(const char *command)
{
	announce_shell(command);
	return real_exec.system(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
	announce_shell(command);
	return real_exec.popen(command, mode);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
