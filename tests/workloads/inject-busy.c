// SPDX-License-Identifier: GPL-2.0
/*
 * Programs that are easy to harm by attaching, and that count each harm in a shared file.
 *
 *   inject-busy FILE churn [LIBRARY]   three threads allocate; a fourth loads and unloads LIBRARY
 *   inject-busy FILE compute           never blocks, and keeps patterns in registers and errno
 *   inject-busy FILE handler SIZE      mostly sleeps in a handler that has interrupted malloc()
 *   inject-busy FILE epoll|timed-epoll|read|sleep|suspend
 *                                      waits, until a byte comes on stdin or SIGUSR1 does
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "site.h"

#define OWN_ERRNO 4242
#define NAP 5000000

/* The file's words. Those before the faults are heartbeats, one for each thread. */
enum counter {
	BAD_BLOCK = 4,
	INTERRUPTED,
	BAD_ERRNO,
	BAD_MASK,
	BAD_REGISTER,
	SHORT_SLEEP,
	COUNTERS
};

static volatile uint64_t *counters;
static const char *argument;

static void check_state(const sigset_t *expected)
{
	sigset_t mask;

	counters[BAD_ERRNO] += *(volatile int *)&errno != OWN_ERRNO;
	sigprocmask(SIG_SETMASK, NULL, &mask);
	counters[BAD_MASK] += memcmp(&mask, expected, sizeof(uint64_t)) != 0;
}

static SITE void *churn(void *index)
{
	unsigned char *blocks[256] = { 0 };
	unsigned int seed = (unsigned int)(size_t)index;

	for (size_t turn = 0;; turn++) {
		unsigned char mark = (unsigned char)rand_r(&seed), **block = &blocks[mark];
		size_t size = 16 + (size_t)rand_r(&seed) % 3000;

		counters[BAD_BLOCK] += *block && **block != mark;
		if (turn % 8)
			free(*block);
		*block = turn % 8 == 0 ? realloc(*block, size) :
			 turn % 8 == 1 ? calloc(1, size) :
					 malloc(size);
		**block = mark;
		counters[(size_t)index] += turn % 256 == 0;
		if (index && turn % 1024 == 0)
			usleep(500);
	}
	return NULL;
}

static void *reload(void *unused)
{
	for (;; counters[3]++) {
		void *library = dlopen(argument, RTLD_NOW);

		check(library && !dlclose(library));
		usleep(500);
	}
	return unused;
}

static void churn_in_threads(void)
{
	pthread_t thread;

	for (size_t i = 1; i < 3; i++)
		check(!pthread_create(&thread, NULL, churn, (void *)i));
	check(!argument || !pthread_create(&thread, NULL, reload, NULL));
	churn(NULL);
}

/* 16 vectors, 13 general registers, both ends of the red zone, and the flags. */
struct patterns {
	uint64_t vectors[16][4], general[13], red_zone[2], flags;
};

/* Loads the patterns at %rdi, spins with the carry and direction flags set, and stores them back.
 */
void spin(struct patterns *patterns);
__asm__(".macro each_general action\n"
	"	.set place, 512\n"
	"	.irp r, rax, rbx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
	"	\\action \\r\n"
	"	.set place, place + 8\n"
	"	.endr\n"
	".endm\n"
	".macro load r\n mov place(%rdi), %\\r\n.endm\n"
	".macro store r\n mov %\\r, place(%rdi)\n.endm\n"
	".pushsection .text\n"
	"spin:	.irp r, rbx, rbp, r12, r13, r14, r15\n push %\\r\n .endr\n"
	"	.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n vmovdqu 32*\\n(%rdi), %ymm\\n\n .endr\n"
	"	mov 616(%rdi), %rax; mov %rax, -8(%rsp); mov 624(%rdi), %rax; mov %rax, -128(%rsp)\n"
	"	each_general load\n"
	"	mov $300000, %ecx; stc; std\n"
	"1:	loop 1b\n"
	"	each_general store\n"
	"	mov -8(%rsp), %rax; mov %rax, 616(%rdi); mov -128(%rsp), %rax; mov %rax, 624(%rdi)\n"
	"	pushf; pop %rax; cld; and $0x401, %eax; mov %rax, 632(%rdi)\n"
	"	.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n vmovdqu %ymm\\n, 32*\\n(%rdi)\n .endr\n"
	"	vzeroupper\n"
	"	.irp r, r15, r14, r13, r12, rbp, rbx\n pop %\\r\n .endr\n"
	"	ret\n"
	".popsection");

static void compute(void)
{
	struct patterns wanted, got;
	sigset_t none;

	sigemptyset(&none);
	for (size_t i = 0; i < sizeof(wanted); i++)
		((unsigned char *)&wanted)[i] = (unsigned char)(i * i / 7 + i + 1);
	wanted.flags = 0x401;
	for (;; counters[0]++) {
		got = wanted;
		errno = OWN_ERRNO;
		spin(keep(&got));
		counters[BAD_REGISTER] += memcmp(&got, &wanted, sizeof(got)) != 0;
		check_state(&none);
	}
}

static void nap(int number)
{
	nanosleep(&(struct timespec){ 0, NAP }, NULL);
	counters[0] += number == SIGALRM;
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value = { 0, 300 } }, NULL);
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return unused;
}

/* With a second thread, malloc() takes its lock. */
static void sleep_in_handler(void)
{
	size_t size = (size_t)atol(argument);
	sigset_t all, none;
	pthread_t thread;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &none);
	check(!pthread_create(&thread, NULL, idle, NULL));
	sigprocmask(SIG_SETMASK, &none, NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = nap }, NULL);
	raise(SIGALRM);
	for (;;)
		free(keep(malloc(size)));
}

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
	signals += number == SIGUSR1;
}

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* False if the wait has ended for no reason. */
static bool wait_once(const char *how, int epoll)
{
	struct epoll_event event;
	int64_t start = now();
	int before = signals;
	sigset_t none;
	char byte;

	if (!strcmp(how, "sleep")) {
		bool slept = !nanosleep(&(struct timespec){ 0, NAP }, NULL);

		counters[SHORT_SLEEP] += slept && now() - start < NAP;
		return slept;
	}
	if (!strcmp(how, "suspend")) {
		sigemptyset(&none);
		sigsuspend(&none);
		errno = OWN_ERRNO;
		return signals != before;
	}
	if (strstr(how, "epoll") && epoll_wait(epoll, &event, 1, *how == 't' ? 600000 : -1) < 0)
		return false;
	return read(STDIN_FILENO, &byte, 1) == 1;
}

static void wait_for_ever(const char *how)
{
	int epoll = epoll_create1(0);
	sigset_t mask;

	epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &(struct epoll_event){ EPOLLIN });
	sigemptyset(&mask);
	sigaddset(&mask, SIGUSR1);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = count_signal }, NULL);
	for (;;) {
		counters[0]++;
		errno = OWN_ERRNO;
		free(keep(malloc(10)));
		if (wait_once(how, epoll))
			check_state(&mask);
		else
			counters[INTERRUPTED]++;
	}
}

int main(int argc, char **argv)
{
	int fd = argc > 2 ? open(argv[1], O_RDWR) : -1;

	counters =
		mmap(NULL, COUNTERS * sizeof(*counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	check(counters != MAP_FAILED && !close(fd));
	argument = argv[3];
	if (!strcmp(argv[2], "churn"))
		churn_in_threads();
	if (!strcmp(argv[2], "compute"))
		compute();
	if (!strcmp(argv[2], "handler"))
		sleep_in_handler();
	wait_for_ever(argv[2]);
}
