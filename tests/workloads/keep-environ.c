// SPDX-License-Identifier: GPL-2.0
/*
 * PostgreSQL copies its environment to the heap, and really loses that array when setenv() first
 * adds a variable. Preloaded, this keeps a pointer to the array, so that the server loses nothing.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

char **first_environ;

int setenv(const char *name, const char *value, int replace)
{
	int (*next)(const char *name, const char *value, int replace) = dlsym(RTLD_NEXT, "setenv");

	if (!first_environ)
		first_environ = environ;
	return next(name, value, replace);
}
