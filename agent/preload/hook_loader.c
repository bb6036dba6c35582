// SPDX-License-Identifier: GPL-2.0
/*
 * Sees libraries arrive, and functions being looked up by name.
 *
 * The start-up code of every module calls __gmon_start__(), if there is one, for gprof. That is the
 * moment that we need: all the modules of a load are relocated, the loader's lock is held, and none
 * of their constructors has run.
 */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "agent/connection.h"
#include "agent/loaded_objects.h"
#include "agent/real_functions.h"
#include "trampoline.h"
#include "util/base.h"

/* The loader had added this many modules in all when we last looked. */
static _Atomic unsigned long long known_adds;

static int read_adds(struct dl_phdr_info *module, size_t size UNUSED, void *adds)
{
	*(unsigned long long *)adds = module->dlpi_adds;
	return 1;
}

static unsigned long long count_adds(void)
{
	unsigned long long adds = 0;

	dl_iterate_phdr(read_adds, &adds);
	return adds;
}

static uintptr_t start_of(const struct dl_phdr_info *module)
{
	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		if (module->dlpi_phdr[i].p_type == PT_LOAD)
			return module->dlpi_addr + module->dlpi_phdr[i].p_vaddr;
	}
	return 0;
}

/* Modules are listed in the order of loading, so the first new one is what dlopen() was given. */
static int rebind_if_new(struct dl_phdr_info *module, size_t size UNUSED, void *context)
{
	uintptr_t start = start_of(module);
	struct module_load *load = context;

	if (module_holds(&own_module, start) || module_set_has(&rebound_modules, start))
		return 0;
	if (known_adds && !load->path)
		load->path = module->dlpi_name;
	rebind_module(module, load);
	module_set_add(&rebound_modules, start);
	return 0;
}

void loader_catch_up(void)
{
	struct module_load load = { .deep = self.dlopen_flags & RTLD_DEEPBIND };
	struct hook_call call = call_begin(HEAP_MALLOC);
	int saved_errno = errno;
	unsigned long long adds;

	self.dlopen_flags = 0;
	if (connection_area() && (adds = count_adds()) != known_adds) {
		dl_iterate_phdr(rebind_if_new, &load);
		/* The tracer opens the files now, since the program may be about to delete them. */
		if (known_adds)
			connection_sync();
		else if (module_definition(program_module.start, "free") ||
			 module_definition(program_module.start, "realloc"))
			record_blind_spot(ABI_OWN_FREE);
		known_adds = adds;
	}
	errno = saved_errno;
	call_end(&call);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
EXPORT void __gmon_start__(void);

void __gmon_start__(void)
{
	loader_catch_up();
}

/*
 * A program built with ASan has the library only if a process that we do not trace has started it.
 * ASan would refuse to run, as it is not the first library.
 */
EXPORT const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* A library may lack the start-up code. It is then too late to rebind it, but not to open it. */
static void check_last_dlopen(void)
{
	int flags = self.dlopen_flags;

	self.dlopen_flags = 0;
	if (!flags || count_adds() == self.dlopen_adds)
		return;
	if (flags & RTLD_DEEPBIND)
		record_blind_spot(ABI_NOT_REBOUND);
	connection_sync();
}

CHOOSER choose_dlopen(const char *path UNUSED, int flags)
{
	static void *_Atomic next;

	if (!self.resolving && atomic_load(&attachment->area)) {
		modules_review();
		self.dlopen_flags = flags;
		self.dlopen_adds = count_adds();
	}
	return real_cached(&next, "dlopen");
}

CHOOSER choose_dlmopen(Lmid_t list, const char *path, int flags)
{
	static void *_Atomic next;

	if (list == LM_ID_BASE)
		choose_dlopen(path, flags);
	else
		record_blind_spot(ABI_NAMESPACE_LOADED);
	return real_cached(&next, "dlmopen");
}

static void *_Atomic next_dlsym;

static void *dlsym_traced(void *handle, const char *name)
{
	void *function = ((__typeof__(&dlsym))real_cached(&next_dlsym, "dlsym"))(handle, name);

	return rebind_function(name, function);
}

/* A sanitizer's runtime comes here before anything has started, so this does little until then. */
CHOOSER choose_dlsym(void *handle, const char *name)
{
	if (handle == RTLD_NEXT || !atomic_load(&attachment->area))
		return real_cached(&next_dlsym, "dlsym");
	if (handle != RTLD_DEFAULT)
		check_last_dlopen();
	/* RTLD_DEFAULT includes the caller's own scope, which a call from here would not. */
	if (rebind_knows(name) && (handle != RTLD_DEFAULT || real_symbol_in(NULL, name)))
		return (void *)dlsym_traced;
	return real_cached(&next_dlsym, "dlsym");
}

TRAMPOLINE(dlopen, choose_dlopen);
TRAMPOLINE(dlmopen, choose_dlmopen);
TRAMPOLINE(dlsym, choose_dlsym);
