// SPDX-License-Identifier: GPL-2.0
/*
 * Programs that a tracer can harm in one way each.
 *
 *   harm-cases coroutine        leaks from deep in a stack of makecontext()
 *   harm-cases exit             ends while its threads wait, or watch for its destructors
 *   harm-cases alarm            returns from a large heap while a timer is about to end it
 *   harm-cases fork             forks a child of that heap, which loses blocks
 *   harm-cases exec             a second thread calls exit(), whose handler starts another program
 *   harm-cases service          as a container's command: says which signals come, and leaves
 * orphans harm-cases vfork            a thread is in vfork() from one line of stdin until the file
 * "go" exists harm-cases crowd MEGABYTES  fills that much memory, and allocates in 64 threads
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "site.h"

static atomic_bool is_destroyed;
static const char *argument;
static void *volatile held;

static void start(void *(*work)(void *))
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, work, NULL));
}

static void answer_lines(void (*act)(void))
{
	char line[64];

	while (read(STDIN_FILENO, line, sizeof(line)) > 0) {
		act();
		check(write(STDOUT_FILENO, "ok\n", 3) == 3);
	}
}

static SITE void descend(int depth)
{
	char room[3000];

	keep(room);
	if (depth)
		descend(depth - 1);
	else
		keep(malloc(1001));
	keep(room);
}

static SITE void coroutine_entry(void)
{
	descend(5);
	keep(NULL);
}

/* musl has no makecontext(). */
static void coroutine(void)
{
#ifdef __GLIBC__
	static char stack[1 << 16];
	ucontext_t home, away;

	check(!getcontext(&away));
	away.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	away.uc_link = &home;
	makecontext(&away, coroutine_entry, 0);
	check(!swapcontext(&home, &away));
#endif
}

static void *wait_in_epoll(void *unused)
{
	struct epoll_event event;

	epoll_wait(epoll_create1(0), &event, 1, 60000);
	_exit(3);
	return unused;
}

/* Untraced, the process is gone long before this thread has slept a second time. */
static void *outlive_destructors(void *unused)
{
	while (!is_destroyed)
		usleep(1000);
	usleep(60000);
	_exit(4);
	return unused;
}

__attribute__((destructor)) static void destroy(void)
{
	is_destroyed = true;
}

static SITE void lose(void)
{
	for (int i = 0; i < 10; i++)
		keep(malloc(1001));
}

/* The scan of this heap takes longer than the waits of the cases below. */
static void fill_heap(void)
{
	const size_t size = 400 << 20;

	held = memset(keep(malloc(size)), 1, size);
}

static void exit_before_alarm(void)
{
	lose();
	fill_heap();
	ualarm(60000, 0);
	exit(5);
}

static void fork_large(void)
{
	fill_heap();
	if (!fork()) {
		lose();
		_exit(0);
	}
	wait(NULL);
}

static void exit_with_threads(void)
{
	lose();
	fill_heap();
	start(wait_in_epoll);
	start(outlive_destructors);
	usleep(50000);
	exit(5);
}

static void become_shell(void)
{
	execlp("sh", "sh", "-c", "exit 7", NULL);
}

static void *call_exit(void *unused)
{
	exit(0);
	return unused;
}

static void exec_at_exit(void)
{
	atexit(become_shell);
	start(call_exit);
	pause();
}

/* The orphan ends first, so its line comes only if it has been reaped. */
static void leave_orphan(void)
{
	int ends[2];
	pid_t orphan;

	check(!pipe(ends));
	if (!fork()) {
		orphan = fork();
		_exit(orphan && write(ends[1], &orphan, sizeof(orphan)) < 0);
	}
	check(read(ends[0], &orphan, sizeof(orphan)) == sizeof(orphan) && wait(NULL) > 0);
	while (!kill(orphan, 0))
		usleep(1000);
}

static void service(void)
{
	sigset_t all;
	int number = 0;

	sigfillset(&all);
	sigdelset(&all, SIGCHLD);
	sigprocmask(SIG_BLOCK, &all, NULL);
	lose();
	leave_orphan();
	dprintf(STDOUT_FILENO, "ready\n");
	while (number != SIGTERM) {
		check(!sigwait(&all, &number));
		dprintf(STDOUT_FILENO, "%d\n", number);
	}
	usleep(200000);
	dprintf(STDOUT_FILENO, "saved\n");
	exit(7);
}

static void *spawn_slowly(void *unused)
{
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	if (!vfork()) {
		while (access("go", F_OK))
			usleep(10000);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	return unused;
}

static void spawn_once(void)
{
	static bool has_begun;

	free(keep(malloc(1)));
	if (!has_begun)
		start(spawn_slowly);
	has_begun = true;
}

static void *churn(void *unused)
{
	for (;; usleep(200000)) {
		for (int i = 0; i < 1000; i++)
			free(keep(malloc(40)));
	}
	return unused;
}

static void crowd(void)
{
	size_t size = (size_t)atol(argument) << 20;

	held = memset(keep(malloc(size)), 1, size);
	for (int i = 0; i < 64; i++)
		start(churn);
	answer_lines(lose);
}

int main(int argc, char **argv)
{
	check(argc > 1);
	argument = argv[2];
	if (!strcmp(argv[1], "coroutine"))
		coroutine();
	else if (!strcmp(argv[1], "exit"))
		exit_with_threads();
	else if (!strcmp(argv[1], "alarm"))
		exit_before_alarm();
	else if (!strcmp(argv[1], "fork"))
		fork_large();
	else if (!strcmp(argv[1], "exec"))
		exec_at_exit();
	else if (!strcmp(argv[1], "service"))
		service();
	else if (!strcmp(argv[1], "vfork"))
		answer_lines(spawn_once);
	else
		crowd();
	return 0;
}
