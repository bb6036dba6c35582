/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the injected agent and the tracer share, beyond preload_abi.h. Both come from one build.
 *
 * A patched entry jumps to its thunk, which lies within 2 GB and calls a hook of the agent. The
 * code of both is never unmapped, since a thread may be inside. All that a later tracer needs to
 * know is in them, so it can take over from one that was killed at any point.
 */
#pragma once

#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "preload_abi.h"
#include "seccomp/seccomp_filter.h"
#include "util/base.h"

#define INJECT_PAGE 4096
#define INJECT_INSTALLED UINT64_C(0x64656c6c6174736e)
#define INJECT_MAX_MODULES 4096
#define INJECT_REQUESTS 64
#define INJECT_STUB_ROOM 224

/* The ways in which a thunk enters the agent. */
enum inject_hook {
	/*
	 * These hooks get the thunk as a sixth argument. They may change any register that the ABI
	 * lets a callee change.
	 */
	HOOK_MALLOC,
	HOOK_FREE,
	HOOK_ANY,
	/*
	 * These hooks find the thunk on the stack. HOOK_SAVING keeps the general registers, and
	 * HOOK_SAVING_ALL keeps the vector registers too.
	 */
	HOOK_SAVING,
	HOOK_SAVING_ALL,
	INJECT_HOOKS
};

/* The roles that a patched function can have. */
enum inject_role {
	PATCHED_ALLOCATOR,
	PATCHED_OWN_NEW, /* an allocator's operator new, which need not call malloc() */
	PATCHED_NEW_HANDLER, /* gets or sets the function that a failing operator new calls */
	PATCHED_LOADER, /* what the loader calls before and after it changes the libraries */
	PATCHED_FORK,
	PATCHED_EXECVE,
	PATCHED_EXECVEAT,
	PATCHED_FEXECVE,
	PATCHED_EXIT_HANDLERS, /* exit(), which runs the exit handlers */
	PATCHED_EXIT,
	PATCHED_MLOCKALL,
	PATCHED_PRCTL,
	PATCHED_SYSCALL,
	PATCHED_SIGALTSTACK,
};

/*
 * Every build removes the patches of every other. So the size of a thunk and the places of `entry`,
 * `original` and `short_distance` never change, and a patch ends in a distance into its thunk.
 */
struct inject_thunk {
	uint8_t gate[24]; /* the code that the jump leads to */
	uint64_t hook;
	uint64_t entry; /* where the jump is; 0 if this thunk is free */
	uint64_t nothrow; /* PATCHED_OWN_NEW: the trampoline of a form that returns NULL; or 0 */
	uint8_t role;
	uint8_t function; /* its index in heap_functions[] */
	uint8_t original[5]; /* what the jump has replaced */
	/*
	 * If a short jump comes before the patch, we set its distance to 0. This is the distance
	 * that it had; or 0 if there is no such jump.
	 */
	uint8_t short_distance;
	uint64_t address; /* the address of this thunk */
	uint64_t usable_size; /* the malloc_usable_size() for the function's blocks; or 0 */
	uint8_t trampoline[56]; /* code that does what the function did */
};

_Static_assert(sizeof(struct inject_thunk) == 128 && offsetof(struct inject_thunk, entry) == 32 &&
		       offsetof(struct inject_thunk, original) == 50 &&
		       offsetof(struct inject_thunk, short_distance) == 55,
	       "other builds read these");

enum inject_module_flag {
	MODULE_ALLOCATES = 1 << 0, /* a library whose mappings are its heap, or its threads */
	MODULE_DORMANT = 1 << 1, /* a file with a stripped allocator, which may be unused */
};

struct inject_module {
	uint64_t start, end; /* the range of its code */
	uint64_t unwind_index, eh_frame, eh_frame_size; /* as in struct loaded */
	uint64_t flags;
};

/*
 * The modules are sorted by address. The tracer writes one of two tables while the agent reads the
 * other.
 */
struct inject_modules {
	uint64_t count;
	struct inject_module items[INJECT_MAX_MODULES];
};

#define INJECT_THREAD_BITS 15
#define INJECT_THREAD_PROBES 256

/* The start of a slot in the agent's hash table of threads. */
struct inject_thread {
	_Atomic uint64_t key; /* the complement of the thread pointer; or 0 */
	uint64_t calls; /* how many calls of real functions will still return to a hook */
};

static inline size_t inject_thread_index(uint64_t key, size_t probe)
{
	size_t home = key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - INJECT_THREAD_BITS);

	return (home + probe) % (1 << INJECT_THREAD_BITS);
}

/* The agent's ELF entry point leads here. The tracer writes it through /proc/PID/mem. */
struct inject_agent {
	uint64_t hooks[INJECT_HOOKS];
	uint64_t shared, module_tables, thread_slots; /* the addresses of these variables */
	uint64_t thread_slot_size;
	uint64_t stub_room; /* the address of INJECT_STUB_ROOM bytes among its code */

