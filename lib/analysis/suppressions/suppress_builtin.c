/*
 * The runtimes' own blocks, by their stacks. These rules serve where the memory of a process could
 * not be read: lib/scan/process/runtime_scan.c needs no names.
 *
 * A rule must never hide a leak of the user's. So it names a function that keeps what it allocates,
 * and holds only if nothing but the runtime stands between that function and the allocator. What a
 * runtime hands to its caller (strdup, fopen, getline, newlocale) has no rule.
 */
#include "suppress_builtin.h"

#include <fnmatch.h>

#include "model/calls.h"
#include "util/base.h"

#define PATTERNS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct builtin_rule {
	const char *what;
	const char *const *owners; /* patterns of functions */
	bool callees_only; /* what the function allocates by itself is its result */
};

static const char *const *const libc_files = PATTERNS("libc.so*", "libc-2.*", "ld-linux*", "ld-2.*",
						      "libpthread*", "libdl*", "libnss_*");
static const char *const *const loader_files = PATTERNS("ld-linux*", "ld-2.*", "ld-musl*");

static const struct builtin_rule rules[] = {
	/* A stream that is never closed still shows, by the block from fopen(). */
	{ "libc: stdio buffers", PATTERNS("_IO_file_doallocate", "_IO_wfile_doallocate") },
	{ "libc: locale data",
	  PATTERNS("setlocale", "textdomain", "bindtextdomain", "bind_textdomain_codeset",
		   "dcgettext", "__dcgettext", "dcngettext", "_nl_load_locale*", "_nl_find_locale",
		   "__gconv_load_conf", "__gconv_find_transform", "__wcsmbs_load_conv",
		   "__dcigettext", "strerror", "strerror_l", "strerror_r", "perror", "strsignal",
		   "mb*towc*", "wc*tomb*", "btowc", "wctob", "mbrlen", "mblen", "fwide") },
	{ "libc: locale data", PATTERNS("newlocale"), .callees_only = true },
	{ "libc: time zone data",
	  PATTERNS("tzset", "tzset_internal", "__tz_convert", "localtime", "localtime_r", "gmtime",
		   "gmtime_r", "mktime", "strftime*", "__strftime*", "ctime", "ctime_r") },
	{ "libc: name service tables",
	  PATTERNS("getpwnam", "getpwuid", "getgrnam", "getgrgid", "getpwnam_r", "getpwuid_r",
		   "getgrnam_r", "getgrgid_r", "__nss_database_get", "__nss_module_allocate",
		   "__nss_action_allocate", "__resolv_conf_load", "__resolv_context_get*",
		   "__check_pf", "get*by*", "get*ent") },
	{ "libc: exit handlers",
	  PATTERNS("__cxa_atexit", "on_exit", "__register_atfork", "__cxa_thread_atexit_impl") },
	/* Threads that have been joined leave theirs with the cached stacks. */
	{ "libc: thread-local storage", PATTERNS("_dl_allocate_tls", "_dl_allocate_tls_init",
						 "__tls_get_addr", "pthread_setspecific") },
	{ "libc: the dynamic loader",
	  PATTERNS("dlopen", "dlmopen", "dlclose", "dlsym", "dlvsym", "dlerror", "_dl_open",
		   "__libc_dlopen_mode", "_dl_catch_exception") },
};

static bool matches(const char *const *patterns, const char *text)
{
	for (; text && patterns && *patterns; patterns++) {
		if (!fnmatch(*patterns, text, 0))
			return true;
	}
	return false;
}

static bool lies_in(const struct frame *frame, const char *const *files)
{
	return matches(files, frame_library(frame));
}

static bool runs(const struct frame *frame, const char *const *functions)
{
	for (uint32_t i = 0; i < frame->line_count; i++) {
		if (matches(functions, frame->lines[i].function))
			return true;
	}
	return false;
}

static const char *libc_block(struct frame *const *frames, uint32_t depth)
{
	/* A constructor that ends in a call to the allocator leaves no frame of its own. */
	const char *const *constructing = PATTERNS("call_init*", "_dl_init", "_dl_call_fini");

	for (uint32_t i = 0; i < depth && lies_in(frames[i], libc_files); i++) {
		if (runs(frames[i], constructing))
			break;
		for (size_t r = 0; r < ARRAY_SIZE(rules); r++) {
			if ((i || !rules[r].callees_only) && runs(frames[i], rules[r].owners))
				return rules[r].what;
		}
	}
	return NULL;
}

/* What these libraries allocate in their constructors, which have no names once stripped. */
static const char *start_up_block(struct frame *const *frames, uint32_t depth)
{
	const struct {
		const char *what;
		const char *const *files;
	} libraries[] = {
		{ "libstdc++: the emergency pool for exceptions", PATTERNS("libstdc++.so*") },
		{ "the allocator's own start-up",
		  PATTERNS("libtcmalloc*", "libjemalloc*", "libmimalloc*") },
	};

	/* Where it is linked statically. */
	if (depth && runs(frames[0], PATTERNS("_GLOBAL__sub_I_eh_alloc.cc")))
		return libraries[0].what;
	for (size_t l = 0; l < ARRAY_SIZE(libraries); l++) {
		uint32_t i = 0;

		while (i < depth && lies_in(frames[i], libraries[l].files))
			i++;
		if (i && i < depth && lies_in(frames[i], loader_files))
			return libraries[l].what;
	}
	return NULL;
}

