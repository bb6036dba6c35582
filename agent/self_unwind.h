/* SPDX-License-Identifier: GPL-2.0 */
/* Call stacks of the running thread, from the unwind tables that exceptions use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "safe_read.h"

/* Marks a large variable. The tracer unmaps those of the injected agent when it detaches. */
#define AGENT_TABLE __attribute__((section(".bss.tables")))

#pragma GCC visibility push(hidden)

struct frame_registers {
	uintptr_t pc, sp, fp;
};

struct walked_stack {
	uint16_t depth; /* how many addresses were stored */
	uint8_t slot; /* which of the ring's stack slots has it */
	/* The slot has had this stack since unwind_keep(), so no addresses were stored. */
	bool repeats;
	uint64_t epoch; /* for unwind_keep(); 0 if the walk cannot be repeated */
};

/*
 * Stores up to ABI_MAX_DEPTH return addresses, innermost first and none of the library's. Only a
 * stack with the same `context` is repeated. The caller has taken the ring.
 */
struct walked_stack unwind(const struct frame_registers *from, unsigned int ring, uint64_t context,
			   struct own_stack *own, uint64_t *addresses);
/* Call this once a new stack has been published, and before the ring is released. */
void unwind_keep(unsigned int ring, struct walked_stack stack);
/*
 * Tells whether a chain of calls with no signal leads here from our function with this frame
 * pointer.
 */
bool unwind_reaches(const struct frame_registers *from, uintptr_t frame, struct own_stack *own);
/* Call this when code has been unloaded. */
void unwind_forget(void);

#pragma GCC visibility pop

/* The result is valid for as long as the function that this is inlined in has not returned. */
static inline __attribute__((always_inline)) struct frame_registers registers_here(void)
{
	struct frame_registers here;

#if defined(__x86_64__)
	__asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
			 : "=a"(here.pc), "=c"(here.sp), "=d"(here.fp)
			 : "r"(__builtin_frame_address(0)));
#elif defined(__aarch64__)
	/* Asking for the frame puts this after the prologue, which saves the return address. */
	__asm__ volatile("mov %2, x29; mov %1, sp; adr %0, . + 4"
			 : "=&r"(here.pc), "=&r"(here.sp), "=&r"(here.fp)
			 : "r"(__builtin_frame_address(0))
			 : "x30");
#else
#error "the preloaded library knows the registers of x86-64 and arm64 only"
#endif
	return here;
}
