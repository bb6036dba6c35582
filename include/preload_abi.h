/*
 * What the preloaded library and the tracer share. Both come from one build.
 *
 * A process finds the tracer's socket in its environment, says hello, and is handed two pieces of
 * shared memory: the control page, which all processes have in common, and an area of its own with
 * rings. From then on it holds no descriptor, and waits only on futexes.
 *
 * A ring has one writer at a time. A thread keeps to one ring until it finds it taken, so busy
 * threads end up with one each. The target can write anywhere in both pieces, so the tracer copies
 * and checks whatever it reads.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define WIRE_VERSION 1
#define WIRE_LIBRARY "libperf-prof-preload.so"
#define WIRE_VARIABLE "PERF_PROF_PRELOAD"
/* What /proc/PID/maps calls the shared memory. */
#define WIRE_MEMORY_NAME "perf-prof-rings"

#define WIRE_RINGS 64
#define WIRE_RING_SIZE (512U << 10)
#define WIRE_MAX_DEPTH 256
#define WIRE_LINE __attribute__((aligned(64)))

/* The variable's value. Anyone can list the socket's name, and take it once the tracer has gone. */
struct wire_setting {
	char socket[32]; /* in the abstract namespace */
	char password[32]; /* said by the library */
	char countersign[32]; /* answered by the tracer */
};

enum wire_topic {
	WIRE_HELLO, /* a new process or a new program; answered with two descriptors */
	WIRE_EXEC, /* the sender is about to become `path` */
	WIRE_EXEC_FAILED,
	WIRE_SPAWNED, /* its child `other` has become `path` */
};

/* A connection carries one of these. */
struct wire_message {
	uint32_t version;
	uint32_t topic;
	char password[32];
	int32_t pid; /* as the sender's namespace has it */
	int32_t other; /* hello: the serial of the process that it was forked from, or 0 */
	uint64_t entry; /* hello: an address in the program's own code */
	char path[256];
};

enum wire_wish {
	WIRE_WANTS_MMAP = 1 << 0,
	WIRE_WANTS_RSS = 1 << 1,
	WIRE_WANTS_COMMS = 1 << 2,
	WIRE_WANTS_SCAN = 1 << 3,
};

struct wire_control {
	/* A robust futex: however the tracer ends, the kernel sets FUTEX_OWNER_DIED here. */
	_Atomic uint32_t tracer;
	uint32_t wishes;
	uint64_t sample_interval;
	_Atomic uint32_t bell; /* a futex: set to 1 to have the rings drained now */
	_Atomic uint32_t strays; /* forked processes that could not say hello */
};

/* Both positions count bytes, and wrap around. */
struct wire_ring {
	WIRE_LINE _Atomic uint32_t taken;
	_Atomic uint32_t head;
	/* When a call began whose free is only written once it has succeeded; or 0. */
	_Atomic uint64_t in_flight;
	/* The writer's own: its last stamp, and the cycle counter when it last read the clock. */
	uint64_t last_time, clock_cycles;

	WIRE_LINE _Atomic uint32_t tail; /* a futex */
	_Atomic uint32_t waiting; /* for the tail to move */
};

struct wire_area {
	uint32_t serial;
	_Atomic uint32_t rings_used;
	_Atomic uint32_t lost_allocations, lost_frees;
	/* A process counts `asked` up, and waits on `served` until the tracer has handled all that
	 * was written before, and has looked at its mappings again. */
	_Atomic uint32_t asked, served;
	/* Only for a scan. A futex: the thread that waits at the exit, until the tracer clears it.
	 */
	_Atomic uint32_t leaver;
	WIRE_LINE _Atomic uint32_t resizing; /* threads that are inside realloc() or its kin */

	struct wire_ring rings[WIRE_RINGS];
	unsigned char data[WIRE_RINGS][WIRE_RING_SIZE] __attribute__((aligned(4096)));
};

enum wire_kind {
	WIRE_NOTHING, /* never written, so that zeros are no record */
	WIRE_ALLOC,
	WIRE_FREE,
	WIRE_MAP,
	WIRE_UNMAP,
	WIRE_MOVE_FROM, /* mremap(): an unmap ... */
	WIRE_MOVE_TO, /* ... and a map, which counts only if the old range did */
	WIRE_RSS,
	WIRE_KINDS
};

/* The function that the program called. */
enum wire_function {
	WIRE_MALLOC,
	WIRE_CALLOC,
	WIRE_REALLOC,
	WIRE_REALLOCARRAY,
	WIRE_POSIX_MEMALIGN,
	WIRE_ALIGNED_ALLOC,
	WIRE_MEMALIGN,
	WIRE_VALLOC,
	WIRE_PVALLOC,
	WIRE_NEW,
	WIRE_NEW_ARRAY,
	WIRE_MALLOCX,
	WIRE_RALLOCX,
	WIRE_XALLOCX,
	WIRE_MMAP,
	WIRE_MREMAP,
	WIRE_FUNCTIONS
};

#define WIRE_COMM_WORDS 2

/* One with a stack is followed by words: the thread's name if wanted, then return addresses. */
struct wire_record {
	uint8_t kind;
	uint8_t function;
	uint16_t word_count;
	uint32_t tid;
	uint64_t time;
	uint64_t address;
	uint64_t size;
};

#define WIRE_MAX_WORDS (WIRE_COMM_WORDS + WIRE_MAX_DEPTH)
#define WIRE_MAX_RECORD (sizeof(struct wire_record) + WIRE_MAX_WORDS * sizeof(uint64_t))

/* No record starts where the longest would not fit: both sides skip to the start of the ring. */
static inline uint32_t wire_advance(uint32_t position, uint32_t word_count)
{
	uint32_t left;

	position += (uint32_t)(sizeof(struct wire_record) + word_count * sizeof(uint64_t));
	left = WIRE_RING_SIZE - position % WIRE_RING_SIZE;
	return left < WIRE_MAX_RECORD ? position + left : position;
}
