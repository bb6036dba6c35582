// SPDX-License-Identifier: GPL-2.0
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

#include "abi/known_files.h"
#include "model/calls.h"
#include "util/base.h"

#define MAX_CACHE_BLOCKS 100 /* of one stack, in one process */
/* A sample of a small block stands for thousands, so a cache may seem larger by this many. */
#define MAX_CACHE_SAMPLES 4

#define PATTERNS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct builtin_rule {
	const char *what;
	const char *const *owners; /* patterns of functions */
	bool callees_only; /* what the function allocates by itself is its result */
};

static const struct builtin_rule rules[] = {
	/* A stream that is never closed still shows, by the block from fopen(). */
	{ "libc: stdio buffers", PATTERNS("_IO_file_doallocate", "_IO_wfile_doallocate") },
	{ "libc: locale data",
	  PATTERNS("setlocale", "textdomain", "bindtextdomain", "bind_textdomain_codeset",
		   "dcgettext", "__dcgettext", "dcngettext", "_nl_load_locale*", "_nl_find_locale",
		   "__gconv_load_conf", "__gconv_read_conf", "__gconv_find_shlib",
		   "__gconv_find_transform", "__wcsmbs_load_conv", "__dcigettext", "strerror",
		   "strerror_l", "strerror_r", "perror", "strsignal", "mb*towc*", "wc*tomb*",
		   "btowc", "wctob", "mbrlen", "mblen", "fwide") },
	{ "libc: locale data", PATTERNS("newlocale"), .callees_only = true },
	{ "libc: time zone data",
	  PATTERNS("tzset", "tzset_internal", "__tz_convert", "localtime", "localtime_r", "gmtime",
		   "gmtime_r", "mktime", "strftime*", "__strftime*", "ctime", "ctime_r") },
	{ "libc: name service tables",
	  PATTERNS("getpwnam", "getpwuid", "getgrnam", "getgrgid", "getpwnam_r", "getpwuid_r",
		   "getgrnam_r", "getgrgid_r", "__nss_database_get", "__nss_module_allocate",
		   "__nss_action_allocate", "__resolv_conf_load", "__resolv_context_get*",
		   "__check_pf", "__nss_module_load", "nscd_get_mapping", "__nscd_get_mapping",
		   "get*by*", "get*ent") },
	{ "libc: exit handlers", PATTERNS("__cxa_atexit", "__new_exitfn", "on_exit",
					  "__register_atfork", "__cxa_thread_atexit_impl") },
	/* Threads that have been joined leave theirs with the cached stacks. */
	{ "libc: thread-local storage", PATTERNS("_dl_allocate_tls", "_dl_allocate_tls_init",
						 "__tls_get_addr", "pthread_setspecific") },
	{ "libc: the dynamic loader",
	  PATTERNS("dlopen", "dlmopen", "dlclose", "dlsym", "dlvsym", "dlerror", "_dl_open",
		   "__libc_dlopen_mode", "_dl_catch_exception", "_dl_non_dynamic_init") },
};

static bool matches(const char *const *patterns, const char *text)
{
	for (; text && patterns && *patterns; patterns++) {
		if (!fnmatch(*patterns, text, 0))
			return true;
	}
	return false;
}

static bool lies_in(const struct frame *frame, enum file_trait trait)
{
	return file_has_traits(frame_library(frame), trait);
}

static bool lies_in_runtime(const struct frame *frame)
{
	return file_role_is_runtime(file_role_of(frame_library(frame)));
}

static bool runs(const struct frame *frame, const char *const *functions)
{
	for (uint32_t i = 0; i < frame->line_count; i++) {
		if (matches(functions, frame->lines[i].function))
			return true;
	}
	return false;
}

/* A static program has libc in it, so no frame lies in a library. */
static bool is_of_static_program(struct frame *const *frames, uint32_t depth)
{
	for (uint32_t i = 0; i < depth; i++) {
		if (frames[i]->module != frames[0]->module)
			return false;
	}
	return depth && runs(frames[depth - 1], PATTERNS("_start", "*clone", "*clone3"));
}

