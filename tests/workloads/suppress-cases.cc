// SPDX-License-Identifier: GPL-2.0
/*
 * Leaves blocks whose sizes are different powers of two, so that a sum tells which of them a
 * suppression has hidden. It takes the path of suppress-vendor.c's library, which leaves 1 byte.
 */
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>

#include "site.h"

static void *volatile kept;

extern "C" {
SITE void lose_by_alias()
{
	keep(malloc(1 << 1));
}

void other_name_of_the_same() __attribute__((alias("lose_by_alias")));

SITE void lose_copy(const char *text)
{
	keep(strdup(text));
}

SITE void lose_zeroed()
{
	keep(calloc(1, 1 << 3));
}

SITE void lose_resized()
{
	keep(realloc(keep(malloc(1)), 1 << 4));
}

SITE void lose_aligned()
{
	void *block;

	check(!posix_memalign(&block, 64, 1 << 5));
	*(void *volatile *)&block = nullptr;
}

SITE void keep_block()
{
	kept = malloc(1 << 6);
}

SITE void *lose_in_thread(void *)
{
	keep(malloc(1 << 7));
	return nullptr;
}
}

namespace shop
{
struct Cart {
	SITE void fill(int size)
	{
		keep(new char[size]);
	}

	__attribute__((always_inline)) void add(int size)
	{
		keep(malloc(size));
	}
};

SITE void check_out()
{
	Cart cart;

	cart.fill(1 << 8);
	cart.add(1 << 9);
}
} // namespace shop

static SITE void clear_stack()
{
	char room[16384] = {};

	keep(room);
}

int main(int argc, char **argv)
{
	void *library = dlopen(argv[argc - 1], RTLD_NOW);
	pthread_t thread;

	check(library);
	((void (*)())dlsym(library, "vendor_start"))();
	lose_by_alias();
	lose_copy("two");
	lose_zeroed();
	lose_resized();
	lose_aligned();
	keep_block();
	check(!pthread_create(&thread, nullptr, lose_in_thread, nullptr));
	check(!pthread_join(thread, nullptr));
	shop::check_out();
	clear_stack();
}
