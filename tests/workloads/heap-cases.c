// SPDX-License-Identifier: GPL-2.0
/*
 * Things that programs do to their heap, and that tracers get wrong.
 *
 *   heap-cases NAME [ARGUMENT...]
 *
 * What a case leaves allocated, it allocates in a function that the tests look for by name.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <wchar.h>

#include "site.h"

#define PAGE ((size_t)getpagesize())

static volatile size_t huge = SIZE_MAX;
static void *volatile nothing;
static char **arguments;

static SITE void leak(size_t size)
{
	keep(malloc(size));
}

static void run_threads(long count, void *(*function)(void *))
{
	static pthread_t threads[300];

	for (long i = 0; i < count; i++)
		check(!pthread_create(&threads[i], NULL, function, (void *)i));
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void await_child(pid_t child)
{
	int status;

	check(waitpid(child, &status, 0) == child && !status);
}

static char *map_pages(void *start, size_t count)
{
	return mmap(start, count * PAGE, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | (start ? MAP_FIXED : 0), -1, 0);
}

static SITE void failures(void)
{
	void *block = &block;

	check(!malloc(huge) && errno == ENOMEM);
	check(!calloc(huge / 2, 4));
	check(!reallocarray(nothing, huge / 2, 4));
	check(posix_memalign(&block, 3, 8) == EINVAL);
	check(map_pages(NULL, huge / PAGE) == MAP_FAILED);
	free(nothing);
	free(keep(malloc(1)));
}

static SITE void reallocs(void)
{
	check(!realloc(keep(malloc(100)), huge / 2));
	keep(realloc(nothing, 2000));
	keep(realloc(keep(malloc(30000)), 0));
}

static SITE void family(void)
{
	void *block;

	keep(malloc(1));
	keep(calloc(2, 10));
	keep(realloc(keep(malloc(7)), 300));
	keep(reallocarray(keep(malloc(7)), 4, 1000));
	check(!posix_memalign(&block, 64, 50));
	keep(aligned_alloc(64, 640));
	keep(memalign(128, 70));
	keep(valloc(80));
	keep(pvalloc(4096));
}

static SITE void *keep_small(void *unused)
{
	for (int i = 0; i < 100000; i++)
		keep(malloc(4));
	return unused;
}

static void two_threads(void)
{
	run_threads(2, keep_small);
}

static SITE void *leak_own_size(void *index)
{
	for (int i = 0; i < 1000; i++)
		keep(malloc(16 * ((size_t)index + 1)));
	return NULL;
}

static void own_sizes(void)
{
	run_threads(atol(arguments[0]), leak_own_size);
}

static void *_Atomic shelves[16];

static SITE void *trade(void *index)
{
	for (size_t i = 0; i < 20000; i++) {
		cpu_set_t cpus;

		if (i % 500 == 0) {
			CPU_ZERO(&cpus);
			CPU_SET((i / 500 + (size_t)index) % (size_t)sysconf(_SC_NPROCESSORS_ONLN),
				&cpus);
			sched_setaffinity(0, sizeof(cpus), &cpus);
		}
		free(atomic_exchange(&shelves[i % 16], malloc(24)));
	}
	return NULL;
}

static void trading(void)
{
	run_threads(4, trade);
	for (int i = 0; i < 16; i++)
		free(shelves[i]);
}

/* With one arena and no thread caches, what one thread's realloc() gives up goes to the next. */
static SITE void *grow_and_keep(void *unused)
{
	for (int i = 0; i < 5000; i++) {
		void *small = keep(malloc(2000));

		keep(malloc(2000));
		keep(realloc(small, 5000));
	}
	return unused;
}

static void racing_reallocs(void)
{
	mallopt(M_ARENA_MAX, 1);
	run_threads(4, grow_and_keep);
}

static SITE void *before_fork(void)
{
	return keep(malloc(1000));
}

static SITE void in_child(void)
{
	keep(malloc(200));
}

static SITE void before_exec(void)
{
	keep(malloc(30));
}