/* In a static program, only the names that C reserves tell libc's functions from the user's. */
static bool is_in_libc(const struct frame *frame, bool is_static)
{
	if (is_static)
		return matches(PATTERNS("__*", "_IO_*", "_dl_*", "_nl_*", "setlocale"),
			       frame_function(frame)) &&
		       !matches(PATTERNS("*::*", "__r[du]*_*alloc*"), frame_function(frame));
	/* The rules name glibc's functions, and would not hold for musl's. */
	return lies_in(frame, FILE_OF_GLIBC);
}

static const char *libc_block(struct frame *const *frames, uint32_t depth)
{
	bool is_static = is_of_static_program(frames, depth);
	/* A constructor or a signal handler that ends in a call leaves no frame of its own. */
	const char *const *constructing =
		PATTERNS("call_init*", "_dl_init", "_dl_call_fini", "__restore_rt");

	for (uint32_t i = 0; i < depth && !runs(frames[i], constructing); i++) {
		/*
		 * In a static program, what a function of libc calls is libc's, whatever its name.
		 */
		if (!is_in_libc(frames[i], is_static)) {
			if (is_static)
				continue;
			break;
		}
		for (size_t r = 0; r < ARRAY_SIZE(rules); r++) {
			if ((i || !rules[r].callees_only) && runs(frames[i], rules[r].owners))
				return rules[r].what;
		}
	}
	return NULL;
}

/* The buffers of the standard streams, which are never destroyed. */
static const char *cxx_block(struct frame *const *frames, uint32_t depth)
{
	for (uint32_t i = 0;
	     i < depth && lies_in_runtime(frames[i]) && !lies_in(frames[i], FILE_OF_GLIBC); i++) {
		if (runs(frames[i], PATTERNS("std::ios_base::sync_with_stdio*",
					     "std::*ios_base::Init::Init*")))
			return "libstdc++: the standard streams";
	}
	return NULL;
}

