// SPDX-License-Identifier: GPL-2.0
/*
 * A server for the service to find. It says "ready", and works until it is killed.
 *
 *   service-server [WORD...]
 *
 * With no word it is idle. Other words than these are ignored.
 *
 * cache    fills a cache of 30 MB before it is ready, and then keeps replacing the entries
 * leak     loses about 6 MB a second in lose_request()
 * jit      does that from code that no file holds, and prints the address of that code
 * daemon   leaves the work to a child, and exits at SIGUSR1
 * worker   leaves the work to a child, and starts another whenever that has ended
 * mapping  maps about 6 MB a second in lose_mapping()
 * wrap     runs the words that follow as a command, and waits for it
 * forks    starts 50 children a second, each of which leaves 1 MB as it exits
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

#define SLOTS 30000
#define ENTRY 1000
#define REQUEST 60000
#define TURN_MICROSECONDS 10000
#define SECRET "the customer's password"

static void *slots[SLOTS];
void *volatile latest;

static bool has_word(char **words, const char *word)
{
	while (*words && strcmp(*words, word) != 0)
		words++;
	return *words;
}

static void *filled(char *block, size_t size)
{
	if (!block)
		abort();
	memset(block, 1, size);
	return memcpy(block, SECRET, sizeof(SECRET));
}

static SITE void lose_request(void)
{
	latest = filled(malloc(REQUEST), REQUEST);
}

static SITE void lose_mapping(void)
{
	latest = filled(
		mmap(NULL, REQUEST, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		REQUEST);
}

static SITE void refresh_entries(int count)
{
	static unsigned int next;

	for (; count; count--, next = (next + 1) % SLOTS) {
		free(slots[next]);
		slots[next] = filled(malloc(ENTRY), ENTRY);
	}
}

static SITE void serve_in_child(void)
{
	if (!fork()) {
		for (int i = 0; i < 1000; i++)
			latest = filled(malloc(ENTRY), ENTRY);
		_exit(0);
	}
	wait(NULL);
}

typedef void caller_fn(void (*function)(void));

static void call_plainly(void (*function)(void))
{
	function();
}

/* The code is x86-64's: push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret. */
static caller_fn *make_caller(void)
{
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	printf("%p\n", page);
	return memcpy(page, code, sizeof(code));
}

static void become_daemon(void)
{
	sigset_t go;

	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	puts("ready");
	sigwait(&go, &(int){ 0 });
	if (fork())
		_exit(0);
}

int main(int argc, char **argv)
{
	bool has_cache = has_word(argv, "cache"), leaks = has_word(argv, "leak");
	bool forks = has_word(argv, "forks"), maps = has_word(argv, "mapping");
	caller_fn *caller;

	if (argc > 2 && !strcmp(argv[1], "wrap"))
		return fork() ? wait(NULL) : execv(argv[2], argv + 2);
	setvbuf(stdout, NULL, _IOLBF, 0);
	caller = has_word(argv, "jit") ? make_caller() : call_plainly;
	if (has_cache)
		refresh_entries(SLOTS);
	if (has_word(argv, "daemon"))
		become_daemon();
	while (has_word(argv, "worker") && fork())
		wait(NULL);
	puts("ready");
	if (!has_cache && !leaks && !forks && !maps)
		return pause();
	for (unsigned int turn = 0;; turn++) {
		if (has_cache)
			refresh_entries(100);
		if (leaks)
			caller(lose_request);
		if (maps)
			lose_mapping();
		if (forks && turn % 2)
			serve_in_child();
		usleep(TURN_MICROSECONDS);
	}
}
