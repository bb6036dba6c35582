// SPDX-License-Identifier: GPL-2.0
/*
 * A server that does as it is told, a line at a time, and answers each line with "ok". It reads and
 * writes with no buffer, so that it can go on where it may do little else.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

#define TEN_TIMES for (int i = 0; i < 10; i++)
#define NOBODY 65534
#define SET_MDWE 65

struct functions {
	void *(*get)(size_t size);
	void (*put)(void *block);
};

static char *argument, **command;
static volatile struct functions constant = { malloc, free }, saved;

static SITE void leak(void)
{
	TEN_TIMES keep(malloc(1001));
}

static SITE void churn(void)
{
	for (long i = atol(argument); i > 0; i--)
		free(keep(malloc(64)));
}

/* Each way has its own size. The odd ones stay, and so does 1002. */
static SITE void every_way(void)
{
	void *library = dlopen(argument, RTLD_NOW);
	struct functions later = { (void *(*)(size_t))dlsym(library, "plugin_get"),
				   (void (*)(void *))dlsym(library, "plugin_put") };
	static char text[2000];

	memset(text, 'x', sizeof(text));
	TEN_TIMES
	{
		keep(malloc(1001));
		keep(calloc(1, 1002));
		keep(strndup(keep(text), 1002));
		keep(saved.get(1005));
		keep(later.get(1007));
		keep(realloc(keep(NULL), 1009));
		saved.put(malloc(1004));
		constant.put(malloc(1006));
		later.put(malloc(1008));
	}
}

/* The library may be an allocator. */
static SITE void load(void)
{
	void *library = dlopen(argument, RTLD_NOW);
	void *(*get)(size_t) = (void *(*)(size_t))dlsym(library, "malloc");
	void (*put)(void *) = (void (*)(void *))dlsym(library, "free");

	TEN_TIMES
	{
		keep(get(1001));
		put(get(1004));
	}
}

static void become_nobody(void)
{
	check(!setgid(NOBODY) && !setuid(NOBODY));
}

static void enter_empty_root(void)
{
	check(!chroot("empty") && !chdir("/"));
}

static void enter_noexec_root(void)
{
	check(!unshare(CLONE_NEWNS | CLONE_NEWNET) &&
	      !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	check(!mount("none", "empty", "tmpfs", MS_NOEXEC, NULL));
	enter_empty_root();
	become_nobody();
}

static void forbid_writable_code(void)
{
	check(!prctl(SET_MDWE, 1, 0, 0, 0) || errno == EINVAL);
}

static void use_all_descriptors(void)
{
	struct rlimit limit = { (rlim_t)atol(argument), (rlim_t)atol(argument) };

	check(!setrlimit(RLIMIT_NOFILE, &limit));
}

/* Leaves this many megabytes to grow by. */
static void limit_room(int resource, const char *format)
{
	FILE *file = fopen("/proc/self/statm", "r");
	struct rlimit limit;
	char pages[32];

	check(file && fscanf(file, format, pages) == 1 && !fclose(file));
	limit.rlim_cur = limit.rlim_max = (rlim_t)(atol(pages) * 4096 + (atol(argument) << 20));
	check(!setrlimit(resource, &limit));
}

static void limit_address_space(void)
{
	limit_room(RLIMIT_AS, "%31s");
}

static void limit_data(void)
{
	limit_room(RLIMIT_DATA, "%*s %*s %*s %*s %*s %31s");
}

static void lock_memory(void)
{
	check(!mlockall(strcmp(argument, "future") ? MCL_CURRENT : MCL_FUTURE));
}

/* As a server does that has given up root, under the usual limit. */
static void lock_as_nobody(void)
{
	check(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 << 20, 8 << 20 }));
	become_nobody();
	check(!mlockall(MCL_CURRENT));
}

static void forbid_tsc(void)
{
	check(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
}

static void go_strict(void)
{
	check(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
}

static long call_behind_libc(long number, long first, long second, long third)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(first), "S"(second), "d"(third)
			 : "rcx", "r11", "memory");
	return number;
}

/* Kills us for the system call with this number, and as systemd may, for code that is writable. */
static void set_filter(bool through_libc)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, (unsigned int)atol(argument), 4, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 0, 4),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_STMT(BPF_ALU | BPF_AND, PROT_WRITE | PROT_EXEC),
		BPF_JUMP(BPF_JMP | BPF_JEQ, PROT_WRITE | PROT_EXEC, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) && errno == EFAULT);
	if (through_libc)
		check(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program));
	else
		check(!call_behind_libc(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, (long)&program));
}