static void forks(void)
{
	void *shared = before_fork();
	pid_t child = fork();

	if (!child) {
		free(shared);
		in_child();
		_exit(0);
	}
	await_child(child);
	child = fork();
	if (!child) {
		before_exec();
		execl("/proc/self/exe", "heap-cases", "leak_and_exit", NULL);
		_exit(1);
	}
	await_child(child);
}

/* No atfork handler runs. */
static void raw_fork(void)
{
	pid_t child;

	before_fork();
	child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child) {
		in_child();
		_exit(0);
	}
	await_child(child);
}

static SITE void *churn_for_ever(void *unused)
{
	for (;;)
		free(keep(malloc(64)));
	return unused;
}

static void forks_beside_threads(void)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, churn_for_ever, NULL));
	for (int i = 0; i < 30; i++) {
		pid_t child = fork();

		if (!child) {
			in_child();
			_exit(0);
		}
		await_child(child);
	}
}

static void spawn(void)
{
	pid_t child;

	check(!posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ));
	await_child(child);
}

static void failed_exec(void)
{
	leak(77);
	check(execlp("/no/such/program", "program", NULL) && errno == ENOENT);
}

static void leak_and_exit(void)
{
	leak(77);
	_exit(0);
}

static void leak_and_die(void)
{
	leak(77);
	raise(atoi(arguments[0]));
}

static SITE void remapped(void)
{
	char *start = map_pages(NULL, 200);

	check(map_pages(start + 50 * PAGE, 100) != MAP_FAILED && !munmap(start, 200 * PAGE));
}

static SITE void holed(void)
{
	check(!munmap(map_pages(NULL, 10) + 3 * PAGE, 2 * PAGE - 1));
}

