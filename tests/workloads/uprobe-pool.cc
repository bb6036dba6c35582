// SPDX-License-Identifier: GPL-2.0
/*
 * A pool of its own. For each line of stdin it loses 10 objects of 64 bytes, and gives back all the
 * others; one request throws, and a child loses an object at an address that the parent gives back.
 */
#include <new>
#include <sys/wait.h>
#include <unistd.h>

#include "site.h"

struct pool {
	char arena[1 << 20];
	size_t used;
	void *spare;
};

static pool the_pool;

extern "C" SITE void *pool_get(pool *from, size_t size)
{
	void *object = from->spare;

	if (size > sizeof(from->arena) - from->used)
		throw std::bad_alloc();
	if (object) {
		from->spare = *(void **)object;
		return object;
	}
	from->used += 128;
	return from->arena + from->used;
}

extern "C" SITE void pool_put(pool *to, void *object)
{
	*(void **)object = to->spare;
	to->spare = object;
}

/* Its return instruction lies in another file. */
extern "C" SITE void *pool_borrow(size_t size)
{
	return operator new(size);
}

static SITE void lose()
{
	for (int i = 0; i < 10; i++)
		keep(pool_get(&the_pool, 64));
}

static SITE void lose_in_child()
{
	keep(pool_get(&the_pool, 7));
	_exit(0);
}

static SITE void behave()
{
	try {
		keep(pool_get(&the_pool, 1 << 30));
	} catch (const std::bad_alloc &) {
		for (int i = 0; i < 1000; i++)
			pool_put(&the_pool, pool_get(&the_pool, 100));
	}
}

int main()
{
	for (char line[16]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
		if (!fork())
			lose_in_child();
		wait(nullptr);
		behave();
		lose();
		puts("ok");
	}
	return 0;
}