static void filter(void)
{
	set_filter(true);
}

static void filter_behind_libc(void)
{
	set_filter(false);
}

/* As a large heap does, this leaves no room within a jump of libc but towards the stack. */
static void crowd(void)
{
	check(mmap(NULL, 4UL << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
	for (int i = 0; i < 2000; i++)
		check(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
		      MAP_FAILED);
}

static void await(pid_t child)
{
	int status;

	check(waitpid(child, &status, 0) == child && !status);
}

static SITE void in_child(void)
{
	pid_t child = fork();

	if (!child) {
		leak();
		_exit(0);
	}
	await(child);
}

static SITE void in_pid_namespace(void)
{
	check(!unshare(CLONE_NEWPID));
	in_child();
}

/* It has not allocated since the fork, which libc has not made. */
static void silent_child(void)
{
	while (!syscall(SYS_fork))
		pause();
}

static void spawn(void)
{
	pid_t child;

	check(!posix_spawnp(&child, argument, NULL, NULL, (char *[]){ argument, "1", NULL },
			    environ));
	await(child);
}

/* The new program answers in our place. */
static void *exec_again(void *unused)
{
	execv(command[0], (char *[]){ command[0], "again", NULL });
	return unused;
}

static void exec_in_thread(void)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, exec_again, NULL) && !pthread_join(thread, NULL));
}

static void exec_behind_libc(void)
{
	char *words[] = { command[0], "again", NULL };

	call_behind_libc(SYS_execve, (long)words[0], (long)words, (long)environ);
}

/* The child is over within a millisecond or two. */
static void run_behind_libc(void)
{
	char *words[] = { argument, NULL };
	pid_t child = (pid_t)call_behind_libc(SYS_fork, 0, 0, 0);

	if (!child)
		call_behind_libc(SYS_execve, (long)words[0], (long)words, (long)environ);
	await(child);
}

/* As Go does. The child answers in our place. */
static void spawn_behind_libc(void)
{
	if (!syscall(SYS_fork))
		exec_behind_libc();
	pause();
}

static SITE void *in_thread(void *unused)
{
	dprintf(STDERR_FILENO, "%ld\n", syscall(SYS_gettid));
	keep(malloc(77));
	return unused;
}

/* libc gives each the stack of the one before. */
static void threads_in_turn(void)
{
	pthread_t thread;

	TEN_TIMES check(!pthread_create(&thread, NULL, in_thread, NULL) &&
			!pthread_join(thread, NULL));
}

static void nothing(void)
{
}

static const struct {
	const char *name;
	void (*run)(void);
} orders[] = {
	{ "hello", nothing },
	{ "leak", leak },
	{ "churn", churn },
	{ "every_way", every_way },
	{ "load", load },
	{ "user", become_nobody },
	{ "chroot", enter_empty_root },
	{ "noexec", enter_noexec_root },
	{ "mdwe", forbid_writable_code },
	{ "nofile", use_all_descriptors },
	{ "address_space", limit_address_space },
	{ "data", limit_data },
	{ "lock", lock_memory },
	{ "lock_as_nobody", lock_as_nobody },
	{ "no_tsc", forbid_tsc },
	{ "strict", go_strict },
	{ "filter", filter },
	{ "filter_behind_libc", filter_behind_libc },
	{ "crowd", crowd },
	{ "fork", in_child },
	{ "pid_namespace", in_pid_namespace },
	{ "silent_child", silent_child },
	{ "spawn", spawn },
	{ "exec_in_thread", exec_in_thread },
	{ "exec_behind_libc", exec_behind_libc },
	{ "spawn_behind_libc", spawn_behind_libc },
	{ "run_behind_libc", run_behind_libc },
	{ "threads", threads_in_turn },
};

int main(int argc, char **argv)
{
	char line[512];
	ssize_t length;

	command = argv;
	saved = constant;
	free(keep(malloc(1)));
	check(argc == 1 || write(STDOUT_FILENO, "ok\n", 3) == 3);
	while ((length = read(STDIN_FILENO, line, sizeof(line))) > 0) {
		const char *name;
		size_t i = 0;

		line[length - 1] = '\0';
		argument = line;
		name = strsep(&argument, " ");
		while (strcmp(orders[i].name, name) != 0)
			check(++i < sizeof(orders) / sizeof(orders[0]));
		orders[i].run();
		check(write(STDOUT_FILENO, "ok\n", 3) == 3);
	}
	return 0;
}
