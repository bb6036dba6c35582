/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the preloaded library and the tracer share. Both come from one build.
 *
 * A process finds the tracer's socket in its environment, sends a hello, and receives two pieces of
 * shared memory: the control page, which all processes have in common, and an area of its own with
 * rings. From then on it holds no descriptor, and waits only on futexes.
 *
 * A ring has one writer at a time. A thread keeps its ring until it finds it taken, so busy
 * threads end up with one each. The target can write anywhere in both pieces, so the tracer copies
 * and checks whatever it reads.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "size_class.h"

#define ABI_VERSION 5
#define ABI_LIBRARY "libperf-prof-preload.so"
#define ABI_VARIABLE "PERF_PROF_PRELOAD"
/* What /proc/PID/maps calls the shared memory. */
#define ABI_MEMORY_NAME "perf-prof-rings"

#define ABI_RINGS 64
#define ABI_RING_SIZE (512U << 10)
#define ABI_MAX_DEPTH 256
#define ABI_STACK_SLOT_BITS 7
#define ABI_STACK_SLOTS (1 << ABI_STACK_SLOT_BITS)
#define ABI_LINE __attribute__((aligned(64)))

/*
 * This is the value of ABI_VARIABLE. It has tokens, because anyone can list the socket's name, and
 * take it once the tracer has gone.
 */
struct abi_setting {
	char socket[32]; /* in the abstract namespace */
	char client_token[32]; /* sent by the library */
	char server_token[32]; /* sent back by the tracer */
};

enum abi_topic {
	ABI_HELLO, /* a new process or a new program; answered with two descriptors */
	ABI_EXEC, /* the sender is about to execute `path` */
	ABI_EXEC_FAILED,
	ABI_SPAWNED, /* its child `other` has executed `path`; 0 if its pid is not known */
};

/* The reasons why a program will not be traced. */
enum abi_obstacle {
	ABI_NO_OBSTACLE,
	ABI_STATIC,
	ABI_ENVIRONMENT_CLEARED,
	/* A program with one of the following obstacles must not even be given the library. */
	ABI_FOREIGN,
	ABI_MUSL,
	ABI_SANITIZER,
	ABI_LIBRARY_UNREADABLE,
	ABI_FILTERED,
	ABI_OBSTACLES
};

/* A connection carries one of these. */
struct abi_message {
	uint32_t version;
	uint16_t topic, obstacle;
	char client_token[32];
	int32_t pid; /* as the sender's namespace has it */
	int32_t other; /* hello: the serial of the process that it was forked from, or 0 */
	uint64_t entry; /* hello: an address in the program's own code */
	char path[256];
};

enum abi_flag {
	ABI_WANTS_MMAP = 1 << 0,
	ABI_WANTS_RSS = 1 << 1,
	ABI_WANTS_COMMS = 1 << 2,
	ABI_WANTS_SCAN = 1 << 3,
	/* The heap is older than the run, so blocks are counted by size class. */
	ABI_WANTS_SIZES = 1 << 4,
};

/* The things that a process can do and the agent cannot follow. */
enum abi_blind_spot {
	ABI_OWN_FREE,
	ABI_HEAP_DESTROYED,
	ABI_NOT_REBOUND,
	ABI_NAMESPACE_LOADED,
	ABI_SANDBOXED,
	ABI_BLIND_SPOTS
};

enum abi_exit_stage {
	ABI_EXIT_BEGINS, /* exit() has been called, and no handler or destructor has run */
	ABI_EXIT_ENDS, /* all of them have run */
};

/* The agent reads memory that may not be there with this call. It is a struct filtered_call. */
#define ABI_COPY_CALL                                                  \
	{                                                              \
		"process_vm_readv", SYS_process_vm_readv,              \
		{                                                      \
			ANY_ARGUMENT, ANY_ARGUMENT, 1, ANY_ARGUMENT, 1 \
		}                                                      \
	}

/* The agent learns from this call which pages of a large block need clearing. */
#define ABI_PAGES_CALL                                           \
	{                                                        \
		"mincore", SYS_mincore,                          \
		{                                                \
			ANY_ARGUMENT, ANY_ARGUMENT, ANY_ARGUMENT \
		}                                                \
	}

/* The injected agent has the rest of the page. */
#define ABI_CONTROL_SIZE 4096

struct abi_control {
	/* A robust futex: however the tracer ends, the kernel sets FUTEX_OWNER_DIED here. */
	_Atomic uint32_t tracer;
	uint32_t flags;
	uint64_t sample_interval;
	_Atomic uint32_t wakeup; /* a futex: set to 1 to have the rings drained now */
	_Atomic uint32_t
		is_dozing; /* Under sampling, the tracer then wants a wakeup for any record. */
	_Atomic uint32_t strays; /* forks and execs of which we could not be told */
};

