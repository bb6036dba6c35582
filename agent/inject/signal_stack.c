// SPDX-License-Identifier: GPL-2.0
/*
 * A program may leave the only pointer to a signal stack with the kernel, which shows it to no
 * other process. So the thread's slot keeps a copy, where a scan finds it.
 */
#include <signal.h>

#include "injected.h"

/* The kernel is asked afterwards, since the caller may have had its argument overwritten. */
const void *hook_signal_stack(struct saved_registers *saved)
{
	__typeof__(&sigaltstack) real = (__typeof__(real))(uintptr_t)saved->thunk->trampoline;
	struct thread_slot *slot = saved->arguments[0] ? thread_slot_find() : NULL;
	volatile stack_t now = { 0 };
	int result;

	if (!slot)
		return saved->thunk->trampoline;
	slot_enter(slot);
	result = real((const stack_t *)saved->arguments[0], (stack_t *)saved->arguments[1]);
	if (!result && !real(NULL, (stack_t *)&now))
		slot->signal_stack = now.ss_sp;
	now.ss_sp = NULL;
	slot_leave(slot);
	saved->result = (uintptr_t)result;
	return hook_return;
}
