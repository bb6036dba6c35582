/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads that cannot fault. A stack may hold anything, and what it points to may be unmapped at any
 * moment, so asking first whether a page is there is not enough. Only the stack that the thread is
 * running on is read directly. The kernel copies everything else.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#define MIN_PAGE_BITS 12
#define WINDOW_SIZE 512

/* This is the stack that a thread was born with. A zeroed one has yet to be looked for. */
struct own_stack {
	uintptr_t low, top; /* this part has been in use, and stays while the thread lives */
	uintptr_t limit; /* it cannot reach below this */
};

/* A window holds the latest piece of memory that the kernel has copied. */
struct memory_window {
	uintptr_t start; /* 0 if it is empty */
	unsigned char bytes[WINDOW_SIZE] __attribute__((aligned(8)));
};

/* Each agent defines these two. Copying is off where a seccomp filter might forbid it. */
bool memory_may_be_copied(void);
/* Returns an address above every frame of the first thread; or 0. */
uintptr_t main_stack_top(void);

/* Tells whether the address is readable at this moment. */
bool is_mapped(uintptr_t address);

/* This is the slow part of stack_safe_end(). */
uintptr_t stack_explore(struct own_stack *stack, uintptr_t sp);

/* Points to the copy of the byte at `address`, and of the rest of its window; or returns NULL. */
const unsigned char *window_find(struct memory_window *window, uintptr_t address);
/* Erases the copy, since a scan would take the pointers in it for the program's. */
void window_erase(struct memory_window *window);

#pragma GCC visibility pop

static inline uintptr_t thread_pointer(void)
{
	uintptr_t pointer;

#ifdef __x86_64__
	__asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
	__asm__("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
	return pointer;
}

static inline bool own_stack_holds(const struct own_stack *stack, uintptr_t address)
{
	return stack->low <= address && address < stack->top;
}

/*
 * Returns the end of the memory that is safe to read above the stack pointer of the running thread.
 */
static inline uintptr_t stack_safe_end(struct own_stack *stack, uintptr_t sp)
{
	return own_stack_holds(stack, sp) ? stack->top : stack_explore(stack, sp);
}
