// SPDX-License-Identifier: GPL-2.0
/*
 * A server that does as it is told, a line at a time, and answers each line with "ok".
 * What an order leaves allocated, it allocates in the function of that name.
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

static const char *argument;
static void *aligned_block;

static SITE void leak(void)
{
	for (long i = atol(argument); i > 0; i--)
		keep(malloc(48));
}

static SITE void *in_thread(void *unused)
{
	keep(malloc(300));
	return unused;
}

static void thread(void)
{
	pthread_t id;

	check(!pthread_create(&id, NULL, in_thread, NULL) && !pthread_join(id, NULL));
}

static void run_in_child(void (*function)(void))
{
	pid_t child = fork();
	int status;

	if (!child) {
		function();
		_exit(0);
	}
	check(waitpid(child, &status, 0) == child && !status);
}

static void child(void)
{
	run_in_child(leak);
}

static void yield(void)
{
	sched_yield();
}

/* On one CPU, the kernel switches straight from parent to child, and swaps their events. */
static void outlive_children(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	for (int i = 0; i < 20; i++) {
		run_in_child(yield);
		leak();
	}
}

static void grandchildren(void)
{
	run_in_child(outlive_children);
}

static SITE void *churn(void *unused)
{
	for (;;) {
		char *block = keep(calloc(1, 100));

		check(!block[99]);
		block[99] = 1;
		block = keep(realloc(block, 5000));
		check(block[99]);
		free(block);
	}
	return unused;
}

static void busy(void)
{
	pthread_t id;

	for (long i = atol(argument); i > 0; i--)
		check(!pthread_create(&id, NULL, churn, NULL));
}

static SITE void align_off_stack(void)
{
	check(!posix_memalign(&aligned_block, 256, 1234));
}

static SITE void handler(int number)
{
	keep(malloc((size_t)number)); /* NOLINT(bugprone-signal-handler) */
}

static SITE void in_signal(void)
{
	signal(SIGUSR1, handler);
	check(!raise(SIGUSR1));
}

static SITE void big_frame(void)
{
	char buffer[20000];

	keep(memset(buffer, 1, sizeof(buffer)));
	keep(malloc(20));
	keep(buffer);
}

static SITE void rung(int below)
{
	char padding[128];

	keep(malloc(10));
	if (below)
		rung(below - 1);
	keep(padding);
}

/* Leaks at 30 depths, from the top of the stack to over 4 KB down, 50 times in 50 ms. */
static SITE void ladder(void)
{
	for (int i = 0; i < 50; i++) {
		rung(29);
		usleep(1000);
	}
}

/* Well below the top of the stack, where a server does its work. */
static SITE void pairs(void)
{
	char frames[16 << 10];

	keep(memset(frames, 1, sizeof(frames)));
	for (long i = atol(argument); i > 0; i--)
		free(keep(malloc(64)));
}

/* Made at run time: push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static SITE void through_jit(void)
{
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)))(leak);
	keep(page);
}

/* Leaves a child, which leaks once for each SIGUSR1 and then says so. */
static void worker(void)
{
	sigset_t wanted;

	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	sigprocmask(SIG_BLOCK, &wanted, NULL);
	if (fork())
		return;
	for (int number; !sigwait(&wanted, &number);) {
		leak();
		check(write(STDOUT_FILENO, "worked\n", 7) == 7);
	}
}

static void *library;

static void load(void)
{
	check((library = dlopen(argument, RTLD_NOW)));
	((void (*)(void))dlsym(library, "plugin_run"))();
}

static void unload(void)
{
	check(!dlclose(library) && !unlink(argument));
}

static void confine(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

	check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	      !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &allow }));
}

static SITE void resize(void)
{
	keep(realloc(keep(realloc(keep(calloc(1, 10)), 100000)), 200000));
}

static void nothing(void)
{
}

static const struct {
	const char *name;
	void (*run)(void);
} orders[] = {
	{ "leak", leak },	    { "thread", thread },
	{ "child", child },	    { "grandchildren", grandchildren },
	{ "busy", busy },	    { "align_off_stack", align_off_stack },
	{ "in_signal", in_signal }, { "big_frame", big_frame },
	{ "load", load },	    { "unload", unload },
	{ "confine", confine },	    { "resize", resize },
	{ "ladder", ladder },	    { "hello", nothing },
	{ "pairs", pairs },	    { "through_jit", through_jit },
	{ "worker", worker },
};

int main(void)
{
	char line[512];

	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		const char *name = strsep(&rest, " \n");
		size_t i = 0;

		argument = strsep(&rest, "\n");
		while (strcmp(orders[i].name, name) != 0)
			check(++i < sizeof(orders) / sizeof(orders[0]));
		orders[i].run();
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
