// SPDX-License-Identifier: GPL-2.0
/* The static program cannot load a library, so it is linked with this one. */
#include "microhttpd_calls.h"

#ifdef LINKS_MICROHTTPD

#include "util/base.h"

#define LINK(name) .name = MHD_##name,

int microhttpd_load(struct microhttpd *mhd, struct error *error UNUSED)
{
	*mhd = (struct microhttpd){ MICROHTTPD_CALLS(LINK) };
	return 0;
}

int microhttpd_no_tls(void)
{
	return 0;
}

#else

#include <dlfcn.h>

#define LIBRARY "libmicrohttpd.so.12"
#define LOOK_UP(name) &&(mhd->name = dlsym(library, "MHD_" #name))

int microhttpd_load(struct microhttpd *mhd, struct error *error)
{
	void *library = dlopen(LIBRARY, RTLD_NOW);

	if (library MICROHTTPD_CALLS(LOOK_UP))
		return 0;
	return error_set(error, -ENOENT,
			 "cannot load the library that serves HTTP: %s\n"
			 "  install libmicrohttpd; Debian's package is libmicrohttpd12",
			 dlerror());
}

#endif
