// SPDX-License-Identifier: GPL-2.0
/*
 * Loses one block, or none, where only a stale pointer is left to it. Nothing here scrubs a stack.
 *
 *   scan-stale CASE
 */
#include <err.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "site.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

static __thread void *volatile per_thread;
static pthread_t thread;
static _Atomic pid_t started;

static SITE void *lose_block(void)
{
	return keep(strdup("hello"));
}

static SITE void drop(void)
{
	void *volatile copies[8];

	copies[0] = lose_block();
	for (size_t i = 1; i < ARRAY_SIZE(copies); i++)
		copies[i] = copies[0];
}

static void *drop_in_thread(void *unused)
{
	started = gettid();
	drop();
	return unused;
}

static void *drop_in_storage(void *unused)
{
	per_thread = lose_block();
	return unused;
}

static void *return_block(void *unused)
{
	(void)unused;
	started = gettid();
	return lose_block();
}

static void *ignore_argument(void *argument)
{
	(void)argument;
	return NULL;
}

static SITE void join(void *(*run)(void *), void *argument)
{
	check(!pthread_create(&thread, NULL, run, argument) && !pthread_join(thread, NULL));
}

static void await_end(void)
{
	while (!started || !syscall(SYS_tgkill, getpid(), (pid_t)started, 0))
		usleep(1000);
}

static void *outlive_main(void *unused)
{
	(void)unused;
	check(!pthread_join(thread, NULL));
	exit(0);
}

static SITE void leave(void)
{
	exit(0);
}

static void (*volatile maybe_leave)(void) = leave;

/* Optimised, it has its pointers in callee-saved registers, which exit() saves in its frames. */
static SITE void hold_across_exit(void)
{
	void *a = lose_block(), *b = lose_block(), *c = lose_block();
	void *d = lose_block(), *e = lose_block(), *f = lose_block();

	maybe_leave();
	free(a), free(b), free(c), free(d), free(e), free(f);
}

static void leave_from_handler(void)
{
	void *volatile block = lose_block();

	if (block)
		_exit(0);
	free(block);
}

static SITE void leave_with_message(void)
{
	void *volatile block = lose_block();

	errx(0, "%s", (char *)block);
}

/* The main thread's own stack is in use, though its stack pointer is elsewhere. */
static SITE void leave_from_coroutine(void)
{
	static char stack[1 << 16];
	static ucontext_t context;
	void *volatile block = lose_block();

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&context, leave, 0);
	setcontext(&context);
	free(block);
}

#define CASE(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv)
{
	check(argc == 2);
	CASE("return")
	{
		drop();
	}
	CASE("exit")
	{
		drop();
		exit(0);
	}
	CASE("_exit")
	{
		drop();
		_exit(0);
	}
	CASE("quick_exit")
	{
		drop();
		quick_exit(0);
	}
	CASE("handler")
	{
		atexit(drop);
	}
	CASE("joined")
	{
		join(drop_in_thread, NULL);
	}
	CASE("storage")
	{
		join(drop_in_storage, NULL);
	}
	CASE("result")
	{
		join(return_block, NULL);
	}
	CASE("argument")
	{
		join(ignore_argument, lose_block());
	}
	CASE("detached")
	{
		check(!pthread_create(&thread, NULL, drop_in_thread, NULL) &&
		      !pthread_detach(thread));
		await_end();
	}
	CASE("unjoined")
	{
		check(!pthread_create(&thread, NULL, drop_in_thread, NULL));
		await_end();
	}
	CASE("main-ended")
	{
		pthread_t other;

		thread = pthread_self();
		check(!pthread_create(&other, NULL, outlive_main, NULL));
		drop();
		pthread_exit(NULL);
	}
	CASE("kept-in-registers")
	{
		hold_across_exit();
	}
	CASE("kept-by-handler")
	{
		atexit(leave_from_handler);
	}
	CASE("kept-by-caller")
	{
		leave_with_message();
	}
	CASE("kept-under-coroutine")
	{
		leave_from_coroutine();
	}
	CASE("kept-for-join")
	{
		check(!pthread_create(&thread, NULL, return_block, NULL));
		await_end();
	}
	return 0;
}
