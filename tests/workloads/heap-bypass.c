// SPDX-License-Identifier: GPL-2.0
/* Frees that the loader does not bind to the preloaded library. Only give() leaks. */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "site.h"

#if defined(PLUGIN)

void take(void *block);
void give(void);

void take(void *block)
{
	free(block);
}

SITE void give(void)
{
	keep(malloc(111));
}

#elif defined(OWN_FREE)

void libc_free(void *block) __asm__("__libc_free");

SITE void free(void *ptr)
{
	libc_free(ptr);
}

int main(void)
{
	free(keep(malloc(5000)));
	keep(malloc(77));
	return 0;
}

#else

/* LIBRARY, and a word with any of: deep, lazy, namespace, delete */
int main(int argc, char **argv)
{
	const char *how = argv[argc - 1];
	int flags = (strstr(how, "deep") ? RTLD_DEEPBIND : 0) |
		    (strstr(how, "lazy") ? RTLD_LAZY : RTLD_NOW);
	bool apart = strstr(how, "namespace");

	/* The second load reuses the address. */
	for (int round = 0; round < 2; round++) {
		void *library =
			apart ? dlmopen(LM_ID_NEWLM, argv[1], flags) : dlopen(argv[1], flags);

		check(library);
		if (round && strstr(how, "delete"))
			unlink(argv[1]);
		for (size_t i = 0; i < 20 && !apart; i++)
			((void (*)(void *))dlsym(library, "take"))(malloc(3000 + 100 * i));
		if (round)
			((void (*)(void))dlsym(library, "give"))();
		dlclose(library);
	}
	return 0;
}

#endif