	uint64_t installed;
	/*
	 * This word holds its own address. It serves as the thread pointer of a thread to which
	 * libc has not given one yet.
	 */
	uint64_t early_thread;
	uint64_t main_stack_top;
	uint64_t clock_gettime; /* the address of the vdso's function; or 0 */
	_Atomic uint32_t module_generation; /* its lowest bit chooses the table */
	_Atomic uint8_t has_lost_modules; /* the tracer sets it, and the agent clears it */
	uint8_t is_pinned; /* a thread may be in a hook unseen, so nothing may be unmapped */
	_Atomic uint32_t filters_seen; /* the seccomp filters that a hook has judged */
	/*
	 * The loader is patched. If it is not, a new library is found when a stack leads through
	 * it.
	 */
	uint8_t sees_loader;
	_Atomic uint8_t cycles_forbidden;
	_Atomic uint8_t armed; /* without it, every hook goes straight to its trampoline */
};

enum inject_topic {
	REQUEST_RINGS, /* a forked process needs rings of its own */
	REQUEST_EXEC, /* a thread wants to be followed through its exec */
	REQUEST_DETACH, /* a process is about to lock all of its memory */
};

/* The step is the lowest byte of a request's state. The other bytes count the request's uses. */
enum inject_step {
	STEP_FREE,
	STEP_CLAIMED,
	STEP_POSTED,
	STEP_FOLLOWED, /* the exec may go ahead */
};

struct inject_request {
	_Atomic uint32_t state; /* a futex. Whoever is done with the request frees it */
	uint32_t topic;
	int32_t pid, tid; /* as the sender's namespace has them */
	uint64_t proof; /* where the sender's own memory holds the state that it posted */
	uint64_t path; /* exec: an address, or 0 */
	int32_t folder; /* exec: a descriptor, or AT_FDCWD */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): `progress` starts a cache line */
struct inject_control {
	struct abi_control common;
	/* Nobody waits for a tracer that leaves `progress` as it is for `patience` nanoseconds. */
	ABI_LINE _Atomic uint32_t progress;
	_Atomic uint32_t forks; /* the forks whose child has yet to ask for its rings */
	uint64_t patience;
	struct inject_request requests[INJECT_REQUESTS];
};

_Static_assert(sizeof(struct inject_control) <= ABI_CONTROL_SIZE, "it shares one page");

/*
 * This is room in the agent's .bss, over which the tracer maps each piece. The tables follow
 * `area`.
 */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each piece is whole pages */
struct inject_shared {
	/* This page is private, and the kernel zeroes it in a forked child. */
	struct {
		uint64_t has_rings;
		uint64_t attachment[8];
	} process;
	struct inject_control control __attribute__((aligned(INJECT_PAGE)));
	struct abi_area area;
};

static inline uint32_t inject_step_of(uint32_t state)
{
	return state & 0xff;
}

static inline uint32_t inject_at_step(uint32_t state, enum inject_step step)
{
	return (state & ~0xffU) | step;
}

#define ANY_ARGUMENTS_FROM_2 ANY_ARGUMENT, ANY_ARGUMENT, ANY_ARGUMENT, ANY_ARGUMENT, ANY_ARGUMENT

/*
 * Returns a call of the agent that this filter does not allow, or NULL. `flags` has bits of enum
 * abi_flag.
 */
static inline const struct filtered_call *inject_forbidden_call(const struct sock_fprog *filter,
								uint32_t flags)
{
	static const struct filtered_call calls[] = {
		{ "futex", SYS_futex, { ANY_ARGUMENT, 0, ANY_ARGUMENT, ANY_ARGUMENT } },
		{ "futex", SYS_futex, { ANY_ARGUMENT, 1, 1 } },
		{ "gettid", SYS_gettid },
		{ "getpid", SYS_getpid },
		{ "nanosleep", SYS_nanosleep, { ANY_ARGUMENT } },
		{ "clock_gettime", SYS_clock_gettime, { 0, ANY_ARGUMENTS_FROM_2 } },
		{ "clock_gettime", SYS_clock_gettime, { 1, ANY_ARGUMENTS_FROM_2 } },
		{ "rt_sigprocmask", SYS_rt_sigprocmask, { UINT64_MAX, ANY_ARGUMENT, 0, 8 } },
		{ "madvise", SYS_madvise, { ANY_ARGUMENT, ANY_ARGUMENT, MADV_REMOVE } },
		{ "prctl", SYS_prctl, { PR_GET_NAME, ANY_ARGUMENT }, .only_for = ABI_WANTS_COMMS },
		{ "getrusage", SYS_getrusage, { 0, ANY_ARGUMENT }, .only_for = ABI_WANTS_RSS },
	};

	return seccomp_filter_find_forbidden(filter, calls, ARRAY_SIZE(calls), flags);
}