static SITE void moved(void)
{
	check(mremap(map_pages(NULL, 5), 5 * PAGE, 500 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
}

static SITE void moved_file(void)
{
	int fd = memfd_create("file", 0);
	void *start = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);

	check(mremap(start, PAGE, 300 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
	check(mmap(map_pages(NULL, 4), 4 * PAGE, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) !=
	      MAP_FAILED);
}

static void mappings(void)
{
	remapped();
	holed();
	moved();
	moved_file();
	leak(64 << 20);
}

static void only_puts(void)
{
	puts("hello");
}

static __thread char per_thread[100];

static void *use_thread_storage(void *unused)
{
	keep(per_thread);
	keep(strerror(ENOENT));
	return unused;
}

static void nothing_at_exit(void)
{
}

/* Nothing here is the program's to free. */
static void uses_libc(void)
{
	char text[64] = "text";
	time_t now = time(NULL);

	check(setlocale(LC_ALL, "C.UTF-8"));
	if (arguments[0])
		strftime(text, sizeof(text), "%c", localtime(&now));
	check(mbstowcs(NULL, text, 0) > 0 && getpwuid(0) && getgrnam("root"));
	check(dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL) && !dlopen("libnone.so", RTLD_NOW));
	for (int i = 0; i < 100; i++)
		atexit(nothing_at_exit);
	run_threads(4, use_thread_storage);
	check(getchar() == EOF && wprintf(L"wide\n") > 0);
}

/* All of this is. */
static SITE void leaks_through_libc(void)
{
	char *text = NULL;
	size_t size;

	keep(strdup(arguments[-1]));
	keep(opendir("/"));
	keep(newlocale(LC_ALL_MASK, "C.UTF-8", NULL));
	check(getline(&text, &size, fopen("/proc/self/stat", "r")) > 0);
	check(asprintf(&text, "%zu", size) > 0);
}

static SITE void *tail_call(size_t size)
{
	return malloc(size);
}

static SITE __attribute__((noreturn)) void leak_and_leave(void)
{
	keep(malloc(22));
	_exit(0);
}

static SITE __attribute__((noreturn)) void ends_in_a_call(void)
{
	leak_and_leave(); /* the last instruction */
}

static SITE void last_calls(void)
{
	keep(tail_call(11)); /* the tail call */
	ends_in_a_call();
}

/* Each is loaded where the one before it was. */
static void plugins(void)
{
	for (char **path = arguments; *path; path++) {
		void *library = dlopen(*path, RTLD_NOW);

		check(library);
		((void (*)(void))dlsym(library, "plugin_run"))();
		check(!dlclose(library) && !unlink(*path));
	}
}

static ucontext_t outside, inside;

static SITE void coroutine(void)
{
	for (;;) {
		leak(10);
		swapcontext(&inside, &outside);
	}
}

static void coroutines(void)
{
	char *stack = map_pages(NULL, 6);

	check(!mprotect(stack, PAGE, PROT_NONE) && !mprotect(stack + 5 * PAGE, PAGE, PROT_NONE));
	getcontext(&inside);
	inside.uc_stack = (stack_t){ .ss_sp = stack + PAGE, .ss_size = 4 * PAGE };
	makecontext(&inside, coroutine, 0);
	for (int i = 0; i < 100; i++)
		swapcontext(&outside, &inside);
	puts("done");
}

static SITE void handler(int number)
{
	keep(malloc((size_t)number)); /* NOLINT(bugprone-signal-handler) */
}

static SITE void in_signal_handler(void)
{
	static char stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	check(!raise(SIGUSR1));
}

static SITE void recurse(int depth)
{
	char __attribute__((aligned(128))) aligned[128];

	keep(aligned);
	keep(__builtin_alloca((size_t)depth + 1));
	if (depth)
		recurse(depth - 1);
	else
		leak(5);
	keep(NULL);
}

static void deep(void)
{
	recurse(atoi(arguments[0]));
}

static SITE void unseen_free(void)
{
	free(((void *(*)(size_t))dlsym(RTLD_NEXT, "__libc_malloc"))(50));
	leak(77);
}

static void keeps_errno(void)
{
	for (int i = 0; i < 100000; i++) {
		errno = EDOM;
		free(keep(malloc(10)));
		check(*(volatile int *)&errno == EDOM);
	}
	check(!dlerror());
}

static void closes_descriptors(void)
{
	check(dup(0) == 3);
	for (int fd = 0; fd < 1024; fd++)
		close(fd);
	for (int i = 0; i < 50000; i++)
		leak(2);
}

static void named_thread(void)
{
	leak(1);
	prctl(PR_SET_NAME, "renamed");
	leak(20);
}

static SITE void sampled(void)
{
	for (int i = 0; i < 400000; i++) {
		leak(100);
		free(keep(realloc(keep(malloc(300)), 900)));
	}
}

static SITE void untouched(void)
{
	free(keep(malloc(256 << 20)));
}

static SITE void touched(void)
{
	free(keep(memset(keep(malloc(64 << 20)), 1, 64 << 20)));
}

static void resident_peak(void)
{
	untouched();
	touched();
	untouched();
}

#define CASE(name)          \
	{                   \
#name, name \
	}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(failures),
	CASE(reallocs),
	CASE(family),
	CASE(two_threads),
	CASE(own_sizes),
	CASE(trading),
	CASE(racing_reallocs),
	CASE(forks),
	CASE(raw_fork),
	CASE(forks_beside_threads),
	CASE(spawn),
	CASE(failed_exec),
	CASE(leak_and_exit),
	CASE(leak_and_die),
	CASE(mappings),
	CASE(only_puts),
	CASE(uses_libc),
	CASE(leaks_through_libc),
	CASE(last_calls),
	CASE(plugins),
	CASE(coroutines),
	CASE(in_signal_handler),
	CASE(deep),
	CASE(unseen_free),
	CASE(keeps_errno),
	CASE(closes_descriptors),
	CASE(named_thread),
	CASE(sampled),
	CASE(resident_peak),
};

int main(int argc, char **argv)
{
	arguments = argv + 2;
	for (size_t i = 0; argc > 1 && i < sizeof(cases) / sizeof(cases[0]); i++) {
		if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			return 0;
		}
	}
	return 2;
}
