// SPDX-License-Identifier: GPL-2.0
/*
 * A signal frame is known by its shape, since a handler's stack may not be one that we can unwind.
 */
#include "resume_points.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#include "error.h"
#include "inject_call.h"
#include "thread_regs.h"
#include "util/array.h"
#include "util/base.h"
#include "util/units.h"

#ifdef __x86_64__

/* A stack in the heap has no end that we can see. */
#define MAX_HANDLER_STACK MIB
#define MAX_STACKS 8
#define BATCH_WORDS 2048
#define USER_CODE_SEGMENT 0x33
#define MAX_FLAGS (1 << 22)
#define MAX_FRAME_SIZE 4096

/* The end of the kernel's struct sigcontext. */
struct frame_tail {
	uint64_t sp, pc, flags, segments, error, trap, old_mask, fault_address, vectors;
};

#define TAIL_WORDS (sizeof(struct frame_tail) / sizeof(uint64_t))

static int add_point(struct resume_points *points, struct resume_point point)
{
	return ARRAY_PUSH(points->items, points->count, points->capacity, point);
}

static bool is_frame(const struct frame_tail *tail, uint64_t address)
{
	return (uint16_t)tail->segments == USER_CODE_SEGMENT && tail->flags < MAX_FLAGS &&
	       tail->vectors - address < MAX_FRAME_SIZE;
}

/* Sets `other` to the stack that a handler on this one has interrupted, if that is elsewhere. */
static int search_stack(struct resume_points *points, pid_t tid, int memory, uint64_t start,
			uint64_t end, uint64_t *other)
{
	uint64_t words[BATCH_WORDS];

	for (uint64_t at = start & -sizeof(*words); at + sizeof(struct frame_tail) <= end;) {
		size_t count = MIN(BATCH_WORDS, (end - at) / sizeof(*words));

		if (remote_read(memory, at, words, count * sizeof(*words)))
			return 0;
		for (size_t i = 0; i + TAIL_WORDS <= count; i++, at += sizeof(*words)) {
			const struct frame_tail *tail = (const struct frame_tail *)&words[i];

			if (!is_frame(tail, at))
				continue;
			if (!*other && (tail->sp < start || tail->sp >= end))
				*other = tail->sp;
			if (add_point(points,
				      (struct resume_point){ tid, tail->pc, at + sizeof(*words) }))
				return -ENOMEM;
		}
	}
	return 0;
}

int resume_points_add(struct resume_points *points, pid_t tid, int memory,
		      mapping_end_fn *mapping_end, const void *context)
{
	struct user_regs_struct registers;
	uint64_t stack;
	int err;

	if (thread_request(PTRACE_GETREGS, tid, 0, (uintptr_t)&registers))
		return error_from_errno();
	err = add_point(points, (struct resume_point){ tid, registers.rip });
	stack = registers.rsp;
	for (int i = 0; i < MAX_STACKS && stack && !err; i++) {
		uint64_t start = stack;

		stack = 0;
		err = search_stack(points, tid, memory, start,
				   MIN(mapping_end(context, start), start + MAX_HANDLER_STACK),
				   &stack);
	}
	return err;
}

int resume_point_move(struct resume_point *point, int memory, uint64_t pc)
{
	point->pc = pc;
	if (point->place)
		return remote_write(memory, point->place, &pc, sizeof(pc));
	return (int)thread_request(PTRACE_POKEUSER, point->tid, offsetof(struct user, regs.rip),
				   pc);
}

#else

int resume_points_add(struct resume_points *points UNUSED, pid_t tid UNUSED, int memory UNUSED,
		      mapping_end_fn *mapping_end UNUSED, const void *context UNUSED)
{
	return -ENOTSUP;
}

int resume_point_move(struct resume_point *point UNUSED, int memory UNUSED, uint64_t pc UNUSED)
{
	return -ENOTSUP;
}

#endif