/* Both positions count bytes, and wrap around. */
struct abi_ring {
	ABI_LINE _Atomic uint32_t taken; /* the id of the thread that is writing; or 0 */
	_Atomic uint32_t head;
	/*
	 * Some calls write their free only once they have succeeded. While one is under way, this
	 * is the time at which it began; otherwise it is 0.
	 */
	_Atomic uint64_t in_flight;
	/*
	 * Only the writer uses these: its last stamp, and the cycle counter when it last read the
	 * clock.
	 */
	uint64_t last_time, clock_cycles;

	ABI_LINE _Atomic uint32_t tail; /* a futex */
	_Atomic uint32_t waiting; /* a writer waits for the tail to move */
};

#define ABI_UNINDEXED 32

/*
 * This describes a module with no .eh_frame_hdr. The agent sets `code`, and the tracer fills in the
 * rest when it serves the process.
 */
struct abi_unindexed {
	_Atomic uint64_t code; /* an address in it; or 0 */
	_Atomic uint64_t eh_frame, eh_frame_size; /* UINT64_MAX if it has none */
};

struct abi_area {
	uint32_t serial;
	/* The tracer only follows the process. A thread that has not begun to record does not. */
	_Atomic bool is_left_out;
	_Atomic uint32_t rings_used;
	/*
	 * Memory is charged to whoever touches it first. So a process with a limit writes only to
	 * rings that the tracer has made ready, and says how many it wants, up to what it is
	 * allowed.
	 */
	_Atomic uint32_t rings_ready, rings_wanted, rings_allowed;
	_Atomic bool may_copy; /* no seccomp filter forbids ABI_COPY_CALL */
	_Atomic bool may_ask_for_pages; /* no seccomp filter forbids ABI_PAGES_CALL */
	/*
	 * Stack slots are valid only while this value stays the same. No two areas share a value,
	 * and the lowest 16 bits are 0.
	 */
	_Atomic uint64_t stack_epoch;
	_Atomic uint32_t lost_allocations, lost_frees;
	/*
	 * A process counts `asked` up, and waits on `served` until the tracer has handled all that
	 * was written before, and has read its mappings again.
	 */
	_Atomic uint32_t asked, served;
	/*
	 * This futex holds the id of the thread that waits at the exit, until the tracer clears it.
	 */
	_Atomic uint32_t exiting;
	_Atomic uint32_t exit_stage; /* the enum abi_exit_stage of that thread */
	_Atomic bool exit_is_followed; /* the tracer needs no further wait */
	_Atomic uint32_t blind_spots; /* a bit for each enum abi_blind_spot */
	/*
	 * This is the size of the largest anonymous mapping that the executable's own code has
	 * made.
	 */
	_Atomic uint64_t largest_mapping;
	struct abi_unindexed unindexed[ABI_UNINDEXED];
	ABI_LINE _Atomic uint32_t resizing; /* threads that are inside realloc() or the like */
	/*
	 * Under sampling, these count the blocks gained, as estimated from one address in
	 * `count_interval`.
	 */
	ABI_LINE _Atomic int64_t block_counts[SIZE_CLASSES];
	_Atomic uint32_t count_interval;

	struct abi_ring rings[ABI_RINGS];
	unsigned char data[ABI_RINGS][ABI_RING_SIZE] __attribute__((aligned(4096)));
};

enum abi_kind {
	ABI_NOTHING, /* never written, so that zeros are no record */
	ABI_ALLOC,
	ABI_FREE,
	ABI_MAP,
	ABI_UNMAP,
	ABI_MOVE_FROM, /* mremap(): an unmap ... */
	ABI_MOVE_TO, /* ... and a map, which counts only if the old range did */
	ABI_RSS,
	ABI_IGNORE, /* the program says that the block which contains the address is no leak */
	ABI_UNSAMPLED, /* the thread has followed a sampled allocation with one that is not */
	ABI_KINDS
};

#define ABI_COMM_WORDS 2

/*
 * A record with a stack is followed by words: the thread's name if wanted, then return addresses.
 * The tracer keeps that stack in one of the ring's slots, and a record that repeats it has no
 * addresses.
 */
struct abi_record {
	uint8_t kind : 7, repeats_stack : 1;
	uint8_t function; /* its index in heap_functions[] */
	uint16_t word_count : 16 - ABI_STACK_SLOT_BITS, stack_slot : ABI_STACK_SLOT_BITS;
	uint32_t tid;
	uint64_t time;
	uint64_t address;
	uint64_t size : 64 - SIZE_CLASS_BITS;
	uint64_t size_class : SIZE_CLASS_BITS; /* the class of its usable size; or 0 */
};

#define ABI_MAX_WORDS (ABI_COMM_WORDS + ABI_MAX_DEPTH)
#define ABI_MAX_RECORD (sizeof(struct abi_record) + ABI_MAX_WORDS * sizeof(uint64_t))

/* No record starts where the longest would not fit: both sides skip to the start of the ring. */
static inline uint32_t abi_advance(uint32_t position, uint32_t word_count)
{
	uint32_t left;

	position += (uint32_t)(sizeof(struct abi_record) + word_count * sizeof(uint64_t));
	left = ABI_RING_SIZE - position % ABI_RING_SIZE;
	return left < ABI_MAX_RECORD ? position + left : position;
}
