/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The injected agent: the same recorder as in the preloaded library, with no loader, no libc and no
 * thread-local storage. The rules of agent.h hold here too.
 *
 * The tracer zeroes .bss at each attach, maybe under a thread that is inside a hook. So a variable
 * there must be usable as zero at any moment. It unmaps the rings and every AGENT_TABLE once no
 * thread stands in our code, or between slot_enter() and slot_leave().
 */
#pragma once

#ifndef AGENT_INJECTED
#define AGENT_INJECTED
#endif

#include "abi/inject_abi.h"
#include "agent/agent.h"

#pragma GCC visibility push(hidden)

/* A slot stands in for thread-local storage. */
struct thread_slot {
	struct inject_thread head;
	struct agent_thread state;
	const uint32_t *libc_tid; /* where libc keeps the thread's id; or NULL */
	bool tid_searched;
	void *volatile signal_stack; /* for a scan, which cannot see the kernel's pointer */
	/*
	 * After a jump to an operator new, these say where it returns, and whether it may skip
	 * malloc().
	 */
	uintptr_t new_return;
	bool new_is_own;
	bool hides_new_handler; /* we are trying an operator new that must not run the handler */
} __attribute__((aligned(64)));

/* A saving hook pushes these. */
struct saved_registers {
	uintptr_t arguments[6];
	uintptr_t result, r10, r11, frame_pointer;
	const struct inject_thunk *thunk;
	uintptr_t return_address;
};

extern struct inject_agent inject_agent;
extern struct inject_shared inject_shared;
extern struct inject_modules module_tables[2];
extern struct thread_slot thread_slots[1 << INJECT_THREAD_BITS];

/* Returns the calling thread's slot, or NULL if the table is full. */
struct thread_slot *thread_slot_find(void);

/* tracer_requests.c */
/* Stops all hooks of this process, until the next attach. */
void agent_disarm(void);
/* Returns the request if the tracer follows us, for request_withdraw() after a failed exec. */
struct inject_request *request_exec(int folder, uintptr_t path, uint32_t *state);
/* Has the tracer take its tables out of this process, and stop tracing it. */
void request_detach(void);
void request_withdraw(struct inject_request *request, uint32_t state);

/* module_table.c */
/* Has the tracer look at our libraries again, before and after the loader changes them. */
void modules_follow_loader(void);
uint64_t module_flags(uintptr_t address);

/* A hook that gets saved registers returns the address to jump to once they are restored. */
typedef uintptr_t direct_hook(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
			      const struct inject_thunk *thunk);
direct_hook hook_malloc, hook_free, hook_any;
void hook_saving(void);
void hook_saving_all(void);
const void *hook_saved(struct saved_registers *saved);
const void *hook_allocator(struct saved_registers *saved);
const void *hook_new_handler(struct saved_registers *saved);
const void *hook_signal_stack(struct saved_registers *saved);
const void *hook_process(struct saved_registers *saved);

/* Returns to the caller of the patched function. Its unwind rule is that of a function's entry. */
extern const char hook_return[];

#pragma GCC visibility pop

INLINE bool is_armed(void)
{
	return atomic_load_explicit(&inject_agent.armed, memory_order_relaxed);
}

INLINE uintptr_t thread_key(void)
{
	return ~thread_pointer();
}

/* A hook is between these two while it calls a real function, and has work left afterwards. */
INLINE void slot_enter(struct thread_slot *slot)
{
	slot->head.calls++;
	atomic_signal_fence(memory_order_seq_cst);
}

INLINE void slot_leave(struct thread_slot *slot)
{
	atomic_signal_fence(memory_order_seq_cst);
	slot->head.calls--;
}