/*
 * Rust's runtime is linked into the program, so only names tell it apart. This looks for one of
 * `wanted` between the allocator and the user's code.
 */
static bool rust_calls_through(struct frame *const *frames, uint32_t depth,
			       const char *const *wanted)
{
	const char *const *runtime =
		PATTERNS("std::*", "core::*", "alloc::*", "<std::*", "<core::*", "<alloc::*",
			 "<* as std::*", "<* as core::*", "<* as alloc::*", "__r[du]*_*alloc*");

	for (uint32_t i = 0; i < depth && frames[i]->line_count; i++) {
		for (uint32_t l = 0; l < frames[i]->line_count; l++) {
			const char *function = frames[i]->lines[l].function;

			/* The user's main() or closure may have been inlined into that one. */
			if (!matches(runtime, function) ||
			    matches(PATTERNS("*__rust_begin_short_backtrace*"), function))
				return false;
			if (matches(wanted, function))
				return true;
		}
	}
	return false;
}

static const char *rust_block(struct frame *const *frames, uint32_t depth)
{
	const char *const *owners =
		PATTERNS("std::rt::init", "std::io::stdio::std*", "std::io::stdio::cleanup*",
			 "std::rt::cleanup*", "std::thread::current::init_current");

	if (rust_calls_through(frames, depth, owners))
		return "Rust: the standard library's start-up";
	/* Too large for a scan to follow. The module is private, and calls no code of the user's.
	 */
	for (uint32_t i = 0; i < depth; i++) {
		if (runs(frames[i], PATTERNS("*std::backtrace_rs::symbolize::*")))
			return "Rust: the symbols for backtraces";
	}
	return NULL;
}

/*
 * The kernel's allocators keep pools of their own, and charge them to whoever happened to find one
 * empty. The object that the caller asked for still shows.
 */
static const char *kernel_block(struct frame *const *frames, uint32_t depth)
{
	if (runs(frames[0],
		 PATTERNS("*alloc_empty_sheaf", "kmem_cache_prefill_sheaf*", "__pcs_replace_*",
			  "alloc_slab_obj_exts", "memcg_alloc_slab_cgroups")))
		return "Linux: the slab allocator's bookkeeping";
	if (runs(frames[0], PATTERNS("alloc_vmap_area", "preload_this_cpu_lock")))
		return "Linux: vmalloc's map of addresses, which is purged lazily";
	for (uint32_t i = 0; i < depth; i++) {
		if (runs(frames[i], PATTERNS("perf_event_init_task")))
			return "Linux: our own perf events, which a child has inherited";
	}
	return NULL;
}

bool runtime_block(const struct stack *named_stack, const char **what)
{
	struct frame *const *frames = named_stack->frames;
	uint32_t depth = named_stack->depth;

	if (named_stack->space == SPACE_SLAB && depth)
		return (*what = kernel_block(frames, depth)) != NULL;
	if (named_stack->space != SPACE_HEAP || !depth)
		return false;
	/* The label of the function that was called. */
	if (!frames[0]->module) {
		frames++;
		depth--;
	}
	*what = libc_block(frames, depth);
	if (!*what)
		*what = start_up_block(frames, depth);
	if (!*what)
		*what = rust_block(frames, depth);
	return *what != NULL;
}

bool runtime_may_keep(const struct stack *named_stack)
{
	/* Their callers own the result, though strtok(), putenv() and others may point into it. */
	const char *const *handing_out =
		PATTERNS("*strdup", "*strndup", "wcsdup", "*asprintf*", "*getline", "*getdelim",
			 "realpath", "__realpath_chk", "getcwd", "get_current_dir_name", "*opendir",
			 "scandir*", "sem_open", "timer_create");
	/* Unlike Box, Vec and HashMap, these modules have state of their own. */
	const char *const *rust_modules =
		PATTERNS("*std::rt::*", "*std::io::*", "*std::thread::*", "*std::sync::*",
			 "*std::panicking::*", "*std::backtrace*", "*std::sys*::thread*",
			 "*std::sys*::stack_overflow::*");
	uint32_t first = named_stack->depth && !named_stack->frames[0]->module, entry = first;
	struct frame *const *frames = named_stack->frames;

	if (first == named_stack->depth)
		return false;
	if (!matches(PATTERNS("*.so", "*.so.*"), frame_library(frames[first])))
		return rust_calls_through(frames + first, named_stack->depth - first, rust_modules);
	while (entry + 1 < named_stack->depth && lies_in(frames[entry + 1], libc_files))
		entry++;
	return !matches(handing_out, frame_function(frames[entry]));
}