/* Finds what libraries allocate in their constructors, which have no names once stripped. */
static const char *start_up_block(struct frame *const *frames, uint32_t depth)
{
	const char *pool = "libstdc++: the emergency pool for exceptions";
	uint32_t in_cxx = 0, in_allocator = 0;

	/* This is the constructor's name where libstdc++ is linked statically. */
	if (depth && runs(frames[0], PATTERNS("_GLOBAL__sub_I_eh_alloc.cc")))
		return pool;
	while (in_cxx < depth && lies_in(frames[in_cxx], FILE_IS_LIBSTDCXX))
		in_cxx++;
	if (in_cxx && in_cxx < depth && lies_in(frames[in_cxx], FILE_IS_LOADER))
		return pool;
	while (in_allocator < depth &&
	       file_role_of(frame_library(frames[in_allocator])) == FILE_ALLOCATOR)
		in_allocator++;
	if (in_allocator && in_allocator < depth && lies_in(frames[in_allocator], FILE_IS_LOADER))
		return "the allocator's own start-up";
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
	/*
	 * Too large for a scan to follow. The module is private, and calls no code of the user's.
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
		*what = cxx_block(frames, depth);
	if (!*what)
		*what = start_up_block(frames, depth);
	if (!*what)
		*what = rust_block(frames, depth);
	return *what != NULL;
}

/* How many of the innermost frames serve one call that the program has made to its runtime. */
static uint32_t runtime_depth(struct frame *const *frames, uint32_t depth)
{
	/* The function that these call has no frame if it has ended in a tail call. */
	const char *const *calling_back = PATTERNS("start_thread", "execute_native_thread_routine",
						   "__libc_start_*", "call_init*");
	bool is_static = is_of_static_program(frames, depth);
	uint32_t count = 0;

	while (count < depth && !runs(frames[count], calling_back) &&
	       (is_in_libc(frames[count], is_static) || lies_in_runtime(frames[count])))
		count++;
	return count;
}

/* All that these allocate is their caller's, though strtok() and others may point into it. */
static bool hands_out_all(const struct frame *entry)
{
	const char *const *of_c = PATTERNS(
		"*strdup", "*strndup", "wcsdup", "*asprintf*", "*getline", "*getdelim", "realpath",
		"__realpath_chk", "canonicalize_file_name", "getcwd", "get_current_dir_name",
		"*opendir*", "__alloc_dir", "*scandir*", "sem_open", "timer_create", "regcomp",
		"regexec", "tsearch", "tempnam", "backtrace_symbols", "getifaddrs", "if_nameindex",
		"duplocale", "fts*", "*obstack_*", "argz_*", "envz_*",
		"*posix_spawn_file_actions_*", "pthread_attr_*", "pthread_getattr_np",
		"__sched_cpualloc", "open_*memstream", "fmemopen", "fopencookie");
	const char *const *of_cxx =
		PATTERNS("std::basic_string*", "std::string::*", "std::__*::basic_string*",
			 "void std::*basic_string*", "std::*filesystem::*", "std::*_error::*",
			 "std::pmr::*", "__cxa_allocate_*exception", "__cxa_demangle");

	return matches(of_c, frame_function(entry)) || matches(of_cxx, frame_function(entry));
}

static bool is_in_rust_state(struct frame *const *frames, uint32_t depth)
{
	/* Unlike Box, Vec and HashMap, these modules have state of their own. */
	return rust_calls_through(frames, depth,
				  PATTERNS("*std::rt::*", "*std::io::*", "*std::thread::*",
					   "*std::sync::*", "*std::panicking::*",
					   "*std::backtrace*", "*std::sys*::thread*",
					   "*std::sys*::stack_overflow::*"));
}

bool runtime_may_keep(const struct stack *named_stack)
{
	uint32_t first = named_stack->depth && !named_stack->frames[0]->module;
	uint32_t depth = named_stack->depth - first, inside;
	struct frame *const *frames = named_stack->frames + first;

	if (!depth)
		return false;
	inside = runtime_depth(frames, depth);
	if (inside)
		return !hands_out_all(frames[inside - 1]);
	/* A scan also knows libraries by their folder, as it does the modules of iconv(). */
	return matches(PATTERNS("*.so", "*.so.*"), frame_library(frames[0])) ||
	       is_in_rust_state(frames, depth);
}

/* The functions that call these fill caches too, but further down. */
static bool is_result(struct frame *const *frames, uint32_t inside)
{
	return inside <= 2 &&
	       runs(frames[0], PATTERNS("*fopen*", "*fdopen*", "*popen*", "newlocale",
					"__gconv_open", "generate_addrinfo", "gaih_inet*"));
}

bool runtime_may_own(const struct stack *named_stack)
{
	uint32_t first = named_stack->depth && !named_stack->frames[0]->module;
	uint32_t depth = named_stack->depth - first, inside;
	struct frame *const *frames = named_stack->frames + first;

	if (!depth || named_stack->space != SPACE_HEAP)
		return false;
	inside = runtime_depth(frames, depth);
	if (!inside)
		return is_in_rust_state(frames, depth);
	return !hands_out_all(frames[inside - 1]) && !is_result(frames, inside);
}

bool runtime_may_hide_in(const struct stack *named_stack)
{
	const struct frame *caller = named_stack->depth > 1 ? named_stack->frames[1] : NULL;

	return named_stack->space == SPACE_HEAP && caller && !frame_function(caller) &&
	       !matches(PATTERNS("*.so", "*.so.*"), frame_library(caller));
}

bool runtime_cache_fits(struct tally blocks, uint64_t processes, uint64_t sample_interval)
{
	processes = MAX(processes, 1);
	return (uint64_t)blocks.objects / processes <= MAX_CACHE_BLOCKS ||
	       (uint64_t)blocks.bytes / processes / MAX_CACHE_SAMPLES < sample_interval;
}
