// SPDX-License-Identifier: GPL-2.0
/* heap-escapes CASE: signals, daemons and sandboxes. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "site.h"

#ifdef ALLOCATOR

/* An allocator that it is safe to jump out of. A signal arrives when it is asked for 13 bytes. */
static char arena[1 << 20] __attribute__((aligned(16)));
static size_t used;

void *malloc(size_t size)
{
	if (size == 13)
		raise(SIGUSR1);
	if (size == 13 || size == 24)
		return arena;
	used += (size + 15) & ~(size_t)15;
	return arena + sizeof(arena) - used;
}

void *calloc(size_t nmemb, size_t size)
{
	return keep(malloc(nmemb * size + 32));
}

void free(void *ptr)
{
	keep(ptr);
}

#else

static sigjmp_buf landing;

static SITE void leak(int count)
{
	char depth[512];

	keep(depth);
	while (count--)
		keep(malloc(1000)); /* NOLINT(bugprone-signal-handler) */
}

static void jump_out(int number)
{
	siglongjmp(landing, number);
}

static SITE void handler(int number)
{
	leak(number == SIGUSR1);
	keep(NULL);
}

static void jump_out_of_malloc(void)
{
	signal(SIGUSR1, jump_out);
	if (!sigsetjmp(landing, 1))
		keep(malloc(13));
	leak(100);
}

static void handler_inside_malloc(void)
{
	signal(SIGUSR1, handler);
	for (int i = 0; i < 100; i++)
		free(keep(malloc(13)));
}

static SITE void churn(void)
{
	free(keep(malloc(24)));
}

/* Most of these jumps leave a record half written. */
static void many_time_outs(void)
{
	static int jumps;

	churn();
	signal(SIGALRM, jump_out);
	sigsetjmp(landing, 1);
	if (jumps++ < 1000) {
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 }, NULL);
		for (;;)
			churn();
	}
	leak(100);
}

/* The child ends once its parent has, or once its stdin does. */
static void outlive(int fd)
{
	int ends[2];

	check(!pipe(ends));
	if (fork())
		return;
	close(ends[1]);
	leak(100);
	check(read(fd < 0 ? ends[0] : fd, ends, 1) <= 0);
}

static void brief_daemon(void)
{
	outlive(-1);
}

static void lasting_daemon(void)
{
	outlive(STDIN_FILENO);
}

/* libc does not know of this child, so it never connects. */
static void silent_daemon(void)
{
	char byte;

	if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
		_exit((int)read(STDIN_FILENO, &byte, 1));
}

static void strict(void)
{
	void *block = keep(malloc(5000));

	check(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
	free(block);
	leak(1);
	syscall(SYS_exit, 0);
}

static void forbid(unsigned int number)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	check(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	check(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){ 4, code }));
}

static void no_futex(void)
{
	forbid(SYS_futex);
	for (int i = 0; i < 100000; i++)
		churn();
}

static void no_socket(void)
{
	int status;

	forbid(SYS_socket);
	leak(100);
	if (!fork())
		_exit(execlp("true", "true", NULL));
	check(wait(&status) > 0 && !status);
}

static void no_ptrace(void)
{
	forbid(SYS_ptrace);
	leak(100);
}

static void no_tsc(void)
{
	churn();
	check(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
	leak(100);
}

static void locked(void)
{
	char line[256];
	FILE *status;

	check(!mlockall(MCL_CURRENT | MCL_FUTURE));
	leak(100);
	status = fopen("/proc/self/status", "r");
	while (fgets(line, sizeof(line), status)) {
		if (!strncmp(line, "VmLck:", 6))
			fputs(line, stdout);
	}
	fclose(status);
}

#ifdef __x86_64__

/* Like compiled script code, it has no unwind table. The register may hold anything. */
void call_with_frame_pointer(void (*function)(void), void *value);
__asm__(".text; call_with_frame_pointer: push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret");

static char *stale;

static void leak_half(void)
{
	leak(50);
	keep(NULL);
}

static void leak_with_stale_pointer(void)
{
	call_with_frame_pointer(leak_half, stale);
}

static void run_on(char *stack, size_t size, void (*function)(void))
{
	ucontext_t caller, callee;

	getcontext(&callee);
	callee.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
	callee.uc_link = &caller;
	makecontext(&callee, function, 0);
	swapcontext(&caller, &callee);
}

/* It points into a stack that the unwinder has read, and that is gone. */
static void stale_frame_pointer(void)
{
	size_t size = 32 << 10;
	char *low =
		mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	run_on(low + size, size, leak_half);
	check(!mprotect(low + size, size, PROT_NONE));
	stale = low + 2 * size - 256;
	run_on(low, size, leak_with_stale_pointer);
}

#else

static void stale_frame_pointer(void)
{
	leak(100);
}

#endif

#define CASE(name)          \
	{                   \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { CASE(jump_out_of_malloc),
		      CASE(handler_inside_malloc),
		      CASE(many_time_outs),
		      CASE(brief_daemon),
		      CASE(lasting_daemon),
		      CASE(silent_daemon),
		      CASE(strict),
		      CASE(no_futex),
		      CASE(no_socket),
		      CASE(no_ptrace),
		      CASE(no_tsc),
		      CASE(locked),
		      CASE(stale_frame_pointer) };

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		if (!strcmp(argv[argc - 1], cases[i].name)) {
			cases[i].run();
			return 0;
		}
	}
	return 2;
}

#endif
