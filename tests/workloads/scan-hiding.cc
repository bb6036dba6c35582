// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps blocks by every odd means that a scan must see through, and loses only those of lose_block.
 * It answers each line of stdin with its pid, and does its work after the second.
 */
#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <malloc.h>
#include <map>
#include <memory>
#include <string>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#include "site.h"

constexpr int EACH = 20;
constexpr int THREADS = 4;

struct __attribute__((packed)) packed {
	char odd;
	void *block;
};

struct destructible {
	~destructible()
	{
		keep(this);
	}
};

/* The cookie of an array is as long as its type's alignment. */
struct alignas(16) wide : destructible {
};
struct alignas(128) wider : destructible {
};

packed unaligned[EACH];
uintptr_t tagged[4 * EACH];
char *interior[EACH];
destructible *empty_arrays[3 * EACH];
void *empty_blocks[EACH], *roomy[EACH];
ucontext_t *coroutine, caller;
std::atomic<int> ready;
thread_local std::vector<std::unique_ptr<std::string>> per_thread;

static SITE void *block()
{
	return keep(calloc(1, 72));
}

static SITE void lose_block()
{
	for (int i = 0; i < 500; i++)
		keep(calloc(1, 3000));
}

static void hide_in_words()
{
	for (int i = 0; i < EACH; i++) {
		unaligned[i].block = block();
		tagged[4 * i] = (uintptr_t)block() | 7;
		tagged[4 * i + 1] = (uintptr_t)block() | UINT64_C(0xbeef) << 48;
		tagged[4 * i + 2] = (uintptr_t)block() | UINT64_C(0xfff9) << 48 | 1;
		tagged[4 * i + 3] = (uintptr_t)malloc(1) | 3;
		interior[i] = (char *)block() + 71;
		empty_arrays[3 * i] = new destructible[0];
		empty_arrays[3 * i + 1] = new wide[0];
		empty_arrays[3 * i + 2] = new wider[0];
		empty_blocks[i] = malloc(0);
	}
}

/* In bytes that were not asked for, and that an earlier block has freed. */
static void hide_in_slack()
{
	for (int i = 0; i < EACH; i++) {
		void *hidden = block(), *earlier = malloc(1000);
		size_t usable = malloc_usable_size(earlier);

		free(keep(realloc(earlier, usable)));
		roomy[i] = malloc(usable - 15);
		memcpy((char *)roomy[i] + malloc_usable_size(roomy[i]) - sizeof(hidden), &hidden,
		       sizeof(hidden));
	}
}

static void hide_in_kernel()
{
	int set = epoll_create1(0);

	for (int i = 0; i < EACH; i++) {
		epoll_event event = { EPOLLIN, { block() } };
		sigevent notice = {};
		timer_t timer;

		check(!epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0), &event));
		notice.sigev_notify = SIGEV_SIGNAL;
		notice.sigev_signo = SIGALRM;
		notice.sigev_value.sival_ptr = block();
		if (!access("/proc/self/timers", R_OK))
			check(!timer_create(CLOCK_MONOTONIC, &notice, &timer));
		else
			free(notice.sigev_value.sival_ptr);
	}
}

static void hide_in_mapping(int sharing, int protection)
{
	void **page = (void **)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS,
				    -1, 0);

	for (int i = 0; i < EACH; i++)
		page[i] = block();
	check(!mprotect(page, 4096, protection));
}

static void suspend()
{
	void *volatile mine = block();

	swapcontext(coroutine, &caller);
	free(mine);
}

static void hide_in_coroutine()
{
	coroutine = new ucontext_t;
	getcontext(coroutine);
	coroutine->uc_stack = { malloc(1 << 16), 0, 1 << 16 };
	makecontext(coroutine, suspend, 0);
	swapcontext(&caller, coroutine);
}

static void hide_in_registers()
{
	void *general = block(), *vector = block();

	ready++;
#ifdef __x86_64__
	__asm__ volatile("movq %1, %%xmm9; xor %1, %1; 1: mov $34, %%eax; syscall; jmp 1b"
			 : "+r"(general), "+r"(vector)
			 :
			 : "rax", "rcx", "r11", "xmm9");
#endif
	for (;;) {
		pause();
		keep(general), keep(vector);
	}
}

static void work()
{
	std::map<int, std::shared_ptr<std::string>> recent;
	pthread_key_t key;

	check(!pthread_key_create(&key, free) && !pthread_setspecific(key, block()));
	for (int i = 0; i < EACH; i++)
		per_thread.push_back(std::make_unique<std::string>(100, 'x'));
	ready++;
	for (unsigned int i = 0;; i++) {
		recent[i * 7919 % 100] = std::make_shared<std::string>(i % 300, 'y');
		if (i % 10 == 0)
			usleep(1000);
	}
}

static bool answer()
{
	char byte = 0;

	while (byte != '\n') {
		if (read(STDIN_FILENO, &byte, 1) != 1)
			return false;
	}
	return dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0;
}

int main()
{
	answer();
	answer();
	hide_in_words();
	hide_in_slack();
	hide_in_kernel();
	hide_in_coroutine();
	hide_in_mapping(MAP_PRIVATE, PROT_READ);
	hide_in_mapping(MAP_PRIVATE, PROT_NONE);
	hide_in_mapping(MAP_SHARED, PROT_READ | PROT_WRITE);
	lose_block();
	std::thread(hide_in_registers).detach();
	for (int i = 0; i < THREADS; i++)
		std::thread(work).detach();
	while (ready <= THREADS)
		usleep(1000);
	while (answer())
		;
}
